//go:build !linux

package scheduler

import "time"

// A runtimeClock sleeps on a Go timer.
type runtimeClock struct {
	now        func() int64
	timer      *time.Timer
	stop, done chan struct{}
}

// maxSleep bounds how long a step of the wall clock goes unnoticed.
const maxSleep = time.Second

func newWallClock() (Clock, error) {
	return newRuntimeClock(func() int64 { return time.Now().UnixNano() }), nil
}

func newMonotonicClock() (Clock, error) {
	start := time.Now()
	return newRuntimeClock(func() int64 { return int64(time.Since(start)) }), nil
}

func newRuntimeClock(now func() int64) *runtimeClock {
	return &runtimeClock{now: now, timer: time.NewTimer(never), stop: make(chan struct{}), done: make(chan struct{})}
}

func (c *runtimeClock) Now() int64 { return c.now() }

func (c *runtimeClock) Start(ring func()) {
	go func() {
		defer close(c.done)
		for {
			select {
			case <-c.timer.C:
				ring()
			case <-c.stop:
				return
			}
		}
	}()
}

func (c *runtimeClock) Arm(at int64) {
	if at == never {
		c.timer.Stop()
		return
	}
	c.timer.Reset(min(time.Duration(at-c.now()), maxSleep))
}

func (c *runtimeClock) Close() {
	close(c.stop)
	<-c.done
}
