package batch

import (
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
)

// A load is the latest that is known of the servers.
type load struct {
	threads, lags []reading
}

// A reading is one measure of one pool: running threads, or lag in seconds.
type reading struct {
	pool  string
	value float64
	err   error
}

// holdFor says why no chunk may start now, or returns "". It reads no clock.
func holdFor(pause string, limits Limits, l load, owed float64) string {
	if pause != "" {
		return "paused: " + pause
	}
	for _, r := range l.lags {
		if lag := time.Duration(r.value * float64(time.Second)); r.err != nil {
			return fmt.Sprintf("the lag of replica %s cannot be read: %v", r.pool, r.err)
		} else if lag > limits.MaxLag {
			return fmt.Sprintf("replica %s lags by %s, more than max_lag of %s", r.pool, duration.Rough(lag), duration.Format(limits.MaxLag))
		}
	}
	for _, r := range l.threads {
		switch {
		case limits.MaxThreadsRunning <= 0:
		case r.err != nil:
			return fmt.Sprintf("the running threads of pool %s cannot be read: %v", r.pool, r.err)
		case r.value > float64(limits.MaxThreadsRunning):
			return fmt.Sprintf("pool %s has %v threads running, more than max_threads_running of %d", r.pool, r.value, limits.MaxThreadsRunning)
		}
	}
	if owed > 0 {
		return fmt.Sprintf("max_rate is %v rows a second", limits.MaxRate)
	}
	return ""
}

// A debt is the rows that were started ahead of the rate. Unlike a bucket of tokens,
// it takes a chunk of any size, and a new rate applies to a wait that has begun.
type debt struct {
	rows float64
	at   time.Time
}

// paidUntil returns the debt at a later time. A little credit makes up for waking late.
func (d debt) paidUntil(now time.Time, rate float64) debt {
	const maxCredit = 20 * time.Millisecond
	if rate <= 0 || d.at.IsZero() {
		return debt{at: now}
	}
	return debt{max(-rate*maxCredit.Seconds(), d.rows-rate*now.Sub(d.at).Seconds()), now}
}
