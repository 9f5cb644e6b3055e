// Package spool buffers a byte stream of any length in bounded memory.
package spool

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// maxMemorySize is the number of bytes beyond which a buffer moves to a temporary file.
const maxMemorySize = 256 << 10

// A Buffer stores bytes in memory, and then in an unlinked file in [os.TempDir].
// The zero value is empty. Call [Buffer.Reset] to release the file.
type Buffer struct {
	memory   []byte // the bytes that follow those in file
	file     *os.File
	fileSize int64
}

// Write implements [io.Writer].
func (b *Buffer) Write(data []byte) (int, error) {
	if len(b.memory)+len(data) > maxMemorySize {
		if err := b.flushMemory(); err != nil {
			return 0, fmt.Errorf("cannot buffer output in a temporary file (see TMPDIR): %w", err)
		}
	}
	b.memory = append(b.memory, data...)
	return len(data), nil
}

func (b *Buffer) flushMemory() (err error) {
	if b.file == nil {
		if b.file, err = os.CreateTemp("", "scheduld-output"); err != nil {
			return err
		}
		if err := os.Remove(b.file.Name()); err != nil {
			return err
		}
	}
	if _, err := b.file.WriteAt(b.memory, b.fileSize); err != nil {
		return err
	}
	b.fileSize += int64(len(b.memory))
	b.memory = b.memory[:0]
	return nil
}

// Len returns the number of bytes written.
func (b *Buffer) Len() int64 { return b.fileSize + int64(len(b.memory)) }

// NewReader returns a reader of the bytes written so far. It is valid until the next Write or Reset.
func (b *Buffer) NewReader() io.Reader {
	return io.MultiReader(io.NewSectionReader(b.file, 0, b.fileSize), bytes.NewReader(b.memory))
}

// Reset discards the content.
func (b *Buffer) Reset() {
	if b.file != nil {
		_ = b.file.Close()
	}
	*b = Buffer{}
}
