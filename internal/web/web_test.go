package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/jobs"
)

func TestSessionEnds(t *testing.T) {
	l, end := newLock("token", "state"), time.Unix(2e9, 0)
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.AddCookie(l.cookie(r, l.session(end), time.Hour))
	if before, at := l.admit(r, end.Add(-time.Second)) == nil, l.admit(r, end) == nil; !before || at {
		t.Errorf("admitted before its end: %t, and at its end: %t", before, at)
	}
}

func TestGuessesAreThrottledButNoSessionIs(t *testing.T) {
	l, now := newLock("token", "state"), time.Unix(2e9, 0)
	expect := func(token string, want error) {
		t.Helper()
		if got := l.try(token, now); !errors.Is(got, want) {
			t.Fatalf("%q: got %v, want %v", token, got, want)
		}
	}
	for range maxGuesses {
		expect("token", nil)
		expect("guess", errNoEntry)
	}
	expect("guess", errThrottled)
	expect("token", errThrottled)

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Authorization", "Bearer guess")
	r.AddCookie(l.cookie(r, l.session(now.Add(time.Hour)), time.Hour))
	if err := l.admit(r, now); err != nil {
		t.Errorf("a session was refused: %v", err)
	}

	now = now.Add(guessWindow)
	expect("token", nil)
	expect("guess", errNoEntry)
}

func TestBacklogGoesOnAfterTheLastLineSeen(t *testing.T) {
	var b backlog
	b.fill(strings.NewReader(`2030-01-01 02:59:58.000 INFO  stdout           a: seen
2030-01-01 02:59:59.000 INFO  stdout           a:   indented
2030-01-01 02:00:00.000 ERROR job.finished     a: the clock went back
`), "2030-01-01 02:59:58.000")
	want := []line{
		{"2030-01-01 02:59:59.000", "02:59:59", "info", "stdout", "  indented"},
		{"2030-01-01 02:00:00.000", "02:00:00", "error", "job.finished", "the clock went back"},
	}
	if got := b.take("a"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBacklogIsBounded(t *testing.T) {
	var b backlog
	b.fill(strings.NewReader(strings.Repeat("date time INFO stdout "+strings.Repeat("é", 3*maxLineBytes)+"\n", maxLines+7)), "")
	lines := b.take("a")
	if len(lines) != 1+maxLines || !strings.Contains(lines[0].Text, "7 lines are left out") {
		t.Fatalf("got %d lines, from %q", len(lines), lines[0].Text)
	}
	if text := lines[1].Text; len(text) > maxLineBytes || !strings.HasSuffix(text, "é…") {
		t.Errorf("a long line became %q", text)
	}
}

func TestPlotScalesToARoundDuration(t *testing.T) {
	for ms, want := range map[float64]string{0: "1ms", 7: "7ms", 86: "90ms", 1100: "1.2s", 61_000: "1m10s", 40 * 3600e3: "1d16h"} {
		p := newPlot([]history.Run{{Status: jobs.OK, DurationMS: ms}})
		if b := p.Bars[0]; p.Top != want || b.Y < 0 || b.Y+b.Height != 100 || b.X+b.Width > 100 {
			t.Errorf("for %v ms the top is %s, want %s; the bar is %+v", ms, p.Top, want, b)
		}
	}
}

func TestFrequentJobsLeaveRoomOnTheTimeline(t *testing.T) {
	for _, c := range []struct{ frequent, rare, wantRare int }{{3, 2, 2}, {30, 0, 0}, {30, 2, 2}, {30, 30, 8}, {1, 30, 11}} {
		var all []control.Firings
		now := time.Now()
		for i := range c.frequent + c.rare {
			all = append(all, control.Firings{Job: fmt.Sprint(i), Slots: []time.Time{now}, More: i < c.frequent})
		}
		lanes := chooseLanes(all, now, time.Hour)
		shown, rare := len(lanes), len(keep(lanes, func(l lane) bool { return !l.Dense }))
		if shown != min(len(all), maxLanes) || rare != c.wantRare {
			t.Errorf("%+v: %d lanes, of which %d are rare", c, shown, rare)
		}
	}
}
