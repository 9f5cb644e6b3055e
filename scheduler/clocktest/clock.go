// Package clocktest provides clocks that a test moves by hand. Unlike those of
// testing/synctest, the wall clock can step while the monotonic one stands still.
package clocktest

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Time is a wall clock and a monotonic clock that advance together.
type Time struct {
	Wall, Monotonic *Clock
}

// New returns clocks that stand at start.
func New(start time.Time) *Time {
	return &Time{Wall: newClock(start.UnixNano()), Monotonic: newClock(1)}
}

// Advance lets d pass, and rings each alarm on the way at its exact time.
func (t *Time) Advance(d time.Duration) {
	for left := int64(d); ; {
		step := max(min(left, t.Wall.untilAlarm(), t.Monotonic.untilAlarm()), 0)
		t.Wall.now.Add(step)
		t.Monotonic.now.Add(step)
		left -= step
		switch {
		case t.Wall.untilAlarm() <= 0:
			t.Wall.Ring()
		case t.Monotonic.untilAlarm() <= 0:
			t.Monotonic.Ring()
		default:
			return
		}
	}
}

// Step sets the wall clock forward or back by d, as an administrator would.
func (t *Time) Step(d time.Duration) {
	t.Wall.now.Add(int64(d))
	t.Wall.Ring()
}

// A Clock implements scheduler.Clock. It rings on the goroutine that moves it.
type Clock struct {
	now, alarm atomic.Int64

	mu   sync.Mutex
	ring func()
}

func newClock(now int64) *Clock {
	c := &Clock{}
	c.now.Store(now)
	c.alarm.Store(math.MaxInt64)
	return c
}

// Now returns the clock's reading.
func (c *Clock) Now() int64 { return c.now.Load() }

// Arm sets the alarm.
func (c *Clock) Arm(at int64) { c.alarm.Store(at) }

// Armed reports whether an alarm is set.
func (c *Clock) Armed() bool { return c.alarm.Load() != math.MaxInt64 }

// Start names the function that an alarm calls.
func (c *Clock) Start(ring func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ring = ring
}

// Close ends the ringing.
func (c *Clock) Close() { c.Start(nil) }

// Ring wakes the scheduler, whether or not the alarm is due.
func (c *Clock) Ring() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarm.Store(math.MaxInt64)
	if c.ring != nil {
		c.ring()
	}
}

func (c *Clock) untilAlarm() int64 { return c.alarm.Load() - c.now.Load() }
