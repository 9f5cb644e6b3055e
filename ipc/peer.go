package ipc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

type peerState int

const (
	starting peerState = iota
	serving
	leaving // it gets no new work
	closed
)

// A Peer is the hub's end of the channel to one worker process.
type Peer struct {
	hub         *Hub
	name        string
	messageHead []byte // of the messages that it sends
	deaf        *Error
	socket      *os.File
	out         outbox
	ctx         context.Context
	cancel      context.CancelFunc
	ready       chan struct{}
	retired     chan Retirement
	readerDone  chan struct{}

	// The hub's lock guards the rest.
	member      *member
	state       peerState
	unflushed   bool
	concurrency int
	running     int // tasks
	tasksLeft   int // before it retires; negative for no limit
	unanswered  int // calls to it
	requests    int // of its own, that await their replies

	dispatchSequence uint64                    // of its last task
	abandoned        map[uint64]*abandonedTask // by id
	overdue          overdueState
	delivery         deliveryState
	drain            drainState
	// These are recorded only if it does not report progress.
	repliedAt, firedAt time.Time // of the last reply to it, and of its last timer firing
}

// A Retirement says why a worker should be replaced.
type Retirement struct {
	Reason string
	// Fault is false if the worker did nothing wrong.
	Fault bool
	// HungUp says that it closed the channel, as a process does when it exits.
	HungUp bool
}

// Attach makes a channel for the process that is about to hold that address,
// which must be known from [Hub.Expect]. Pass the file to the process, then
// close it. After maxTasks tasks, unless that is 0, the worker is retired.
func (h *Hub) Attach(address Address, maxTasks int) (*Peer, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("create the worker channel: %w", err)
	}
	_ = unix.SetNonblock(ends[0], true) // cannot fail on a descriptor that was just made
	p := &Peer{
		hub: h, name: address.String(), socket: os.NewFile(uintptr(ends[0]), "channel"), tasksLeft: maxTasks,
		ready: make(chan struct{}), retired: make(chan Retirement, 1), readerDone: make(chan struct{}),
		abandoned: map[uint64]*abandonedTask{}, drain: drainState{wake: make(chan struct{}, 1)}, out: outbox{keepsUnwritten: true},
	}
	if maxTasks == 0 {
		p.tasksLeft = -1
	}
	p.messageHead = withName(withText(begin(nil, "message"), "from", p.name), "data")
	p.deaf = Errorf(CodeQueueFull, "%s is not reading its messages", p.name)
	theirs := os.NewFile(uintptr(ends[1]), "channel")
	if p.out.conn, err = p.socket.SyscallConn(); err == nil {
		err = h.join(p)
	}
	if err != nil {
		_, _ = p.socket.Close(), theirs.Close()
		return nil, nil, err
	}
	go p.readLoop()
	return p, theirs, nil
}

func (h *Hub) join(p *Peer) error {
	h.mu.Lock()
	defer h.unlock()
	if p.member = h.members[p.name]; p.member == nil || p.member.peer != nil {
		return fmt.Errorf("the address %s is not free", p.name)
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.member.peer = p
	return nil
}

// Address returns the instance that the worker is.
func (p *Peer) Address() Address { return p.member.address }

// Context ends with the channel.
func (p *Peer) Context() context.Context { return p.ctx }

// Ready is closed when the worker has said that it is.
func (p *Peer) Ready() <-chan struct{} { return p.ready }

// Retired yields once, when the hub has stopped giving the worker tasks.
func (p *Peer) Retired() <-chan Retirement { return p.retired }

func (p *Peer) retire(r Retirement) {
	if p.state < leaving {
		p.state = leaving
		p.retired <- r
	}
}

func (p *Peer) asked(c *call) {
	if c.kind != drainRequest {
		p.unanswered++
	}
	if c.kind != task {
		return
	}
	p.running++
	p.dispatchSequence++
	c.dispatchSequence = p.dispatchSequence
	c.priorMessageCount = p.delivery.log.sentCount
	if p.tasksLeft--; p.tasksLeft == 0 {
		p.retire(Retirement{Reason: "reached max_tasks"})
	}
}

func (p *Peer) answered(c *call) {
	if c.kind != drainRequest {
		p.unanswered--
	}
	if c.kind == task {
		p.onTaskSettled(c)
	}
	p.wakeDrain()
}

// Close ends the channel. What the worker has already written is still
// handled; whatever it has not answered by then fails.
func (p *Peer) Close() {
	p.hub.mu.Lock()
	p.state = max(p.state, leaving)
	p.drain.rejectsMessages = true
	p.hub.unlock()
	p.shutDownSocket()
	<-p.readerDone
	_ = p.socket.Close()
}

func (p *Peer) shutDownSocket() {
	p.cancel()
	_ = p.out.conn.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
}

// detach runs once, when nothing more can be read.
func (p *Peer) detach(cause error) {
	h := p.hub
	h.mu.Lock()
	p.retire(Retirement{Reason: "closed its channel", Fault: true, HungUp: true})
	p.drain.rejectsMessages = true
	h.unlock()
	p.shutDownSocket()
	unwritten := p.out.takeUnwritten()

	h.mu.Lock()
	defer h.unlock()
	p.state, p.member.peer = closed, nil
	p.stopOverdueTimers()
	p.wakeDrain()
	if p.unanswered > 0 || p.drain.request != nil {
		died := Errorf(CodeWorkerDied, "%s ended before it answered", p.name)
		h.failCalls(func(c *call) *Error {
			if c.peer != p {
				return nil
			}
			return died
		})
	}
	// The kernel resets a connection that is closed with bytes unread, and forgets how many.
	p.recoverMessages(unwritten, errors.Is(cause, unix.ECONNRESET) || p.out.readSoFar() < p.out.written.Load())
	if !p.member.expected {
		h.dropHandover(p.member)
	}
	h.failStranded(p.member.group)
}
