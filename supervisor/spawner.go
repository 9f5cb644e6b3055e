package supervisor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// ErrClosed is returned by [Spawner.Start] after [Spawner.Kill] or [Spawner.Close].
var ErrClosed = errors.New("no more children are started")

// Options configure a [Spawner].
type Options struct {
	// Env is what every child inherits. It defaults to this program's environment.
	Env []string
	// AdoptOrphans makes the spawner reap every descendant of this program, as
	// PID 1 must. The program may then not wait for children by other means,
	// such as os/exec. Descriptors that it inherited are kept from children.
	AdoptOrphans bool
	// ThreadsLast promises that no goroutine ends while it is locked to its thread. Any
	// thread may then fork, which is faster: a child is killed when the one that forked it ends.
	ThreadsLast bool
	// NoCgroups tracks trees by process group only.
	NoCgroups bool
	// MaxLine splits lines sooner than the constant [MaxLine].
	MaxLine int
	// Warn is told when children can no longer be guarded.
	Warn func(error)
}

// A Spawner starts children. It is safe for concurrent use.
type Spawner struct {
	env         []string
	maxLine     int
	warn        func(error)
	null        *os.File
	threadsLast bool

	poller   *poller
	reaper   *reaper
	cgroups  *cgroups
	guard    *guard
	census   census
	launches chan *launch
	// turns keeps a crowd of starts from opening their pipes ahead of their forks,
	// as each fork has to copy, and then close, every descriptor that is open.
	turns chan struct{}

	children    sync.Map // of *Child, until its tree is empty
	pipes       sync.Map // of *pipe, until its end
	starting    sync.RWMutex
	sharedUmask sync.RWMutex
	refusing    atomic.Bool
	closed      chan struct{}
}

// NewSpawner starts a spawner and its guard.
func NewSpawner(opts Options) (*Spawner, error) {
	s := &Spawner{env: opts.Env, maxLine: MaxLine, warn: opts.Warn, threadsLast: opts.ThreadsLast, launches: make(chan *launch), closed: make(chan struct{})}
	if s.env == nil {
		s.env = os.Environ()
	}
	if opts.MaxLine > 0 {
		s.maxLine = min(opts.MaxLine, MaxLine)
	}
	var err error
	if s.poller, err = newPoller(); err != nil {
		return nil, err
	}
	s.reaper = newReaper(s.poller)
	if s.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil && opts.AdoptOrphans {
		// A lock or a pipe of whoever started us would otherwise be held open by every child.
		_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // it takes Linux 5.11
		err = s.reaper.adoptOrphans()
	}
	if err != nil {
		s.Close(StopOptions{})
		return nil, err
	}
	if !opts.NoCgroups {
		s.cgroups = probeCgroups()
	}
	s.turns = make(chan struct{}, maxForks)
	for range min(runtime.GOMAXPROCS(0), maxForks) {
		go s.forkLoop()
	}
	go s.growDescriptorTable()
	// When PID 1 dies, the kernel kills the rest.
	if os.Getpid() != 1 {
		if s.guard, err = startGuard(s); err != nil {
			s.warnUnguarded(err)
		}
	}
	return s, nil
}

// growDescriptorTable does once, in the background, what would otherwise stall a start for milliseconds at each doubling.
func (s *Spawner) growDescriptorTable() {
	const descriptors = 4095
	if fd, err := unix.FcntlInt(uintptr(s.poller.fd), unix.F_DUPFD_CLOEXEC, descriptors); err == nil {
		_ = unix.Close(fd)
	}
}

func (s *Spawner) warnUnguarded(cause error) {
	if s.warn != nil {
		s.warn(fmt.Errorf("no guard process runs, so grandchildren would outlive a kill -9 of this program: %w", cause))
	}
}

// UsesCgroups reports whether trees include processes that left their process group.
func (s *Spawner) UsesCgroups() bool { return s.cgroups != nil }

// Closed reports whether [Spawner.Kill] or [Spawner.Close] has been called.
func (s *Spawner) Closed() bool { return s.refusing.Load() }

