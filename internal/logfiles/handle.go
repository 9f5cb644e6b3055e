package logfiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/scheduld/scheduld/supervisor"
)

const (
	// pipeWriteTimeout is how long the reader of a pipe may make no progress.
	pipeWriteTimeout = 2 * time.Second
	// lookupRetryInterval limits the lookups of a user whose writes fail.
	lookupRetryInterval = time.Second
	defaultMode         = 0o640
)

// A handle is one user's descriptor for a path. Every file operation runs inside [handle.runAsUser].
type handle struct {
	path, user string

	credential *syscall.Credential // nil for the daemon's own user
	lookupErr  error
	lookupTime time.Time

	file *os.File    // nil while closed
	info fs.FileInfo // of file, before the current write

	failing, rotationFailing bool
}

// runAsUser calls operation with the permissions of h.user.
func (h *handle) runAsUser(operation func() error) error {
	if h.user != "" && (h.lookupTime.IsZero() || h.failing && time.Since(h.lookupTime) > lookupRetryInterval) {
		h.credential, h.lookupErr = supervisor.LookupCredential(h.user)
		h.lookupTime = time.Now()
	}
	if h.lookupErr != nil {
		return fmt.Errorf("open %s: %w", h.path, h.lookupErr)
	}
	if h.credential == nil {
		return operation()
	}
	if err := runWithCredential(h.credential, operation); err != nil {
		return fmt.Errorf("as user %q: %w", h.user, err)
	}
	return nil
}

// reopenIfReplaced ensures that h.file is the file that h.path currently names, and updates h.info.
func (h *handle) reopenIfReplaced(rotation Rotation) error {
	if h.file != nil {
		if info, err := os.Stat(h.path); err == nil && os.SameFile(info, h.info) {
			h.info = info
			return nil
		}
		h.close()
	}
	if err := os.MkdirAll(filepath.Dir(h.path), 0o755); err != nil {
		return err
	}
	if err := h.open(0); err != nil {
		return err
	}
	if rotation.MaxSize > 0 {
		_ = pruneBackups(h.path, rotation.Keep) // applies a reduced Keep; the next rotation reports a failure
	}
	return nil
}

func (h *handle) open(extraFlags int) error {
	flags := unix.O_WRONLY | unix.O_APPEND | unix.O_CREAT | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC | extraFlags
	var fd int
	var err error
	if h.credential == nil {
		fd, err = unix.Open(h.path, flags, defaultMode)
	} else {
		// A link to /proc/self/fd/N would resolve to a descriptor of the daemon, whatever the credential.
		fd, err = unix.Openat2(unix.AT_FDCWD, h.path, &unix.OpenHow{Flags: uint64(flags), Mode: defaultMode, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: h.path, Err: err}
	}
	h.file = os.NewFile(uintptr(fd), h.path)
	if h.info, err = h.file.Stat(); err != nil {
		h.close()
	}
	return err
}

func (h *handle) isEmpty() bool { return h.info.Mode().IsRegular() && h.info.Size() == 0 }

// write times out on a pipe whose reader has stalled, which would otherwise block reloads and shutdown.
func (h *handle) write(data []byte) (writtenCount int, err error) {
	timeout := pipeWriteTimeout
	if h.failing {
		timeout = time.Millisecond
	}
	for {
		_ = h.file.SetWriteDeadline(time.Now().Add(timeout)) // unsupported, and unnecessary, for a regular file
		n, err := h.file.Write(data[writtenCount:])
		writtenCount += n
		if n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return writtenCount, err
		}
	}
}

func (h *handle) close() {
	if h.file != nil {
		_ = h.file.Close() // each write has reported its own error
		h.file = nil
	}
}
