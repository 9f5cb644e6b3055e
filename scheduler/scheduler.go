package scheduler

import (
	"context"
	"time"
)

// CorrectionThreshold is the largest step back of the wall clock that schedules
// wait out. Waiting out any step would let one wrong clock silence them for years.
const CorrectionThreshold = 3 * time.Hour

// Options configure a [Scheduler]. The zero value uses the system's clocks.
type Options struct {
	Wall, Monotonic Clock
	// OnCorrection is told when the wall clock went back by more than [CorrectionThreshold].
	OnCorrection func(back time.Duration)
}

// A Scheduler fires timers. It is safe for concurrent use.
//
// Callbacks run on the scheduler's own two goroutines, one for schedules and
// one for delays. A callback that blocks holds up other timers, so hand long
// work to another goroutine.
type Scheduler struct {
	wall, monotonic *queue

	// Guarded by wall.mu.
	furthest int64 // the greatest reading that the wall clock has reached
	lead     int64 // the wall clock's lead over the monotonic one, as last seen
}

// New starts a scheduler.
func New(opts Options) (*Scheduler, error) {
	var err error
	if opts.Wall == nil {
		if opts.Wall, err = newWallClock(); err != nil {
			return nil, err
		}
	}
	if opts.Monotonic == nil {
		if opts.Monotonic, err = newMonotonicClock(); err != nil {
			opts.Wall.Start(func() {})
			opts.Wall.Close()
			return nil, err
		}
	}
	s := &Scheduler{wall: newQueue(opts.Wall), monotonic: newQueue(opts.Monotonic)}
	s.lead = opts.Wall.Now() - opts.Monotonic.Now()
	s.wall.observe = func(now int64) func() {
		back := s.stepBack(now)
		if back <= CorrectionThreshold {
			return nil
		}
		s.furthest = now
		s.wall.restart(now)
		if opts.OnCorrection == nil {
			return nil
		}
		return func() { opts.OnCorrection(back) }
	}
	opts.Wall.Start(s.wall.ring)
	opts.Monotonic.Start(s.monotonic.ring)
	return s, nil
}

// stepBack returns how far now is behind the furthest that the wall clock got.
// Nobody watched it just before a step, so that reading is inferred.
func (s *Scheduler) stepBack(now int64) time.Duration {
	elapsed := s.monotonic.clock.Now()
	s.furthest = max(s.furthest, now, elapsed+s.lead)
	s.lead = now - elapsed
	return time.Duration(s.furthest - now)
}

// Now reads the scheduler's wall clock.
func (s *Scheduler) Now() time.Time { return time.Unix(0, s.wall.clock.Now()) }

// Tick calls fn at every multiple of period since the Unix epoch. Like
// [time.NewTicker] it panics on a bad period: one below [MinPeriod].
func (s *Scheduler) Tick(period time.Duration, fn func(Fire)) *Timer {
	interval, err := Every(period, 0)
	if err != nil {
		panic("scheduler: " + err.Error())
	}
	return s.Schedule(interval, fn)
}

// Schedule calls fn at every slot of schedule from now on.
func (s *Scheduler) Schedule(schedule Schedule, fn func(Fire)) *Timer {
	t := &Timer{when: never, callback: fn, queue: s.wall}
	s.Reschedule(t, schedule)
	return t
}

// Resume is like [Scheduler.Schedule] for a schedule that got as far as last in
// an earlier life of the program. No slot up to last fires again, unless it
// recurs and the clock has been corrected since. With catchUp, the latest slot that has passed
// since last fires at once.
func (s *Scheduler) Resume(schedule Schedule, last time.Time, catchUp bool, fn func(Fire)) *Timer {
	t := &Timer{when: never, schedule: schedule, callback: fn, queue: s.wall}
	s.wall.mu.Lock()
	defer s.wall.mu.Unlock()
	from := s.Now()
	once, _ := schedule.(instant)
	if !last.IsZero() && (last.Sub(from) <= CorrectionThreshold || last.Equal(once.slot)) {
		if t.fired = last.UnixNano(); catchUp || last.After(from) {
			from = last
		}
	}
	s.wall.move(t, nanos(schedule.Next(from)))
	return t
}

// Next returns the slot that a timer with a schedule waits for, or the zero time.
func (s *Scheduler) Next(t *Timer) time.Time {
	s.wall.mu.Lock()
	defer s.wall.mu.Unlock()
	if t.queue != s.wall || t.when == never {
		return time.Time{}
	}
	return time.Unix(0, t.when)
}

// Reschedule gives a timer from [Scheduler.Schedule] or [Scheduler.Tick] a new
// schedule, without losing a slot that is due or repeating one that has fired.
func (s *Scheduler) Reschedule(t *Timer, schedule Schedule) {
	if t.queue != s.wall {
		panic("scheduler: Reschedule of a timer that has no schedule here")
	}
	s.wall.mu.Lock()
	defer s.wall.mu.Unlock()
	t.schedule = schedule
	if now := s.wall.clock.Now(); t.when > now {
		s.wall.move(t, nanos(schedule.Next(time.Unix(0, max(now, t.fired)))))
	}
}

// After calls fn once, when delay has passed on the monotonic clock.
func (s *Scheduler) After(delay time.Duration, fn func(Fire)) *Timer {
	fire := Fire{Slot: s.Now().Add(delay)}
	now := s.monotonic.clock.Now()
	return s.monotonic.once(now+min(int64(delay), never-1-now), func(Fire) { fn(fire) })
}

func (q *queue) once(when int64, fn func(Fire)) *Timer {
	t := &Timer{when: never, callback: fn, queue: q}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.move(t, when)
	return t
}

// Clear stops a timer, and reports whether it had a firing ahead of it. It does
// not wait for a callback that is under way. A nil timer has none ahead.
func (s *Scheduler) Clear(t *Timer) bool {
	if t == nil {
		return false
	}
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	pending := t.when != never
	t.queue.move(t, never)
	return pending
}

// Ping returns once both clocks have rung and run a callback, which proves that
// timers fire.
func (s *Scheduler) Ping(ctx context.Context) error {
	for _, q := range []*queue{s.wall, s.monotonic} {
		fired := make(chan struct{})
		t := q.once(0, func(Fire) { close(fired) })
		select {
		case <-fired:
		case <-ctx.Done():
			s.Clear(t)
			return ctx.Err()
		}
	}
	return nil
}

// Close stops all timers and waits for running callbacks, so a callback must not call it.
func (s *Scheduler) Close() {
	s.wall.close()
	s.monotonic.close()
}
