package scheduler

import (
	"fmt"
	"sort"
	"time"
)

// A Schedule is a series of instants, called slots.
type Schedule interface {
	// Next returns the first slot strictly after t, or the zero time if none is left.
	Next(t time.Time) time.Time
}

// MinPeriod is the shortest period of an [Interval].
const MinPeriod = time.Millisecond

// An Interval has a slot at every multiple of its period since the Unix epoch,
// plus an offset. It cannot drift, and every process agrees on its slots.
type Interval struct {
	period, offset time.Duration
}

// Every returns the interval with that period, shifted by offset.
func Every(period, offset time.Duration) (Interval, error) {
	if period < MinPeriod {
		return Interval{}, fmt.Errorf("a period of %v is too short: use %v or more", period, MinPeriod)
	}
	if offset < 0 || offset >= period {
		return Interval{}, fmt.Errorf("an offset of %v does not fit: keep it from 0s to below the period, %v", offset, period)
	}
	return Interval{period, offset}, nil
}

// Next implements [Schedule].
func (i Interval) Next(t time.Time) time.Time {
	sinceSlot := (time.Duration(t.UnixNano()) - i.offset) % i.period
	if sinceSlot < 0 {
		sinceSlot += i.period
	}
	return t.Round(0).Add(i.period - sinceSlot)
}

// At returns the schedule whose only slot is t.
func At(t time.Time) Schedule { return instant{t.Round(0)} }

type instant struct{ slot time.Time }

func (i instant) Next(t time.Time) time.Time {
	if i.slot.After(t) {
		return i.slot
	}
	return time.Time{}
}

// maxCountedSlots bounds the walk over a gap, which spans decades when a host
// boots in 1970.
const maxCountedSlots = 10_000

// latest returns the last slot up to now, and how many slots come before it,
// starting with first.
func latest(s Schedule, first, now time.Time) (slot time.Time, missed int) {
	if i, ok := s.(Interval); ok {
		slot = i.Next(now).Add(-i.period)
		return slot, int((slot.Sub(first) + i.period - 1) / i.period)
	}
	isLast := func(t time.Time) bool {
		next := s.Next(t)
		return next.IsZero() || next.After(now)
	}
	for slot = first; missed < maxCountedSlots; missed++ {
		if isLast(slot) {
			return slot, missed
		}
		slot = s.Next(slot)
	}
	second := func(n int) time.Time { return slot.Add(time.Duration(n) * time.Second) }
	n := sort.Search(int(now.Sub(slot)/time.Second)+1, func(n int) bool { return isLast(second(n)) })
	if n == 0 {
		return slot, missed
	}
	return s.Next(second(n - 1)), missed
}
