package batch

import (
	"errors"
	"testing"
	"time"
)

func TestDecide(t *testing.T) {
	same, other := map[string]string{"cell": "a"}, map[string]string{"cell": "b"}
	failed := []TableState{{FailedRows: 1}}
	const refused = Course(-1)
	for _, c := range []struct {
		last *Pass
		want [4]Course // for Once, Again, Due and Fresh
	}{
		{nil, [4]Course{NewPass, NewPass, NewPass, NewPass}},
		{&Pass{Definition: same}, [4]Course{Resume, Resume, Resume, NewPass}},
		{&Pass{Definition: other}, [4]Course{refused, refused, refused, NewPass}},
		{&Pass{Definition: same, Ended: true}, [4]Course{Nothing, NewPass, NewPass, NewPass}},
		{&Pass{Definition: other, Ended: true}, [4]Course{Nothing, NewPass, NewPass, NewPass}},
		{&Pass{Definition: same, Ended: true, Tables: failed}, [4]Course{RetryFailed, RetryFailed, NewPass, NewPass}},
		{&Pass{Definition: other, Ended: true, Tables: failed}, [4]Course{refused, refused, NewPass, NewPass}},
	} {
		for occasion, want := range c.want {
			got, _, err := decide(c.last, same, Occasion(occasion))
			if errors.Is(err, ErrChanged) {
				got = refused
			}
			if got != want {
				t.Errorf("%+v on occasion %d: got %d", c.last, occasion, got)
			}
		}
	}
}

func TestSizerSettles(t *testing.T) {
	for _, c := range []struct {
		fixed, perRow      time.Duration
		width, least, most int
	}{
		{0, time.Millisecond, 0, 95, 100},
		{0, time.Second, 0, 1, 1},
		{2 * time.Second, time.Millisecond, 0, 2000, 4000},
		{0, time.Microsecond, 100_000, 10, 20},
	} {
		s := sizer{rows: 1, target: 100 * time.Millisecond}
		for range 40 {
			next := s.after(sample{s.rows, s.rows * c.width, c.fixed + c.perRow*time.Duration(s.rows)})
			if next.rows > 2*s.rows {
				t.Errorf("%+v: grew from %d to %d", c, s.rows, next.rows)
			}
			s = next
		}
		if s.rows < c.least || s.rows > c.most {
			t.Errorf("%+v: settled at %d", c, s.rows)
		}
	}
}

func TestDebtFollowsTheRate(t *testing.T) {
	start := time.Unix(1, 0)
	for rate, want := range map[float64]float64{0: 0, 30: 70, 1000: -20} {
		if got := (debt{100, start}).paidUntil(start.Add(time.Second), rate).rows; got != want {
			t.Errorf("at %v a second, %v rows are owed", rate, got)
		}
	}
}
