package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/supervisor"
)

var epoch = time.Now().Truncate(time.Second)

func open(t *testing.T, dir string, keep int) *History {
	h := Open(dir, &event.Bus{}, Settings{Keep: keep, Defined: func(job string) bool { return job != "removed" }})
	t.Cleanup(h.Close)
	return h
}

// record adds a run that began at that second, and ends it unless it has no status.
func record(h *History, job string, second int, status jobs.Status, output string) {
	source, at := event.Source{Job: job, Run: fmt.Sprint(job, second)}, epoch.Add(time.Duration(second)*time.Second)
	h.Event(event.Event{Time: at, Source: source, Detail: event.JobStarted{Run: jobs.Run{Slot: at, Trigger: jobs.BySchedule}}})
	h.Output(source, supervisor.Stdout, []byte(output))
	if status != "" {
		h.Event(event.Event{Source: source, Detail: event.JobFinished{Outcome: jobs.Outcome{Status: status, Duration: 1001 * time.Microsecond, Err: errors.New("why")}}})
	}
}

func ids(t *testing.T, h *History, q Query) (found []string) {
	for _, run := range testkit.Must(h.Find(t.Context(), q)) {
		found = append(found, run.Run)
	}
	return found
}

func TestFilters(t *testing.T) {
	h := open(t, t.TempDir(), 100)
	record(h, "a", 1, jobs.OK, "")
	record(h, "b", 2, jobs.Failed, "")
	record(h, "a", 3, jobs.TimedOut, "")
	record(h, "a", 4, jobs.OK, "")
	record(h, "b", 5, "", "")
	for want, q := range map[string]Query{
		"a4 a3 b2 a1": {},
		"a4 a3":       {Limit: 2},
		"a4 a3 a1":    {Jobs: []string{"a"}},
		"b2 a4":       {Jobs: []string{"b", "a"}, Limit: 1},
		"a3 b2":       {Statuses: jobs.Endings[1:]},
		"a1":          {Jobs: []string{"a"}, Run: "a1"},
		"b2":          {Since: epoch.Add(2 * time.Second), Until: epoch.Add(3 * time.Second)},
		"":            {Jobs: []string{"a' OR 1 --"}},
	} {
		if got := strings.Join(ids(t, h, q), " "); got != want {
			t.Errorf("%+v: got %s, want %s", q, got, want)
		}
	}
	if _, err := h.Find(t.Context(), Query{Statuses: []jobs.Status{"bad"}}); err == nil {
		t.Error("an unknown status was taken")
	}
}

func TestAFloodPushesOutNeitherItsFailuresNorAnotherJob(t *testing.T) {
	h := open(t, t.TempDir(), 10)
	record(h, "nightly", 0, jobs.OK, "")
	record(h, "fast", 1, jobs.Failed, "")
	for second := 2; second <= 500; second++ {
		if record(h, "fast", second, jobs.OK, ""); second%7 == 0 {
			h.writer.Flush(testkit.Patience)
		}
	}
	h.writer.Flush(testkit.Patience)
	got := ids(t, h, Query{Limit: 1000})
	if len(got) < 12 || len(got) > 13 || got[0] != "fast500" || !slices.Equal(got[len(got)-2:], []string{"fast1", "nightly0"}) {
		t.Errorf("got %v", got)
	}
}

func TestARunThatIsStoredWhileUnderWayEndsInItsPlace(t *testing.T) {
	h := open(t, t.TempDir(), 10)
	record(h, "z", 1, "", "so far\n")
	record(h, "a", 2, jobs.OK, "")
	h.writer.Flush(testkit.Patience)
	h.Event(event.Event{Job: "z", Run: "z1", Detail: event.JobFinished{Outcome: jobs.Outcome{Status: jobs.OK}}})
	runs := testkit.Must(h.Find(t.Context(), Query{}))
	if len(runs) != 2 || runs[0].Run != "a2" || runs[1].Output != "so far\n" || h.file.Failing() {
		t.Errorf("got %+v", runs)
	}
}

func TestTheEndOfTheOutputIsKept(t *testing.T) {
	h := open(t, t.TempDir(), 10)
	record(h, "a", 1, jobs.Failed, strings.Repeat("noise\n", 100_000)+"\xff the end\n")
	run := testkit.Must(h.Find(t.Context(), Query{}))[0]
	if len(run.Output) > MaxOutput || !strings.HasPrefix(run.Output, "noise\n") || !strings.HasSuffix(run.Output, "\xff the end\n") || run.DurationMS != 1.001 {
		t.Errorf("got %+v", run)
	}
}

func TestTheNextStartTidiesUp(t *testing.T) {
	const longAgo = -40 * 24 * 3600
	dir := t.TempDir()
	h := open(t, dir, 10)
	record(h, "removed", longAgo, jobs.OK, "")
	record(h, "yearly", longAgo, jobs.OK, "")
	record(h, "cut", 1, jobs.OK, "")
	record(h, "cut", 2, "", "")
	h.writer.Flush(testkit.Patience)
	h.Close()

	h = open(t, dir, 10)
	record(h, "cut", -5, jobs.OK, "") // the clock was set back
	h.writer.Flush(testkit.Patience)
	if got := ids(t, h, Query{}); !slices.Equal(got, []string{"cut-5", "cut2", "cut1", fmt.Sprint("yearly", longAgo)}) {
		t.Errorf("got %v", got)
	}
	if before, _ := h.Before("cut"); before.Last.Status != jobs.Interrupted || before.LastSuccess.Sub(epoch).Round(time.Second) != time.Second {
		t.Errorf("got %+v", before)
	}
}
