package ipc

import (
	"context"
	"time"
)

// A TimerID names one of a worker's timers.
type TimerID uint64

// A Tick is one firing of a timer.
type Tick struct {
	Timer TimerID
	Slot  time.Time
	// Missed counts the earlier firings that this one stands for too.
	Missed int
}

// A TickHandler never runs twice at once for one timer.
type TickHandler func(ctx context.Context, tick Tick) error

type workerTimer struct {
	handler          TickHandler
	repeats, running bool
	due              *Tick
}

// Tick calls handler at every multiple of a period, which is a millisecond or more.
func (w *Worker) Tick(every time.Duration, handler TickHandler) (TimerID, error) {
	if every < time.Millisecond {
		return 0, Errorf(CodeBadMessage, "the period must be 1ms or more")
	}
	return w.startTimer(withDuration(begin(nil, "tick"), "every", every), &workerTimer{handler: handler, repeats: true})
}

// After calls handler once.
func (w *Worker) After(delay time.Duration, handler TickHandler) (TimerID, error) {
	return w.startTimer(withDuration(begin(nil, "after"), "delay", delay), &workerTimer{handler: handler})
}

// Clear stops a timer. It does not wait for a firing that has begun.
func (w *Worker) Clear(id TimerID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timers[id] != nil {
		delete(w.timers, id)
		_ = w.write(end(withNumber(begin(nil, "clear"), "timer", uint64(id)))) // if it is closed, the timer is gone
	}
}

func (w *Worker) startTimer(head []byte, t *workerTimer) (TimerID, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastID++
	id := w.lastID
	if err := w.request(id, head, nil); err != nil {
		return 0, err
	}
	w.timers[TimerID(id)] = t
	return TimerID(id), nil
}

// onTimer merges a firing into one that still waits for the handler. The lock is held.
func (w *Worker) onTimer(e *envelope) {
	id := TimerID(parseNumber(e.timer))
	t := w.timers[id]
	if t == nil {
		return
	}
	missed := int(parseNumber(e.missed))
	if t.due != nil {
		missed += t.due.Missed + 1
	}
	if t.due = (&Tick{id, e.slotTime(), missed}); !t.running {
		t.running = true
		w.spawnDrained(func() { w.fire(id, t) })
	}
}

func (w *Worker) fire(id TimerID, t *workerTimer) {
	for t.due != nil && w.timers[id] != nil {
		ctx, tick := w.ctx, *t.due
		if t.due = nil; !t.repeats {
			delete(w.timers, id)
		}
		w.mu.Unlock()
		_ = runHandler("timer", func() error { return t.handler(ctx, tick) }) // it is logged
		w.mu.Lock()
	}
	t.running = false
}
