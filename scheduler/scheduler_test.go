package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/scheduler"
	"github.com/scheduld/scheduld/scheduler/clocktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a scheduler on fake time that notes what fires.
type rig struct {
	*scheduler.Scheduler
	*clocktest.Time
	t           rapid.TB
	fired       []string
	corrections []time.Duration
}

func newRig(t rapid.TB, start string) *rig {
	r := &rig{Time: clocktest.New(parseTime(start)), t: t}
	r.Scheduler = testkit.Must(scheduler.New(scheduler.Options{
		Wall: r.Wall, Monotonic: r.Monotonic,
		OnCorrection: func(back time.Duration) { r.corrections = append(r.corrections, back) },
	}))
	return r
}

func (r *rig) note(f scheduler.Fire) {
	text := f.Slot.UTC().Format(time.TimeOnly)
	if f.Missed > 0 {
		text += fmt.Sprintf(" missed %d", f.Missed)
	}
	r.fired = append(r.fired, text)
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.fired, want) {
		r.t.Fatalf("fired %q, want %q", r.fired, want)
	}
	r.fired = nil
}

func TestIntervalsAreAlignedToTheEpoch(t *testing.T) {
	r := newRig(t, "2026-01-01T10:00:03.7Z")
	r.Tick(5*time.Second, r.note)
	r.Schedule(testkit.Must(scheduler.Every(10*time.Second, 2*time.Second)), r.note)
	r.Advance(12 * time.Second)
	r.expect("10:00:05", "10:00:10", "10:00:12", "10:00:15")
}

func TestEveryRefusesWhatItCannotKeep(t *testing.T) {
	for _, c := range [][2]time.Duration{{0, 0}, {time.Microsecond, 0}, {time.Second, time.Second}, {time.Second, -1}} {
		if _, err := scheduler.Every(c[0], c[1]); err == nil {
			t.Errorf("Every(%v, %v) was accepted", c[0], c[1])
		}
	}
}

func TestAnEarlyWakeFiresNothing(t *testing.T) {
	r := newRig(t, "2026-01-01T02:59:57Z")
	r.Schedule(cronIn("UTC", "0 3 * * *"), r.note)
	r.Wall.Ring()
	r.expect()
	r.Advance(time.Hour)
	r.expect("03:00:00")
}

func TestAStepBackRepeatsNoSlot(t *testing.T) {
	for _, back := range []time.Duration{500 * time.Millisecond, scheduler.CorrectionThreshold} {
		r := newRig(t, "2026-01-01T02:59:59Z")
		daily := cronIn("UTC", "0 3 * * *")
		timer := r.Schedule(daily, r.note)
		r.Advance(time.Second)
		r.Step(-back)
		r.Reschedule(timer, daily)
		r.Advance(4 * time.Hour)
		r.expect("03:00:00")
	}
}

func TestAStepForwardFiresOnceAndCountsTheRest(t *testing.T) {
	for _, schedule := range []scheduler.Schedule{testkit.Must(scheduler.Every(5*time.Second, 0)), cronIn("UTC", "*/5 * * * * *")} {
		r := newRig(t, "2026-01-01T10:00:01Z")
		r.Schedule(schedule, r.note)
		r.Step(time.Hour)
		r.expect("11:00:00 missed 719")
		r.Advance(10 * time.Second)
		r.expect("11:00:05", "11:00:10")
	}
}

func TestAStepOfDecadesFiresTheLatestSlot(t *testing.T) {
	r := newRig(t, "1970-01-01T00:00:01Z")
	r.Schedule(cronIn("UTC", "*/7 * * * * *"), r.note)
	r.Step(parseTime("2026-01-01T10:00:20.5Z").Sub(r.Now()))
	r.expect("10:00:14 missed 10000")
}

func TestSlotsFollowAStepAndDelaysDoNot(t *testing.T) {
	r := newRig(t, "2026-01-01T09:00:00Z")
	r.Schedule(cronIn("UTC", "30 10 * * *"), r.note)
	r.After(time.Minute, r.note)
	r.Step(89*time.Minute + 50*time.Second)
	r.expect()
	r.Advance(10 * time.Second)
	r.expect("10:30:00")
	r.Advance(50 * time.Second)
	r.expect("09:01:00")
}

