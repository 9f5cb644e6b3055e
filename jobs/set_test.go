package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/scheduler"
	"github.com/scheduld/scheduld/scheduler/clocktest"
)

// A rig is a set on fake time that notes what it reports, as "SECOND what slot".
type rig struct {
	*Set
	t     testing.TB
	time  *clocktest.Time
	start time.Time

	mu      sync.Mutex
	notes   []string
	reasons []string
	started []Run
}

func withRig(t *testing.T, opts Options, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, start: time.Now(), time: clocktest.New(time.Now())}
		opts.Scheduler = testkit.Must(scheduler.New(scheduler.Options{Wall: r.time.Wall, Monotonic: r.time.Monotonic}))
		defer opts.Scheduler.Close()
		opts.Observer = r
		r.Set = NewSet(opts)
		defer r.Shutdown()
		test(r)
	})
}

func (r *rig) note(what string, run Run, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, fmt.Sprintf("%g %s %g", time.Since(r.start).Seconds(), what, run.Slot.Sub(r.start).Seconds()))
	if reason != "" {
		r.reasons = append(r.reasons, reason)
	}
	if what == "start" {
		r.started = append(r.started, run)
	}
}

func (r *rig) Started(run Run, _ time.Duration)           { r.note("start", run, "") }
func (r *rig) Retrying(run Run, _ error, _ time.Duration) { r.note("retry", run, "") }
func (r *rig) Finished(run Run, o Outcome)                { r.note(string(o.Status), run, "") }
func (r *rig) Skipped(run Run, reason string)             { r.note("skip", run, reason) }

// pass moves the bubble's clock and the scheduler's together.
func (r *rig) pass(seconds float64) {
	const step = 100 * time.Millisecond
	for range int(seconds*10 + 0.5) {
		time.Sleep(step)
		synctest.Wait()
		r.time.Advance(step)
		synctest.Wait()
	}
}

func (r *rig) expect(want string) {
	r.t.Helper()
	synctest.Wait()
	if got := strings.Join(r.notes, ", "); got != want {
		r.t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func every(period time.Duration, action Action, policy Policy) *Definition {
	return &Definition{Name: "job", Schedule: testkit.Must(scheduler.Every(period, 0)), Action: action, Policy: policy}
}

func takes(d time.Duration, err error) Action {
	return ActionFunc(func(ctx context.Context, _ Run) (Result, error) {
		select {
		case <-time.After(d):
			return Result{}, err
		case <-ctx.Done():
			return Result{}, ctx.Err()
		}
	})
}

var errBroken = errors.New("broken")

func TestPolicies(t *testing.T) {
	const slow = 2500 * time.Millisecond
	for name, c := range map[string]struct {
		period time.Duration
		action Action
		policy Policy
		want   string
	}{
		"skip":    {time.Second, takes(slow, nil), Policy{}, "1 start 1, 2 skip 2, 3 skip 3, 3.5 ok 1, 4 start 4"},
		"queue":   {time.Second, takes(slow, nil), Policy{Overlap: OverlapQueue}, "1 start 1, 3 skip 3, 3.5 ok 1, 3.5 start 2"},
		"allow":   {time.Second, takes(slow, nil), Policy{Overlap: OverlapAllow}, "1 start 1, 2 start 2, 3 start 3, 3.5 ok 1, 4 start 4"},
		"replace": {2 * time.Second, takes(slow, nil), Policy{Overlap: OverlapReplace}, "2 start 2, 4 cancelled 2, 4 start 4"},
		"a timeout frees the job": {
			time.Second, takes(time.Hour, nil), Policy{Timeout: slow}, "1 start 1, 2 skip 2, 3 skip 3, 3.5 timeout 1, 4 start 4",
		},
		"retries double": {
			3 * time.Second, takes(0, errBroken), Policy{Retries: 2, RetryDelay: 200 * time.Millisecond}, "3 start 3, 3 retry 3, 3.2 retry 3, 3.6 failed 3",
		},
		"each attempt has the timeout": {
			3 * time.Second, takes(time.Hour, nil), Policy{Retries: 1, Timeout: 300 * time.Millisecond}, "3 start 3, 3.3 retry 3, 3.6 timeout 3",
		},
		"a final error is not retried": {3 * time.Second, takes(0, Final(errBroken)), Policy{Retries: 2}, "3 start 3, 3 failed 3"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Options{}, func(r *rig) {
				r.Apply([]*Definition{every(c.period, c.action, c.policy)})
				r.pass(4.2)
				r.expect(c.want)
			})
		})
	}
}

