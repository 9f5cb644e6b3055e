package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// A reaper collects exit statuses, and hands each to whoever expects it.
type reaper struct {
	poller *poller
	// forking is held for reading from before a fork until its child is expected, so that a
	// quick exit is not taken for an orphan's.
	forking sync.RWMutex

	mu       sync.Mutex
	expected map[int]func(Exit)
	orphaned chan struct{} // closed and replaced when an orphan is reaped

	sigchld chan os.Signal
	done    chan struct{}
}

func newReaper(p *poller) *reaper {
	return &reaper{poller: p, expected: map[int]func(Exit){}, orphaned: make(chan struct{})}
}

// expect calls exited, which must not block, when pid has ended.
func (r *reaper) expect(pid, pidfd int, exited func(Exit)) {
	r.mu.Lock()
	r.expected[pid] = exited
	r.mu.Unlock()
	if pidfd >= 0 {
		err := r.poller.add(pidfd, func() {
			r.reap(pid, unix.WNOHANG)
			r.poller.remove(pidfd)
		})
		if err == nil {
			return
		}
		_ = unix.Close(pidfd)
	}
	go r.reap(pid, 0) // without a pidfd, waiting takes a thread
}

// reap collects one status, and reports whether there was one. Finding none is
// normal: a pidfd and SIGCHLD announce the same exit.
func (r *reaper) reap(which, options int) bool {
	var status unix.WaitStatus
	pid, err := unix.Wait4(which, &status, options, nil)
	for errors.Is(err, unix.EINTR) {
		pid, err = unix.Wait4(which, &status, options, nil)
	}
	if pid <= 0 {
		return false
	}
	exited := r.take(pid)
	if exited == nil {
		r.forking.Lock()
		exited = r.take(pid)
		r.forking.Unlock()
	}
	if exited == nil {
		r.announceOrphan()
	} else {
		exited(exitOf(status))
	}
	return true
}

func (r *reaper) take(pid int) func(Exit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	exited := r.expected[pid]
	delete(r.expected, pid)
	return exited
}

// adoptOrphans makes this program the parent of descendants that lose theirs.
func (r *reaper) adoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	r.sigchld, r.done = make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(r.sigchld, unix.SIGCHLD)
	go func() {
		defer close(r.done)
		for open := true; open; _, open = <-r.sigchld {
			r.reapOrphans()
		}
	}()
	return nil
}

func (r *reaper) adopts() bool { return r.sigchld != nil }

// reapOrphans collects every status that waits, if orphans are adopted.
func (r *reaper) reapOrphans() {
	for more := r.adopts(); more; {
		more = r.reap(-1, unix.WNOHANG)
	}
}

// nextOrphan returns a channel that is closed when the next orphan has ended.
func (r *reaper) nextOrphan() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.orphaned
}

func (r *reaper) announceOrphan() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.orphaned)
	r.orphaned = make(chan struct{})
}

func (r *reaper) close() {
	if r.adopts() {
		signal.Stop(r.sigchld)
		close(r.sigchld)
		<-r.done
	}
}