func TestALongStepBackIsACorrection(t *testing.T) {
	r := newRig(t, "2036-01-01T00:00:00Z")
	r.Schedule(cronIn("UTC", "0 12 * * *"), r.note)
	r.Advance(5 * time.Hour)
	r.Step(-2 * time.Hour)
	r.Step(-2 * time.Hour)
	r.Step(-3650 * 24 * time.Hour)
	r.Advance(12 * time.Hour)
	r.expect("12:00:00")
	if want := []time.Duration{4 * time.Hour, 3650 * 24 * time.Hour}; !slices.Equal(r.corrections, want) {
		t.Errorf("corrections %v, want %v", r.corrections, want)
	}
}

func TestAtFiresOnceAndNeverForThePast(t *testing.T) {
	r := newRig(t, "2026-01-01T10:00:00Z")
	for _, at := range []string{"2026-01-01T09:00:00Z", "2026-01-01T11:00:00Z", "3000-01-01T00:00:00Z"} {
		r.Schedule(scheduler.At(parseTime(at)), r.note)
	}
	r.After(math.MaxInt64, r.note)
	r.Advance(2 * time.Hour)
	r.Step(-5 * time.Hour)
	r.Advance(10 * time.Hour)
	r.expect("11:00:00")
}

func TestCallbacksMayClearAndStartTimers(t *testing.T) {
	r := newRig(t, "2026-01-01T10:00:00Z")
	var tick *scheduler.Timer
	tick = r.Tick(time.Second, func(f scheduler.Fire) {
		r.note(f)
		r.Clear(tick)
		r.After(time.Minute, r.note)
	})
	r.Advance(time.Hour)
	r.expect("10:00:01", "10:01:01")
	if r.Clear(tick) {
		t.Error("a cleared timer was still pending")
	}
}

func TestTimersAgreeWithAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, "2026-01-01T00:00:00Z")
		type model struct {
			timer     *scheduler.Timer
			period    int64 // in seconds; 0 once cleared
			got, want []int64
		}
		var models []*model
		period := rapid.Int64Range(1, 9)
		pick := func(t *rapid.T) *model {
			if len(models) == 0 {
				t.Skip()
			}
			return models[rapid.IntRange(0, len(models)-1).Draw(t, "timer")]
		}
		t.Repeat(map[string]func(*rapid.T){
			"tick": func(t *rapid.T) {
				m := &model{period: period.Draw(t, "period")}
				m.timer = r.Tick(time.Duration(m.period)*time.Second, func(f scheduler.Fire) { m.got = append(m.got, f.Slot.Unix()) })
				models = append(models, m)
			},
			"clear": func(t *rapid.T) {
				m := pick(t)
				if r.Clear(m.timer) != (m.period != 0) {
					t.Fatal("Clear misreported the timer")
				}
				m.period = 0
			},
			"reschedule": func(t *rapid.T) {
				m := pick(t)
				for _, m.period = range rapid.SliceOfN(period, 1, 200).Draw(t, "periods") {
					r.Reschedule(m.timer, testkit.Must(scheduler.Every(time.Duration(m.period)*time.Second, 0)))
				}
			},
			"advance": func(t *rapid.T) {
				for range rapid.IntRange(1, 20).Draw(t, "seconds") {
					r.Advance(time.Second)
					for _, m := range models {
						if now := r.Now().Unix(); m.period != 0 && now%m.period == 0 {
							m.want = append(m.want, now)
						}
						if !slices.Equal(m.got, m.want) {
							t.Fatalf("fired %v, want %v", m.got, m.want)
						}
					}
				}
			},
		})
	})
}

func TestRealClocksNeverFireEarly(t *testing.T) {
	s := testkit.Must(scheduler.New(scheduler.Options{}))
	defer s.Close()
	lateness := make(chan time.Duration)
	for i := range 50 {
		delay, start := time.Duration(i)*100*time.Microsecond, time.Now()
		s.After(delay, func(scheduler.Fire) { lateness <- time.Since(start) - delay })
		s.Schedule(scheduler.At(start.Add(500*time.Millisecond+delay)), func(f scheduler.Fire) { lateness <- time.Since(f.Slot) })
	}
	for range 100 {
		if late := <-lateness; late < 0 {
			t.Errorf("fired %v early", -late)
		}
	}
}

func TestPingFailsWhileACallbackBlocks(t *testing.T) {
	s := testkit.Must(scheduler.New(scheduler.Options{}))
	defer s.Close()
	blocked, release := make(chan struct{}), make(chan struct{})
	s.After(0, func(scheduler.Fire) { close(blocked); <-release })
	<-blocked
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := s.Ping(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("blocked: %v", err)
	}
	close(release)
	if err := s.Ping(t.Context()); err != nil {
		t.Errorf("released: %v", err)
	}
}