func TestSkipNamesTheRunThatBlocksAndItsAge(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.Apply([]*Definition{every(time.Second, takes(time.Hour, nil), Policy{})})
		r.pass(3)
		job, _ := r.Snapshot("job")
		if want := "run " + job.Active[0].ID + " is still going after 2s"; r.reasons[1] != want {
			t.Errorf("got %q, want %q", r.reasons[1], want)
		}
	})
}

func TestParallelRunsAreBounded(t *testing.T) {
	if admission, reason := OverlapAllow.decide(load{running: MaxParallelRuns}); admission != admitNever || !strings.Contains(reason, "limit") {
		t.Errorf("got %v: %s", admission, reason)
	}
}

func TestRunUnderWayOutlivesItsDefinitionAndStillCounts(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.Apply([]*Definition{every(time.Second, takes(2500*time.Millisecond, errBroken), Policy{})})
		r.pass(1.5)
		r.Apply(nil)
		r.pass(1)
		r.Apply([]*Definition{every(time.Second, takes(0, nil), Policy{})})
		r.pass(1.6)
		r.expect("1 start 1, 3 skip 3, 3.5 failed 1, 4 start 4, 4 ok 4")
	})
}

func TestReloadsLoseAndDoubleNoSlot(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		gaps := rapid.SliceOfN(rapid.IntRange(0, 15), 1, 20).Draw(rt, "tenths between reloads")
		withRig(t, Options{}, func(r *rig) {
			for _, gap := range gaps {
				r.Apply([]*Definition{every(time.Second, takes(0, nil), Policy{})})
				r.pass(float64(gap) / 10)
			}
			var want []string
			for second := 1; second <= int(time.Since(r.start).Seconds()); second++ {
				want = append(want, fmt.Sprintf("%[1]d start %[1]d, %[1]d ok %[1]d", second))
			}
			r.expect(strings.Join(want, ", "))
		})
	})
}

func TestAfterFiresOnceOverReloads(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		for range 4 {
			r.Apply([]*Definition{{Name: "job", After: new(1500 * time.Millisecond), Action: takes(0, nil)}})
			r.pass(1)
		}
		r.expect("1.5 start 1.5, 1.5 ok 1.5")
	})
}

func TestClockJumpRunsOnceAndCountsTheRest(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.Apply([]*Definition{every(5*time.Second, takes(0, nil), Policy{})})
		r.time.Step(time.Hour)
		r.expect("0 start 3600, 0 ok 3600")
		if job, _ := r.Snapshot("job"); job.Missed != 719 || r.started[0].Missed != 719 {
			t.Errorf("%d slots count as missed, want 719", job.Missed)
		}
	})
}

func TestJitterDelaysButKeepsEverySlot(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.Apply([]*Definition{every(time.Second, takes(0, nil), Policy{Jitter: 800 * time.Millisecond})})
		r.pass(30.9)
		onTime := func(note string) bool { return !strings.Contains(note, ".") }
		if len(r.started) != 30 || !r.started[29].Slot.Equal(r.start.Add(30*time.Second)) || slices.ContainsFunc(r.notes, onTime) {
			t.Errorf("got %v", r.notes)
		}
	})
}

func TestPauseSkipsSlotsButNotRequests(t *testing.T) {
	withRig(t, Options{Recall: func(*Definition) Past { return Past{Pause: "by ops"} }}, func(r *rig) {
		r.Apply([]*Definition{every(time.Second, takes(0, nil), Policy{})})
		r.pass(1.5)
		testkit.Must(r.Run("job", Request{})).Wait()
		if err := r.Pause("job", ""); err != nil {
			t.Fatal(err)
		}
		r.pass(0.5)
		if r.expect("1 skip 1, 1.5 start 1.5, 1.5 ok 1.5, 2 start 2, 2 ok 2"); r.reasons[0] != "paused by ops" {
			t.Errorf("the reason is %q", r.reasons[0])
		}
	})
}

