package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type textFile struct {
	text []byte
	// beingWritten says that some program had it open for writing.
	beingWritten bool
	// envWarnings is set for an env file only.
	envWarnings []Warning
}

// ReadText reads up to limit bytes of text as editors save it, and returns it
// in UTF-8 with Unix line ends. Its error does not name the file.
func ReadText(r io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("it is larger than %d MiB: split it", limit>>20)
	}
	lineEnd := "\r\n"
	if !bytes.Contains(text, []byte("\n")) {
		lineEnd = "\r" // or the file would pass for one line, most likely a comment
	}
	return bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n")), WithoutPath(err)
}

// WithoutPath returns the cause of an error from package os, for a message that names the file itself.
func WithoutPath(err error) error {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		return withPath.Err
	}
	return err
}

func readTextFile(path string, limit int) (textFile, error) {
	// Without O_NONBLOCK, a named pipe that nobody writes would hang a reload.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return textFile{}, WithoutPath(err)
	}
	defer file.Close()

	// A pipe or a terminal could keep us waiting. Other devices take no deadline.
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() && file.SetReadDeadline(time.Now().Add(maxPipeWait)) == nil {
		text, err := ReadText(file, limit)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("it is a pipe or a terminal that has not ended in %v: name a file", maxPipeWait)
		} else if err == nil && len(text) == 0 {
			err = errors.New("it is a pipe that nobody writes: name a file")
		}
		return textFile{text: text}, err
	}
	finished := awaitWriters(file)
	text, err := ReadText(file, limit)
	return textFile{text: text, beingWritten: !finished}, err
}

// awaitWriters gives those who write the file a second to finish. The kernel
// grants a read lease only if there are none; where it grants none at all, we cannot tell.
func awaitWriters(file *os.File) (finished bool) {
	for range 100 {
		if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); !errors.Is(err, unix.EAGAIN) {
			_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
			return true
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}
