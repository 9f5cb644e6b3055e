package logfiles

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runWithCredential calls operation on a thread that has the effective IDs and the groups
// of credential, and therefore no effective capabilities. The process must run as root.
// setfsuid is insufficient: /proc/sys checks the effective user ID.
func runWithCredential(credential *syscall.Credential, operation func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	originalUID, originalGID := os.Geteuid(), os.Getegid()
	originalGroups, err := unix.Getgroups()
	if err != nil {
		return os.NewSyscallError("getgroups", err)
	}
	groups := make([]int, len(credential.Groups))
	for i, gid := range credential.Groups {
		groups[i] = int(gid)
	}

	// Unlike syscall.Setgroups, unix.Setgroups affects only the calling thread.
	if err := unix.Setgroups(groups); err != nil {
		return os.NewSyscallError("setgroups", err)
	}
	defer func() {
		err := errors.Join(setThreadID(unix.SYS_SETRESUID, originalUID), setThreadID(unix.SYS_SETRESGID, originalGID), unix.Setgroups(originalGroups))
		if err != nil {
			// The thread can be neither reused nor ended: its end would kill the children that it forked.
			panic(fmt.Errorf("cannot restore the credential of a thread: %w", err))
		}
	}()
	if err := setThreadID(unix.SYS_SETRESGID, int(credential.Gid)); err != nil {
		return os.NewSyscallError("setresgid", err)
	}
	if err := setThreadID(unix.SYS_SETRESUID, int(credential.Uid)); err != nil {
		return os.NewSyscallError("setresuid", err)
	}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != int(credential.Uid) || gid != int(credential.Gid) {
		// On 32-bit architectures these system calls truncate IDs to 16 bits.
		return fmt.Errorf("effective IDs are %d:%d, expected %d:%d", uid, gid, credential.Uid, credential.Gid)
	}
	return operation()
}

// setThreadID sets an effective ID of the calling thread. The library wrappers set it for all threads.
func setThreadID(syscallNumber uintptr, id int) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(syscallNumber, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