func TestPast(t *testing.T) {
	for name, c := range map[string]struct {
		last    time.Duration
		catchUp bool
		want    string
	}{
		"no catching up by default":     {-time.Minute, false, "2 start 2, 2 ok 2, 4 start 4, 4 ok 4"},
		"only the latest is caught up":  {-time.Minute, true, "0 start 0, 0 ok 0, 2 start 2, 2 ok 2, 4 start 4, 4 ok 4"},
		"nothing was missed":            {0, true, "2 start 2, 2 ok 2, 4 start 4, 4 ok 4"},
		"a clock set back repeats none": {2 * time.Second, false, "4 start 4, 4 ok 4"},
		"a corrected clock is followed": {4 * time.Hour, true, "2 start 2, 2 ok 2, 4 start 4, 4 ok 4"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Options{Recall: func(*Definition) Past { return Past{LastSlot: time.Now().Add(c.last)} }}, func(r *rig) {
				r.Apply([]*Definition{every(2*time.Second, takes(0, nil), Policy{CatchUp: c.catchUp})})
				r.time.Advance(0)
				synctest.Wait()
				r.pass(4)
				r.expect(c.want)
			})
		})
	}
}

func TestFiredAtNeverRepeatsHoweverFarTheClockWentBack(t *testing.T) {
	at := time.Date(2000, 6, 1, 0, 0, 0, 0, time.UTC)
	withRig(t, Options{Recall: func(*Definition) Past { return Past{LastSlot: at} }}, func(r *rig) {
		r.Apply([]*Definition{{Name: "job", Schedule: scheduler.At(at), Action: takes(0, nil)}})
		r.time.Step(365 * 24 * time.Hour)
		r.expect("")
	})
}

func windsDown(_ context.Context, run Run) (Result, error) {
	<-run.WindDown
	time.Sleep(time.Second)
	return Result{}, ErrInterrupted
}

func TestShutdown(t *testing.T) {
	for name, c := range map[string]struct {
		action Action
		want   string
	}{
		"a run may finish":          {takes(2*time.Second, nil), "0 start 0, 2 ok 0"},
		"but not for ever":          {takes(time.Hour, nil), "0 start 0, 5 interrupted 0"},
		"a batch winds down":        {ActionFunc(windsDown), "0 start 0, 1 interrupted 0"},
		"a retry is not waited for": {takes(0, errBroken), "0 start 0, 0 retry 0, 0 interrupted 0"},
		"nor begun":                 {takes(time.Second, errBroken), "0 start 0, 1 failed 0"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Options{}, func(r *rig) {
				r.Apply([]*Definition{{Name: "job", Action: c.action, StopTimeout: 5 * time.Second, Retries: 1, RetryDelay: time.Minute}})
				testkit.Must(r.Run("job", Request{}))
				synctest.Wait()
				r.Shutdown()
				r.expect(c.want)
				if _, err := r.Run("job", Request{}); !errors.Is(err, ErrUnknownJob) {
					t.Errorf("a run after the shutdown got %v", err)
				}
			})
		})
	}
}

type gateFunc func(context.Context) (context.Context, func(Outcome), error)

func (f gateFunc) Admit(ctx context.Context, _ Run) (context.Context, func(Outcome), error) {
	return f(ctx)
}

func TestGateRefusesAndItsLeaseStopsARun(t *testing.T) {
	var admitted, released int
	gate := gateFunc(func(ctx context.Context) (context.Context, func(Outcome), error) {
		if admitted++; admitted == 1 {
			return nil, nil, errors.New("another host has it")
		}
		lease, cancel := context.WithTimeoutCause(ctx, 500*time.Millisecond, fmt.Errorf("%w: the lease is lost", ErrInterrupted))
		return lease, func(Outcome) { cancel(); released++ }, nil
	})
	withRig(t, Options{Gate: gate}, func(r *rig) {
		r.Apply([]*Definition{every(time.Second, takes(time.Hour, nil), Policy{Retries: 3})})
		r.pass(2.9)
		if r.expect("1 skip 1, 2 start 2, 2.5 interrupted 2"); released != 1 {
			t.Errorf("%d leases were released, want 1", released)
		}
	})
}

func TestRunIDsAreUnique(t *testing.T) {
	seen := map[string]bool{}
	for range 10_000 {
		seen[NewRunID()] = true
	}
	if len(seen) != 10_000 {
		t.Errorf("only %d of 10,000 differ", len(seen))
	}
}
