package supervisor

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A launch is one request for a fork.
type launch struct {
	resolved
	args   []string
	files  []uintptr
	umask  *int
	cgroup *cgroup
	// outlivesUs waives the parent-death signal.
	outlivesUs bool
	// started runs before exited can.
	started func(pid int)
	exited  func(Exit)

	forkedAt time.Time
	result   chan error
}

// maxForks bounds the forks under way. Each holds a thread while its child gets as far as exec.
const maxForks = 4

// forkLoop forks children from a thread of its own. The parent-death signal comes
// when the forking thread ends, so that thread must be one that lasts.
func (s *Spawner) forkLoop() {
	runtime.LockOSThread()
	// A umask of the thread's own keeps a child's from touching files that other
	// goroutines create. Where seccomp forbids this, it is shared for one fork.
	sharesUmask := unix.Unshare(unix.CLONE_FS) != nil
	for {
		select {
		case l := <-s.launches:
			l.result <- s.forkExec(l, sharesUmask)
		case <-s.closed:
			return
		}
	}
}

func (s *Spawner) fork(l *launch) error {
	if s.threadsLast && l.umask == nil {
		return s.forkExec(l, true)
	}
	l.result = make(chan error, 1)
	select {
	case s.launches <- l:
		return <-l.result
	case <-s.closed:
		return ErrClosed
	}
}

func (s *Spawner) forkExec(l *launch, sharesUmask bool) error {
	// No fork may inherit the umask of another.
	if sharesUmask && l.umask != nil {
		s.sharedUmask.Lock()
		defer s.sharedUmask.Unlock()
	} else {
		s.sharedUmask.RLock()
		defer s.sharedUmask.RUnlock()
	}
	if l.umask != nil {
		defer unix.Umask(unix.Umask(*l.umask))
	}
	pidfd := -1
	sys := &syscall.SysProcAttr{Setsid: true, Credential: l.credential, PidFD: &pidfd}
	if !l.outlivesUs {
		sys.Pdeathsig = unix.SIGKILL
	}
	if l.cgroup != nil {
		done, err := l.cgroup.enter(sys)
		if err != nil {
			return err
		}
		defer done()
	}
	attr := &syscall.ProcAttr{Dir: l.dir, Env: l.env, Files: l.files, Sys: sys}

	s.reaper.forking.RLock()
	defer s.reaper.forking.RUnlock()
	l.forkedAt = time.Now()
	pid, err := syscall.ForkExec(l.program, l.args, attr)
	if errors.Is(err, unix.ENOEXEC) {
		// A script with no #! line, which a shell would run itself.
		pid, err = syscall.ForkExec(DefaultShell, append([]string{DefaultShell, l.program}, l.args[1:]...), attr)
	}
	switch {
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("start %s: its interpreter does not exist: check its #! line, also for a Windows line ending", l.program)
	case errors.Is(err, unix.EACCES) && l.credential != nil:
		return fmt.Errorf("start %s: user %d may not run it, or may not enter %s", l.program, l.credential.Uid, l.dir)
	case err != nil:
		return fmt.Errorf("start %s: %w", l.program, err)
	}
	l.started(pid)
	s.reaper.expect(pid, pidfd, l.exited)
	return nil
}
