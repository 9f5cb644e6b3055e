package supervisor

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/scheduld/scheduld/internal/backoff"
)

// A Child is a started process, with everything that it goes on to start. What
// it leaves behind keeps running, and logging, until [Child.Stop] or [Spawner.Close].
type Child struct {
	spawner *Spawner
	pid     int
	started time.Time
	tree    tree
	pipes   []*pipe
	unguard func()

	exit     Exit
	exited   chan struct{}
	gone     chan struct{} // closed once the tree is empty too
	stopping chan struct{} // hastens the watch on what is left
}

// PID returns the id of the main process, which is also that of its group.
func (c *Child) PID() int { return c.pid }

// Started returns the moment before the fork, so that no uptime seems shorter than it was.
func (c *Child) Started() time.Time { return c.started }

// Exited is closed when the main process has ended.
func (c *Child) Exited() <-chan struct{} { return c.exited }

// Wait returns how the main process ended.
func (c *Child) Wait() Exit {
	<-c.exited
	return c.exit
}

// Flush returns once all output written so far has been delivered, an unfinished last line too.
func (c *Child) Flush() {
	for _, p := range c.pipes {
		p.flush()
	}
}

// Signal sends sig to the main process alone.
func (c *Child) Signal(sig syscall.Signal) error {
	if isClosed(c.exited) {
		return errors.New("the process has ended")
	}
	return unix.Kill(c.pid, sig)
}

// StopOptions say how to end a tree.
type StopOptions struct {
	// Signal defaults to SIGTERM.
	Signal syscall.Signal
	// MainOnly leaves it to the main process to stop the others. If that has
	// already ended, they all get the signal.
	MainOnly bool
	// Timeout is how long the whole tree has, before SIGKILL.
	Timeout time.Duration
}

// The errors of [Child.Stop].
var (
	ErrKilled     = errors.New("killed after its stop timeout")
	ErrUnkillable = errors.New("part of its tree survived SIGKILL")
)

// killWait bounds the wait for a process that is stuck in the kernel, or that we may not signal.
const killWait = 5 * time.Second

// Stop signals the child, and returns once its whole tree is gone. An error says that it did not go willingly.
func (c *Child) Stop(opts StopOptions) error {
	if isClosed(c.gone) {
		<-c.exited // which is closed just after
		return nil
	}
	if opts.Signal == 0 {
		opts.Signal = unix.SIGTERM
	}
	if !opts.MainOnly || c.Signal(opts.Signal) != nil {
		c.tree.signal(opts.Signal)
	}
	c.tree.signal(unix.SIGCONT) // a stopped process cannot act on the signal
	if c.awaitGone(opts.Timeout) {
		return nil
	}
	c.tree.signal(unix.SIGKILL)
	if c.awaitGone(killWait) {
		return ErrKilled
	}
	return ErrUnkillable
}

func (c *Child) awaitGone(timeout time.Duration) bool {
	select {
	case c.stopping <- struct{}{}:
	default:
	}
	select {
	case <-c.gone:
		<-c.exited
		return true
	case <-time.After(timeout):
		return isClosed(c.gone)
	}
}

func (c *Child) onStart(pid int) {
	c.pid, c.tree.group, c.tree.reaped = pid, pid, c.spawner.reaper.adopts()
	c.unguard = c.spawner.guard.add(pid)
	c.spawner.children.Store(c, nil)
}

func (c *Child) onExit(exit Exit) {
	c.exit = exit
	if c.tree.checkEmpty() {
		c.release()
	} else {
		go c.watchLeftovers()
	}
	close(c.exited)
}

// watchLeftovers waits for the tree to empty. The end of an orphan says when to
// look, but no event tells of one that leaves the group, hence the polling.
func (c *Child) watchLeftovers() {
	pace := backoff.Doubling{First: time.Millisecond, Max: 5 * time.Second}
	for n := 0; ; n++ {
		orphanEnded := c.spawner.reaper.nextOrphan()
		if c.tree.checkEmpty() {
			c.spawner.reaper.reapOrphans() // the zombies of those that left the group
			c.release()
			return
		}
		select {
		case <-orphanEnded:
		case <-time.After(pace.Delay(n)):
		case <-c.stopping:
			n, pace.Max = 0, 20*time.Millisecond
		case <-c.spawner.closed:
			return
		}
	}
}

func (c *Child) release() {
	c.unguard()
	if c.tree.cgroup != nil {
		c.spawner.cgroups.put(c.tree.cgroup)
	}
	c.spawner.children.Delete(c)
	close(c.gone)
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
