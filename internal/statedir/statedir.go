// Package statedir finds and locks the folder that holds a daemon's state and its control socket.
package statedir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const lockName = "lock"

var unsafeRuns = regexp.MustCompile(`[^A-Za-z0-9_.]+`)

// Default returns the folder for the configuration at an absolute path. It reads
// no file, so that it holds while the configuration is broken, and across a deploy.
func Default(config string) (string, error) {
	dir, err := usual(config)
	if err != nil || !readOnly(dir) {
		return dir, err
	}
	// A container with a read-only root still has memory to write to.
	spare := fmt.Sprintf("%s%d-%x", memoryPrefix, os.Geteuid(), sha256.Sum256([]byte(dir)))[:len(memoryPrefix)+20]
	// Anyone may create names there, and one that another user made is not ours to trust.
	if _ = os.Mkdir(spare, 0o700); !isOursAlone(spare) {
		return dir, nil
	}
	return spare, nil
}

func isOursAlone(dir string) bool {
	var info unix.Stat_t
	return unix.Lstat(dir, &info) == nil && int(info.Uid) == os.Geteuid() && info.Mode == unix.S_IFDIR|0o700
}

const memoryPrefix = "/dev/shm/scheduld-"

// InMemory reports whether [Default] chose dir for want of a writable disk.
func InMemory(dir string) bool { return strings.HasPrefix(dir, memoryPrefix) }

// readOnly reports whether dir would be on a read-only file system. A folder that a daemon
// has used does not count, so that a failing disk does not move the state.
func readOnly(dir string) bool {
	if _, err := os.Lstat(filepath.Join(dir, lockName)); err == nil {
		return false
	}
	var system unix.Statfs_t
	for unix.Statfs(dir, &system) != nil && dir != "/" {
		dir = filepath.Dir(dir)
	}
	return system.Flags&unix.ST_RDONLY != 0
}

const systemDirectory = "/var/lib/scheduld"

// getUserDirectory returns the parent of this user's default state directories.
func getUserDirectory() (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home := os.Getenv("HOME")
		if home == "" {
			me, err := user.Current()
			if err != nil {
				return "", errors.New("this user has no home for the state folder: name one with --state-dir")
			}
			home = me.HomeDir
		}
		base = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(base, "scheduld"), nil
}

func usual(config string) (string, error) {
	if filepath.Dir(config) == "/etc/scheduld" {
		return systemDirectory, nil
	}
	base, err := getUserDirectory()
	if err != nil {
		return "", err
	}
	const maxReadable = 100
	readable := unsafeRuns.ReplaceAllString(config, "-")
	readable = strings.TrimLeft(readable[max(0, len(readable)-maxReadable):], "-.")
	hash := sha256.Sum256([]byte(config))
	return filepath.Join(base, fmt.Sprintf("%s-%x", readable, hash[:6])), nil
}

// Lock creates the folder, and keeps any other daemon out of it until unlock or the end of this process.
func Lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the state folder (name another with --state-dir): %w", err)
	}
	// A folder that holds other things too keeps its mode; our own files are private anyway.
	if entries, err := os.ReadDir(dir); err == nil && len(entries) == 0 {
		_ = os.Chmod(dir, 0o700)
	}
	path := filepath.Join(dir, lockName)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the state folder (name another with --state-dir): %w", err)
	}
	if err := claim(file); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("the state folder %s %w", dir, err)
	}
	return func() { _ = file.Close() }, nil
}

// claim takes a record lock, which unlike flock names its holder and does not pass to a forked child.
func claim(file *os.File) error {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	switch err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &lock); {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, fs.ErrPermission):
		_ = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock)
		return fmt.Errorf("is in use by another scheduld, pid %d: stop that one, or name another folder with --state-dir", lock.Pid)
	case err != nil:
		return fmt.Errorf("cannot be locked: %w", err)
	}
	if info, err := file.Stat(); err == nil {
		// Files that root made here would lock the owner out.
		if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
			return fmt.Errorf("belongs to the user with id %d: run this as that user", owner)
		}
	}
	return nil
}
