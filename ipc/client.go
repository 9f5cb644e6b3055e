package ipc

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The codes that a worker's client gives.
const (
	CodeNoChannel = "no_channel"
	CodeNoHandler = "no_handler"
	CodeClosed    = "closed"
)

const channelFD = 3

var errClosed = Errorf(CodeClosed, "the channel is closed: the worker is being stopped")

// A Message is a task or a message, as its handler gets it.
type Message struct {
	// Data is JSON, and null if the sender gave none.
	Data   json.RawMessage
	Sender string
	// Slot is a job's scheduled time, if any.
	Slot time.Time
}

// Decode reads the data into v. A number that goes into an interface is a [json.Number].
func (m Message) Decode(v any) error { return decodeData(m.Data, v) }

// A Worker is one instance of a process. Set its handlers and Concurrency before
// [Worker.Run]; all else is safe for concurrent use.
//
// Handlers run on goroutines of their own, but those for one sender's messages
// take turns. A handler should pass its context on to the calls that it makes.
type Worker struct {
	Address
	// Concurrency is how many tasks it takes at once. It defaults to 1.
	Concurrency int

	onTask    func(context.Context, Message) (any, error)
	onRow     func(context.Context, Row, Message) error
	onMessage func(context.Context, Message) error
	onReload  func(context.Context, int) error
	socket    *os.File
	out       outbox

	mu sync.Mutex
	// These wake the reader, and Run.
	mayRead, mayReturn sync.Cond

	ctx        context.Context // of handlers
	lastID     uint64
	calls      map[uint64]chan<- reply
	timers     map[TimerID]*workerTimer
	lanes      map[string]*lane
	progress   progressTracker
	heldBytes  int
	heldUp     int // writers that wait for room
	goroutines int // that run handlers
	tasks      int
	ended      bool // nothing more can be read
	terminated bool
}

// Connect takes the channel that scheduld gave this process. Call it once.
func Connect() (*Worker, error) {
	instance, err := strconv.Atoi(os.Getenv("SCHEDULD_INSTANCE"))
	if err != nil {
		return nil, Errorf(CodeNoChannel, "not started by scheduld: run this program as a [process] with worker = true")
	}
	var stat unix.Stat_t
	if unix.Fstat(channelFD, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, Errorf(CodeNoChannel, "descriptor 3 is not scheduld's channel: set worker = true, and let any wrapper pass it on")
	}
	unix.CloseOnExec(channelFD)
	if err := unix.SetNonblock(channelFD, true); err != nil {
		return nil, Errorf(CodeNoChannel, "descriptor 3: %v", err)
	}
	w := &Worker{
		Address: Address{os.Getenv("SCHEDULD_PROCESS"), instance}, socket: os.NewFile(channelFD, "channel"), ctx: context.Background(),
		calls: map[uint64]chan<- reply{}, timers: map[TimerID]*workerTimer{}, lanes: map[string]*lane{},
	}
	if w.out.conn, err = w.socket.SyscallConn(); err != nil {
		return nil, err
	}
	w.mayRead.L, w.mayReturn.L = &w.mu, &w.mu
	go w.readLoop()
	return w, nil
}

// OnTask handles tasks. The result is the answer, as JSON. An [*Error] keeps its
// code, unless it comes from a call.
func (w *Worker) OnTask(handler func(ctx context.Context, task Message) (any, error)) {
	w.onTask = handler
}

// OnMessage handles messages and broadcasts.
func (w *Worker) OnMessage(handler func(ctx context.Context, message Message) error) {
	w.onMessage = handler
}

// OnReload handles reloads of the configuration.
func (w *Worker) OnReload(handler func(ctx context.Context, generation int) error) {
	w.onReload = handler
}

// Run says that the worker is ready. It returns once the worker is stopped or ctx
// has ended, and its handlers have returned. Messages that it has not started go to its successor.
//
// From then on TERM ends the process only during a task. The daemon waits for
// tasks before it sends TERM, so one that still runs has been given up.
func (w *Worker) Run(ctx context.Context) error {
	concurrency := cmp.Or(w.Concurrency, 1)
	if concurrency < 1 || concurrency > MaxConcurrency {
		return Errorf(CodeBadMessage, "the concurrency must be from 1 to %d", MaxConcurrency)
	}
	terms := make(chan os.Signal, 1)
	signal.Notify(terms, syscall.SIGTERM)
	go w.obeyTerm(terms)
	defer context.AfterFunc(ctx, w.stopReading)()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.ctx = ctx
	_ = w.write(end(withRaw(withNumber(begin(nil, "ready"), "concurrency", uint64(concurrency)), "progress", []byte("true")))) // if it is closed, Run is over
	for !w.ended || w.goroutines > 0 {
		w.mayReturn.Wait()
	}
	w.reportExactProgress()
	w.awaitRoom(0)
	return nil
}

func (w *Worker) obeyTerm(terms chan os.Signal) {
	<-terms
	w.mu.Lock()
	w.terminated = true
	inTask := w.tasks > 0
	w.mu.Unlock()
	if inTask {
		signal.Stop(terms)
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM) // a process may always signal itself
	}
	w.stopReading()
}

// stopReading ends the input after what has already arrived.
func (w *Worker) stopReading() {
	_ = w.out.conn.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RD) })
}
