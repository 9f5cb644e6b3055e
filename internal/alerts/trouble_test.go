package alerts

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// step feeds one result, and returns the alert that it leads to.
func step(t *trouble, at time.Duration, failed bool) Stage {
	now := start.Add(at)
	if failed {
		t.raise(now, report{})
	} else {
		t.Active = false
	}
	stage, _ := t.due(now, time.Hour)
	if stage != "" {
		t.told(now, stage)
	}
	return stage
}

func TestRemindersComeAtDoublingGapsUpToADay(t *testing.T) {
	var tr trouble
	var hours []int
	for at := time.Duration(0); at < 100*time.Hour; at += time.Minute {
		if stage := step(&tr, at, true); stage != "" {
			if hours = append(hours, int(at.Hours())); (stage == Failing) != (at == 0) {
				t.Fatalf("%s at %v", stage, at)
			}
		}
	}
	if want := []int{0, 1, 3, 7, 15, 31, 55, 79}; !slices.Equal(hours, want) {
		t.Errorf("alerts at the hours %v, want %v", hours, want)
	}
	if got := []Stage{step(&tr, 100*time.Hour, false), step(&tr, 101*time.Hour, false)}; !slices.Equal(got, []Stage{Recovered, ""}) {
		t.Errorf("got %q", got)
	}
}

func TestFlappingIsBoundedAndNoTroubleGoesUntold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tr trouble
		var at time.Duration
		var sent int
		for _, failed := range rapid.SliceOfN(rapid.Bool(), 50, 500).Draw(t, "results") {
			at += time.Duration(rapid.IntRange(1, 60).Draw(t, "seconds")) * time.Second
			if stage := step(&tr, at, failed); stage == Failing || stage == Recovered {
				sent++
			}
			if failed && !tr.Told {
				t.Fatal("the last word is that all is well")
			}
		}
		if limit := burst + 1 + int(at/flapGap); sent > limit {
			t.Fatalf("%d alerts in %v", sent, at)
		}
		if step(&tr, at+2*flapGap, false); tr.Told {
			t.Fatal("the recovery is never told")
		}
	})
}

func TestAProcessBetweenTwoCrashesHasNotRecovered(t *testing.T) {
	crashed := func(uptime time.Duration) *process.Exit {
		return &process.Exit{Uptime: uptime, Failures: 3}
	}
	for name, c := range map[string]struct {
		inst process.Instance
		want bool
	}{
		"ready for a while":     {process.Instance{State: process.Running, Since: start.Add(-6 * time.Second), Failures: 3, LastExit: crashed(0)}, true},
		"only just ready":       {process.Instance{State: process.Running, Since: start.Add(-time.Second), Failures: 3, LastExit: crashed(0)}, false},
		"it lived as long last": {process.Instance{State: process.Running, Since: start.Add(-20 * time.Second), Failures: 3, LastExit: crashed(15 * time.Second)}, false},
		"in backoff":            {process.Instance{State: process.Backoff, Failures: 3, LastExit: crashed(0)}, false},
		"left by a halted roll": {process.Instance{State: process.Running, Outdated: true}, false},
		"finished":              {process.Instance{State: process.Finished}, true},
	} {
		if got := hasRecovered(process.Snapshot{Instances: []process.Instance{c.inst}}, start); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnAllClearThatWasHeldBackTellsHowLongTheTroubleLasted(t *testing.T) {
	since := time.Now().Add(-time.Hour)
	news := new(Alerts).report(event.Event{Time: since.Add(20 * time.Second), Detail: event.ReloadApplied{}})
	news.Host = "h"
	if got := (letter{about: "a", stage: Recovered, trouble: trouble{Since: since, Report: news}}).text(); got != "a on h has recovered after 20s" {
		t.Errorf("got %q", got)
	}
}
