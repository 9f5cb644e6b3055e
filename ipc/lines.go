package ipc

import (
	"bufio"
	"errors"
	"io"
)

// A lineReader reads lines in bounded memory.
type lineReader struct{ *bufio.Reader }

func newLineReader(r io.Reader) lineReader { return lineReader{bufio.NewReaderSize(r, 32<<10)} }

// next returns a line without its newline, good until the next call. Of one
// that is longer than MaxLine it returns the start.
func (r lineReader) next() (line []byte, tooLong bool, err error) {
	var long []byte
	for {
		line, err = r.ReadSlice('\n')
		if err == nil {
			line = line[:len(line)-1]
		}
		more := errors.Is(err, bufio.ErrBufferFull)
		if more || long != nil {
			if tooLong = tooLong || len(long)+len(line) > MaxLine; !tooLong {
				long = append(long, line...)
			}
			line = long
		}
		switch {
		case more:
		case len(line) > 0:
			return line, tooLong, nil // at the end too, with no newline
		default:
			return nil, false, err
		}
	}
}
