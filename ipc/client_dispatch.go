package ipc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
)

// maxNesting is the most handlers that run at once for one sender's messages.
const maxNesting = 16

// A delivery is a task, a message or a reload on its way to its handler.
type delivery struct {
	Message
	op         string
	id         []byte // nil if nobody waits for it
	generation int
	index      uint64 // among the one-way messages, from 1; 0 for any other delivery
}

func (d *delivery) cost() int { return len(d.Data) + 128 }

// A lane keeps the order of one sender's deliveries. The worker's lock guards it.
type lane struct {
	sender  string
	ctx     context.Context // of its handlers; it leads back to the lane
	queue   []*delivery
	awaited int // of those in the queue
	running int // handlers of messages
	yielded int // their calls to other workers
}

type laneKey struct{}

func laneOf(ctx context.Context) *lane {
	l, _ := ctx.Value(laneKey{}).(*lane)
	return l
}

// mayStart lets messages take turns, unless the sender and this worker may be waiting for each other.
func (l *lane) mayStart() bool {
	return len(l.queue) > 0 && (l.running == 0 || l.awaited > 0 && l.running <= l.yielded && l.running < maxNesting)
}

// receive runs with the lock held, as do next, advance and yield.
func (w *Worker) receive(e *envelope) {
	var op string
	switch string(e.op) {
	case "reply":
		w.settle(e)
		return
	case "timer":
		w.onTimer(e)
		return
	case "progress":
		w.progress.isEnabled = true
		w.reportExactProgress()
		return
	case "drain":
		w.progress.isDraining = true
		w.progress.drainID = bytes.Clone(e.id)
		w.reportExactProgress()
		w.replyIfDrained()
		return
	case "halt":
		w.progress.isHalted = true
		return
	case "task":
		op = "task"
	case "reload":
		op = "reload"
	case "message":
		op = "message"
	default:
		return
	}
	l := w.lanes[string(e.from)]
	if l == nil {
		l = &lane{sender: string(e.from)}
		l.ctx, w.lanes[l.sender] = context.WithValue(w.ctx, laneKey{}, l), l
	}
	d := &delivery{Message{e.ownData(), l.sender, e.slotTime()}, op, bytes.Clone(e.id), int(parseNumber(e.generation)), 0}
	if l.queue = append(l.queue, d); d.id != nil {
		l.awaited++
	} else {
		w.progress.receivedCount++
		d.index = w.progress.receivedCount
	}
	w.heldBytes += d.cost()
	w.advance(l)
}

// next starts the tasks whose turn it is, and returns the message or reload whose turn it is, if any.
func (w *Worker) next(l *lane) *delivery {
	for l.mayStart() && !w.progress.isStopped && (!w.progress.isHalted || l.awaited > 0) {
		d := l.queue[0]
		if l.queue[0], l.queue = nil, l.queue[1:]; d.id != nil {
			l.awaited--
		}
		if w.heldBytes -= d.cost(); w.heldBytes <= clientBuffer/2 {
			w.mayRead.Signal()
		}
		if d.op != "task" {
			l.running++
			if d.index > 0 {
				w.beginMessage()
			}
			return d
		}
		w.startTask(d)
	}
	return nil
}

func (w *Worker) advance(l *lane) {
	first := w.next(l)
	if first == nil {
		return
	}
	w.spawnDrained(func() {
		for d := first; d != nil; d = w.next(l) {
			if d.index > 0 && !w.waitForReport() {
				return
			}
			w.mu.Unlock()
			err := runHandler(d.op, func() error { return w.notify(l.ctx, d) })
			w.mu.Lock()
			if l.running--; d.id != nil {
				_ = w.write(replyLine(nil, d.id, nil, asError(err))) // if it is closed, nobody waits
			} else {
				w.endMessage()
			}
		}
	})
}

// yield counts a handler of l as waiting for other workers, until resume is called without the lock.
func (w *Worker) yield(l *lane) (resume func()) {
	l.yielded++
	w.advance(l)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		l.yielded--
	}
}

// spawn runs work on a goroutine that Run waits for. The lock is held for both.
func (w *Worker) spawn(work func()) {
	w.goroutines++
	go func() {
		w.mu.Lock()
		work()
		if w.goroutines--; w.ended {
			w.mayReturn.Broadcast()
		}
		w.mu.Unlock()
	}()
}

// spawnDrained is like spawn for work that a drain waits for. The daemon itself waits for tasks.
func (w *Worker) spawnDrained(work func()) {
	w.progress.activeCount++
	w.spawn(func() {
		work()
		w.progress.activeCount--
		w.replyIfDrained()
	})
}

func (w *Worker) notify(ctx context.Context, d *delivery) error {
	switch {
	case d.op == "message" && w.onMessage != nil:
		return w.onMessage(ctx, d.Message)
	case d.op == "reload" && w.onReload != nil:
		return w.onReload(ctx, d.generation)
	}
	return nil
}

func (w *Worker) startTask(d *delivery) {
	w.spawn(func() {
		var data []byte
		var err error = errClosed
		if ctx := w.ctx; !w.terminated {
			w.tasks++
			w.mu.Unlock()
			err = runHandler(d.op, func() (err error) { data, err = w.answer(ctx, d.Message); return err })
			w.mu.Lock()
			w.tasks--
		}
		_ = w.write(replyLine(make([]byte, 0, len(data)+64), d.id, data, asError(err))) // if it is closed, nobody waits
	})
}

func (w *Worker) answer(ctx context.Context, task Message) ([]byte, error) {
	result, err := w.callTaskHandler(ctx, task)
	if err != nil {
		return nil, err
	}
	data, failure := encodeData(result)
	return data, failure.orNil()
}

func (w *Worker) callTaskHandler(ctx context.Context, task Message) (any, error) {
	if w.onRow != nil {
		if result, isBatch := w.handleRows(ctx, task); isBatch {
			return result, nil
		}
	}
	if w.onTask == nil {
		return nil, Errorf(CodeNoHandler, "%s has no handler for tasks", w.Process)
	}
	return w.onTask(ctx, task)
}

// runHandler turns a panic into an error, and logs any error but one that a task gave a code.
func runHandler(kind string, handler func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			logf("the %s handler failed: %v\n%s", kind, err, bytes.TrimSpace(debug.Stack()))
		}
	}()
	err = handler()
	if _, escaped := errors.AsType[callError](err); escaped {
		err = errors.New(err.Error())
	}
	if _, coded := errors.AsType[*Error](err); err != nil && (kind != "task" || !coded) {
		logf("the %s handler failed: %v", kind, err)
	}
	return err
}

func logf(format string, args ...any) { fmt.Fprintf(os.Stderr, "scheduld: "+format+"\n", args...) }
