package scheduler

import (
	"sync"
	"time"
)

// A queue fires the timers of one clock.
type queue struct {
	clock Clock
	// observe sees each reading before timers fire on it, with mu held.
	observe func(now int64) (report func())

	mu      sync.Mutex
	heap    heap
	pending int   // timers that will fire; the rest of the heap is stale
	armed   int64 // the clock's alarm
	ringing bool
	closed  bool
}

func newQueue(clock Clock) *queue {
	return &queue{clock: clock, armed: never, observe: func(int64) func() { return nil }}
}

// move makes t due at when. The caller holds mu.
func (q *queue) move(t *Timer, when int64) {
	if t.when == when || q.closed {
		return
	}
	if t.when != never {
		q.pending--
	}
	if t.when = when; when != never {
		q.pending++
		q.heap.push(entry{when, t})
	}
	if len(q.heap) > 2*q.pending+64 {
		q.heap.rebuild()
	}
	if first := q.first(); first != q.armed && !q.ringing {
		q.arm(first)
	}
}

func (q *queue) first() int64 {
	for len(q.heap) > 0 {
		if !q.heap[0].stale() {
			return q.heap[0].when
		}
		q.heap.pop()
	}
	return never
}

func (q *queue) arm(at int64) {
	q.armed = at
	q.clock.Arm(at)
}

// ring fires what is due. The lock is free during each callback, so that
// callbacks can start and clear timers.
func (q *queue) ring() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ringing = true
	now := q.clock.Now()
	if report := q.observe(now); report != nil {
		q.mu.Unlock()
		report()
		q.mu.Lock()
	}
	// Reading the clock once bounds the loop, even if callbacks cannot keep up.
	for !q.closed && q.first() <= now {
		t := q.heap[0].timer
		fire := t.advance(now)
		if t.when == never {
			q.pending--
			q.heap.pop()
		} else {
			q.heap.sink(0, entry{t.when, t})
		}
		q.mu.Unlock()
		t.callback(fire)
		q.mu.Lock()
	}
	q.ringing = false
	if !q.closed {
		q.arm(q.first())
	}
}

// restart plans every schedule anew from now. The caller holds mu.
func (q *queue) restart(now int64) {
	q.heap.rebuild()
	for i, e := range q.heap {
		if t := e.timer; t.schedule != nil {
			t.fired = 0
			t.when = nanos(t.schedule.Next(time.Unix(0, now)))
			q.heap[i].when = t.when
		}
	}
	q.heap.rebuild()
}

func (q *queue) close() {
	q.mu.Lock()
	wasClosed := q.closed
	q.closed = true
	q.mu.Unlock()
	if !wasClosed {
		q.clock.Close()
	}
}
