package scheduler

import "time"

// A Fire is one firing of a timer.
type Fire struct {
	// Slot is when the timer was due, not when it woke.
	Slot time.Time
	// Missed counts earlier slots that passed without firing. For a schedule
	// other than an [Interval], counting stops at 10,000.
	Missed int
}

// A Timer is the handle of a callback that is waiting for its time.
type Timer struct {
	when     int64 // on the queue's clock; never once the timer is over
	fired    int64 // the last slot
	schedule Schedule
	callback func(Fire)
	queue    *queue
}

// advance consumes the slots up to now, and returns the one to fire.
func (t *Timer) advance(now int64) Fire {
	if t.schedule == nil {
		t.when = never
		return Fire{}
	}
	fire := Fire{Slot: time.Unix(0, t.when)}
	next := nanos(t.schedule.Next(fire.Slot))
	if next <= now {
		fire.Slot, fire.Missed = latest(t.schedule, fire.Slot, time.Unix(0, now))
		next = nanos(t.schedule.Next(time.Unix(0, now)))
	}
	t.fired, t.when = fire.Slot.UnixNano(), next
	return fire
}

// nanos turns a slot into a wall clock reading. Those end in the year 2262.
func nanos(slot time.Time) int64 {
	if slot.IsZero() || slot.Unix() >= never/int64(time.Second) {
		return never
	}
	return slot.UnixNano()
}
