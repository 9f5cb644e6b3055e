package main

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/scheduld/scheduld/internal/spool"
)

// A runStdout writes a run's data to stdout. If stdout is a file or a pipe of
// its own, it keeps only the output of the last attempt.
type runStdout struct {
	// retriesLeft is the number of attempts that may follow the current one.
	retriesLeft int
	// startOffset is where stdout can be truncated to discard an attempt, or -1 if attempts are buffered instead.
	startOffset int64
	buffer      spool.Buffer
	// attemptSize counts the bytes of the current attempt.
	attemptSize  int64
	unterminated bool
}

// expectRetries prepares for up to retryCount failed attempts, before the first write.
func (o *runStdout) expectRetries(retryCount int) {
	stdoutInfo, stdoutErr := os.Stdout.Stat()
	stderrInfo, stderrErr := os.Stderr.Stat()
	if stdoutErr != nil || stderrErr != nil || stdoutInfo.Mode()&os.ModeCharDevice != 0 || os.SameFile(stdoutInfo, stderrInfo) {
		return // a terminal or "2>&1" is a transcript of all attempts
	}
	o.retriesLeft, o.startOffset = retryCount, -1
	flags, flagsErr := unix.FcntlInt(uintptr(unix.Stdout), unix.F_GETFL, 0)
	offset, seekErr := os.Stdout.Seek(0, io.SeekCurrent)
	if flagsErr == nil && seekErr == nil && stdoutInfo.Mode().IsRegular() && flags&unix.O_APPEND == 0 && offset == stdoutInfo.Size() {
		o.startOffset = offset
	}
}

func (o *runStdout) Write(data []byte) (int, error) {
	if len(data) > 0 {
		o.attemptSize += int64(len(data))
		o.unterminated = data[len(data)-1] != '\n'
	}
	if o.retriesLeft > 0 && o.startOffset < 0 {
		return o.buffer.Write(data)
	}
	return os.Stdout.Write(data)
}

// discardAttempt removes the output of a failed attempt, and returns its size.
func (o *runStdout) discardAttempt() (discardedSize int64, err error) {
	if o.retriesLeft == 0 {
		return 0, nil
	}
	o.retriesLeft--
	discardedSize, o.attemptSize, o.unterminated = o.attemptSize, 0, false
	o.buffer.Reset()
	if o.startOffset < 0 {
		return discardedSize, nil
	}
	info, err := os.Stdout.Stat()
	if err != nil {
		return 0, err
	}
	if info.Size() != o.startOffset+discardedSize {
		if discardedSize > 0 {
			return 0, errSharedStdout
		}
		o.startOffset = -1
		return 0, nil
	}
	if err := os.Stdout.Truncate(o.startOffset); err != nil {
		return 0, err
	}
	_, err = os.Stdout.Seek(o.startOffset, io.SeekStart)
	return discardedSize, err
}

var errSharedStdout = errors.New("another process writes to stdout, so the output of the failed attempt cannot be removed: redirect with >> instead")

// flush writes the buffered output of the last attempt.
func (o *runStdout) flush() error {
	defer o.buffer.Reset()
	o.retriesLeft = 0
	_, err := io.Copy(os.Stdout, o.buffer.NewReader())
	return err
}
