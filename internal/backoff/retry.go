package backoff

import (
	"context"
	"errors"
	"time"
)

// Retry says how often to try again after a failure.
type Retry struct {
	// Times counts the attempts after the first.
	Times int
	// Delay comes before the second attempt. It doubles, up to [MaxRetryDelay].
	Delay time.Duration
}

// MaxRetryDelay caps the doubling, though not a first delay that is longer.
const MaxRetryDelay = time.Hour

type minDelayError struct {
	error
	delay time.Duration
}

func (e minDelayError) Unwrap() error { return e.error }

// WithMinDelay makes [Retry.Do] wait at least delay after err, or give up if that is
// beyond the longest delay of its own.
func WithMinDelay(err error, delay time.Duration) error { return minDelayError{err, delay} }

// Do calls try, with the attempt's number from 1, until it succeeds, the
// attempts are used up or ctx ends, and returns its last error. Before each
// wait it asks again, which may refuse.
func (r Retry) Do(ctx context.Context, try func(attempt int) error, again func(err error, wait time.Duration) bool) error {
	delays := Doubling{First: r.Delay, Max: max(r.Delay, MaxRetryDelay)}
	for n := 0; ; n++ {
		err := try(n + 1)
		if err == nil || n >= r.Times || ctx.Err() != nil {
			return err
		}
		requested, _ := errors.AsType[minDelayError](err)
		if delay := max(delays.Delay(n), requested.delay); delay > delays.Max || !again(err, delay) || !Sleep(ctx, delay) {
			return err
		}
	}
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
