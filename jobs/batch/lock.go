package batch

import (
	"errors"
	"hash/crc32"
	"os"

	"golang.org/x/sys/unix"
)

// lockJob locks the job's own byte of a file. The kernel frees it if the process dies.
func lockJob(path, job string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(crc32.ChecksumIEEE([]byte(job))), Len: 1}
	if err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &lock); errors.Is(err, unix.EAGAIN) {
		err = ErrBusy
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return func() {
		// Closing is not enough while a forked child shares the descriptor.
		lock.Type = unix.F_UNLCK
		_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &lock)
		_ = file.Close()
	}, nil
}
