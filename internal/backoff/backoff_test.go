package backoff_test

import (
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

func TestDelaysDoubleUpToTheMaximum(t *testing.T) {
	series := backoff.Doubling{First: time.Second, Max: 30 * time.Second}
	for n, seconds := range map[int]int{0: 1, 1: 2, 4: 16, 5: 30, 40: 30, 1000: 30} {
		if got := series.Delay(n); got != time.Duration(seconds)*time.Second {
			t.Errorf("delay %d is %v, want %v", n, got, time.Duration(seconds)*time.Second)
		}
	}
}
