package backoff

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetry(t *testing.T) {
	failure := errors.New("no")
	for name, c := range map[string]struct {
		succeedAt, refuseAt int
		limit               time.Duration
		want                []time.Duration
	}{
		"delays double":          {limit: time.Hour, want: []time.Duration{0, time.Second, 3 * time.Second, 7 * time.Second}},
		"success ends it":        {succeedAt: 2, limit: time.Hour, want: []time.Duration{0, time.Second}},
		"a refusal ends it":      {refuseAt: 1, limit: time.Hour, want: []time.Duration{0}},
		"the context ends waits": {limit: 2 * time.Second, want: []time.Duration{0, time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), c.limit)
				defer cancel()
				var tries []time.Duration
				start := time.Now()
				err := Retry{Times: 3, Delay: time.Second}.Do(ctx, func(attempt int) error {
					if tries = append(tries, time.Since(start)); attempt == c.succeedAt {
						return nil
					}
					return failure
				}, func(error, time.Duration) bool { return len(tries) != c.refuseAt })
				if !slices.Equal(tries, c.want) || (err == nil) != (c.succeedAt > 0) {
					t.Errorf("tried at %v and got %v, want %v", tries, err, c.want)
				}
			})
		})
	}
}

func TestRetryWaitsForMinDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits []time.Duration
		start := time.Now()
		_ = Retry{Times: 3, Delay: time.Second}.Do(t.Context(), func(int) error {
			return WithMinDelay(errors.New("busy"), 3*time.Second)
		}, func(_ error, wait time.Duration) bool {
			waits = append(waits, wait)
			return true
		})
		if !slices.Equal(waits, []time.Duration{3 * time.Second, 3 * time.Second, 4 * time.Second}) || time.Since(start) != 10*time.Second {
			t.Errorf("waited %v, and %s in all", waits, time.Since(start))
		}
	})
}
