package supervisor

import (
	"errors"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A tree is a child and its descendants: its process group, and its cgroup if
// it has one. Once either is found empty it is never signalled again, since it
// may then pass to a stranger.
type tree struct {
	mu     sync.Mutex
	group  int
	cgroup *cgroup
	// reaped says that we reap its zombies. Whoever else is to may never do it.
	reaped bool

	groupEnded, empty bool
}

func (t *tree) signal(sig syscall.Signal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.empty {
		return
	}
	if !t.groupEnded {
		_ = unix.Kill(-t.group, sig) // it may have emptied just now
	}
	switch {
	case t.cgroup == nil:
	case sig == unix.SIGKILL:
		t.cgroup.kill()
	default:
		for _, pid := range t.cgroup.pids() {
			if group, err := unix.Getpgid(pid); err == nil && (t.groupEnded || group != t.group) {
				_ = unix.Kill(pid, sig)
			}
		}
	}
}

// checkEmpty asks the group too, as a cgroup does not count a zombie, which a
// successor that reads a pid file would take for alive.
func (t *tree) checkEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groupEnded = t.groupEnded || errors.Is(unix.Kill(-t.group, 0), unix.ESRCH)
	t.empty = t.groupEnded
	if t.cgroup != nil && (t.groupEnded || !t.reaped) {
		if populated, err := t.cgroup.populated(); err == nil {
			t.empty = !populated
		}
	}
	return t.empty
}
