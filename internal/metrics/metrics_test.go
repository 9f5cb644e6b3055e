package metrics

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
)

func TestAReloadDropsTheSeriesOfWhatIsGone(t *testing.T) {
	m, rows := New(Sources{}), int64(5)
	for _, name := range []string{"kept", "changed", "removed"} {
		m.Event(event.Event{Job: name, Detail: event.BatchProgress{Table: "t"}})
		m.Event(event.Event{Job: name, Detail: event.JobFinished{
			Run: jobs.Run{Policy: jobs.Policy{Resumable: true}}, Outcome: jobs.Outcome{Result: jobs.Result{Rows: &rows}},
		}})
		m.Event(event.Event{Process: name, Detail: event.WorkerProblem{Problem: ipc.Problem{Count: 1}}})
	}
	m.Event(event.Event{Detail: event.ReloadApplied{Changed: []string{"changed"}, Removed: []string{"removed"}}})

	for family, want := range map[*prometheus.MetricVec]int{m.passRows.MetricVec: 1, m.passTotal.MetricVec: 1, m.batchRows.MetricVec: 2, m.problems.MetricVec: 2} {
		if removed, left := family.DeletePartialMatch(prometheus.Labels{"name": "removed"}), family.DeletePartialMatch(nil); removed != 0 || left != want {
			t.Errorf("%d series of the removed name and %d others, want 0 and %d", removed, left, want)
		}
	}
}