// Start starts a child. Its lines go to output, and it gets files as
// descriptors 3 and up; they remain the caller's to close.
func (s *Spawner) Start(cmd Command, output OutputFunc, files ...*os.File) (*Child, error) {
	return s.StartChunked(cmd, output.WriteChunk, files...)
}

// StartChunked is like [Spawner.Start], but output also receives the exact bytes, and unterminated lines.
func (s *Spawner) StartChunked(cmd Command, output ChunkFunc, files ...*os.File) (*Child, error) {
	s.turns <- struct{}{}
	defer func() { <-s.turns }()
	s.starting.RLock()
	defer s.starting.RUnlock()
	if s.refusing.Load() {
		return nil, ErrClosed
	}
	program, err := cmd.resolve(s.env)
	if err != nil {
		return nil, err
	}
	c := &Child{spawner: s, exited: make(chan struct{}), gone: make(chan struct{}), stopping: make(chan struct{}, 1)}
	l := &launch{resolved: program, args: cmd.Args, umask: cmd.Umask, started: c.onStart, exited: c.onExit}

	stdin := s.null
	if len(cmd.Stdin) > 0 {
		if stdin, err = memoryFile("stdin", cmd.Stdin); err != nil {
			return nil, err
		}
		defer stdin.Close()
	}
	l.files = append(l.files, stdin.Fd())
	for _, stream := range []Stream{Stdout, Stderr} {
		if stream == Stderr && cmd.RedirectStderr {
			l.files = append(l.files, l.files[unix.Stdout])
			break
		}
		p, childEnd, err := s.newPipe(stream, output)
		if err != nil {
			return nil, c.abandon(err)
		}
		defer unix.Close(childEnd)
		if owner := program.credential; owner != nil {
			// Or else the child could not open /dev/stdout, as many servers do.
			_ = unix.Fchown(childEnd, int(owner.Uid), int(owner.Gid))
		}
		c.pipes, l.files = append(c.pipes, p), append(l.files, uintptr(childEnd))
	}
	for _, file := range files {
		l.files = append(l.files, file.Fd())
	}
	if s.cgroups != nil {
		// At a limit on their number, the process group has to do.
		c.tree.cgroup, _ = s.cgroups.get()
		l.cgroup = c.tree.cgroup
	}
	if err := s.fork(l); err != nil {
		return nil, c.abandon(err)
	}
	c.started = l.forkedAt
	for _, p := range c.pipes {
		if err = errors.Join(err, p.watch()); err != nil {
			c.tree.signal(unix.SIGKILL)
			p.close()
		}
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// abandon frees what was made for a child that never started.
func (c *Child) abandon(cause error) error {
	for _, p := range c.pipes {
		p.close()
	}
	if c.tree.cgroup != nil {
		c.spawner.cgroups.put(c.tree.cgroup)
	}
	return cause
}

// refuseStarts returns the children, to which none will be added.
func (s *Spawner) refuseStarts() []*Child {
	s.refusing.Store(true)
	s.starting.Lock()
	defer s.starting.Unlock()
	var children []*Child
	for key := range s.children.Range {
		children = append(children, key.(*Child))
	}
	return children
}

// Kill sends SIGKILL to every tree, and refuses further starts.
func (s *Spawner) Kill() {
	for _, c := range s.refuseStarts() {
		c.tree.signal(unix.SIGKILL)
	}
}

// Close stops every tree that is left, delivers the last output, and frees the spawner.
func (s *Spawner) Close(opts StopOptions) {
	var stops sync.WaitGroup
	for _, c := range s.refuseStarts() {
		stops.Go(func() { _ = c.Stop(opts) })
	}
	stops.Wait()
	for key := range s.pipes.Range {
		p := key.(*pipe)
		p.flush()
		p.close()
	}
	s.guard.close()
	close(s.closed)
	s.reaper.close()
	s.poller.close()
	s.cgroups.close()
	_ = s.null.Close()
}
