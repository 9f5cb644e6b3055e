package duration_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/duration"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{"250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "0s": 0, "1.1d": 1584 * time.Minute, "36500d": 876000 * time.Hour} {
		if got, err := duration.Parse(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "5", "0", "-1s", "-1d", "1d-1h", "d", "1e3d", "1h1d", "5 seconds", "36500d1ns", "200000d", "100000d2000000h"} {
		if got, err := duration.Parse(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestParseUndoesFormat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{1, time.Millisecond, time.Second, time.Minute, time.Hour}).Draw(t, "unit")
		want := time.Duration(rapid.IntRange(0, 100_000).Draw(t, "count")) * unit
		if got, err := duration.Parse(duration.Format(want)); got != want || err != nil {
			t.Errorf("%s: got %v, %v", duration.Format(want), got, err)
		}
	})
}

func TestRough(t *testing.T) {
	for d, want := range map[time.Duration]string{-5: "0s", 1234567: "1.2ms", 1234567890: "1.2s", 3723 * time.Second: "1h2m", 49*time.Hour + time.Minute: "2d1h"} {
		if got := duration.Rough(d); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"250ms", "1h30m", "1d12h", "0.5d", "1.1d", "1d0.5s", "1h0m0.5s", "106750d23h", "2562047h47m16.854775807s", "1d+1h", ".d", "0", "1µs"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := duration.Parse(text)
		if err != nil {
			return
		}
		if again, err := duration.Parse(duration.Format(got)); got < 0 || again != got || err != nil {
			t.Errorf("%q is %v, and written as %s it is %v, %v", text, got, duration.Format(got), again, err)
		}
		// A day is 24 of the standard library's hours.
		days, rest, hasDays := strings.Cut(text, "d")
		if hasDays {
			text = strings.Repeat(days+"h", 24) + rest
		}
		if want, err := time.ParseDuration(text); err != nil || want != got {
			t.Errorf("got %v, but %q is %v, %v", got, text, want, err)
		}
	})
}
