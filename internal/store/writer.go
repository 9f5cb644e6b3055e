package store

import (
	"context"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

// A Writer calls a flush function in a goroutine of its own whenever there is
// something to write. What gathers during one flush shares the next.
type Writer struct {
	wake, urgent chan struct{}
	stop         context.CancelFunc
	done         chan struct{}

	mu      sync.Mutex
	flushed chan struct{} // closed when the next flush has been tried
}

var retryPace = backoff.Doubling{First: 100 * time.Millisecond, Max: 5 * time.Second}

// StartWriter flushes once at the start, again after each failure, and last
// when it is closed. After a flush that took some time, it rests for rest(took),
// unless someone waits.
func StartWriter(flush func() error, rest func(took time.Duration) time.Duration) *Writer {
	ctx, stop := context.WithCancel(context.Background())
	w := &Writer{wake: make(chan struct{}, 1), urgent: make(chan struct{}, 1), stop: stop, done: make(chan struct{}), flushed: make(chan struct{})}
	go func() {
		defer close(w.done)
		for failures, last := 0, false; !last; {
			last = ctx.Err() != nil
			began := time.Now()
			if err := w.flush(flush); err != nil {
				backoff.Sleep(ctx, retryPace.Delay(min(failures, 10)))
				failures++
				continue
			}
			failures = 0
			w.pause(ctx, rest(time.Since(began)))
		}
	}()
	return w
}

func (w *Writer) flush(flush func() error) error {
	w.mu.Lock()
	flushed := w.flushed
	w.flushed = make(chan struct{})
	w.mu.Unlock()
	defer close(flushed)
	return flush()
}

// pause returns at the first Wake after the rest, and at once for a Flush or a Close.
func (w *Writer) pause(ctx context.Context, rest time.Duration) {
	select {
	case <-time.After(rest):
	case <-w.urgent:
		return
	case <-ctx.Done():
		return
	}
	select {
	case <-w.wake:
	case <-w.urgent:
	case <-ctx.Done():
	}
}

// Wake asks for a flush. It never blocks.
func (w *Writer) Wake() { signal(w.wake) }

// Flush asks for one at once, and reports whether it was tried within limit.
func (w *Writer) Flush(limit time.Duration) bool {
	w.mu.Lock()
	flushed := w.flushed
	w.mu.Unlock()
	signal(w.urgent)
	return Await(flushed, limit)
}

// Close reports whether the last flush ended within [Patience].
func (w *Writer) Close() bool {
	w.stop()
	return Await(w.done, Patience)
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Patience is the longest that a start, a shutdown or a question waits for a file that is locked or slow.
const Patience = 2 * time.Second

// Await reports whether done was closed within limit.
func Await(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
