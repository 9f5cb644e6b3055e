package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/history"
)

type overview struct {
	frame
	Verdict   verdict
	States    []stateCount
	Jobs      paged[jobRow]
	Processes paged[processRow]
	Queues    paged[control.WorkersStatus]
	Pools     paged[control.PoolStatus]
	Batches   paged[jobRow]
	Timeline  timeline
	Cluster   *control.ClusterStatus
	// HistoryError says why the jobs have no charts.
	HistoryError error
}

// A verdict covers the whole daemon, whatever the filter.
type verdict struct {
	Jobs, Processes, Failing int
	// Troubles are the first few that fail, and Untold is how many more do.
	Troubles []trouble
	Untold   int
}

type trouble struct {
	Name, Note string
	// Own marks one of the daemon itself, which has no view.
	Own bool
}

func (v *verdict) add(t trouble) {
	const most = 5
	if v.Failing++; v.Failing > most {
		v.Untold++
		return
	}
	v.Troubles = append(v.Troubles, t)
}

func judge(own []control.Trouble, jobs []jobRow, processes []processRow) verdict {
	v := verdict{Jobs: len(jobs), Processes: len(processes)}
	for _, t := range own {
		v.add(trouble{Name: t.Part, Note: t.Error, Own: true})
	}
	for _, p := range processes {
		if p.Failing() {
			v.add(trouble{Name: p.Name, Note: p.Note()})
		}
	}
	for _, job := range jobs {
		if job.Failing() {
			v.add(trouble{Name: job.Name, Note: job.Trouble()})
		}
	}
	return v
}

type stateCount struct {
	State string
	Jobs  int
}

func countStates(jobs []jobRow) []stateCount {
	counts := []stateCount{{State: "failing"}, {State: "running"}, {State: "paused"}}
	for _, job := range jobs {
		for i := range counts {
			if job.Is(counts[i].State) {
				counts[i].Jobs++
			}
		}
	}
	return counts
}

// keep filters rows in place.
func keep[T any](rows []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(rows, func(row T) bool { return !wanted(row) })
}

func newOverview(status control.StatusReply, q query) overview {
	jobs, processes := make([]jobRow, len(status.Jobs)), processRows(status.Processes)
	for i := range jobs {
		jobs[i].JobStatus = &status.Jobs[i]
	}
	view := overview{Title: "Overview", Query: q, Daemon: &status.Daemon, Verdict: judge(status.Daemon.Troubles, jobs, processes), Cluster: status.Cluster}
	if n := view.Verdict.Failing; n > 0 {
		view.Title = fmt.Sprintf("%d failing", n)
	}

	part, state := strings.ToLower(strings.TrimSpace(q.Get("q"))), q.Get("state")
	named := func(name string) bool { return strings.Contains(strings.ToLower(name), part) }
	jobs = keep(jobs, func(j jobRow) bool { return named(j.Name) })
	view.States = countStates(jobs)
	view.Batches = paginate(keep(slices.Clone(jobs), func(j jobRow) bool { return j.Batch != nil && j.Batch.Running }), q, "batches")
	view.Jobs = paginate(control.TroubleFirst(keep(jobs, func(j jobRow) bool { return state == "" || j.Is(state) })), q, "jobs")
	view.Processes = paginate(control.TroubleFirst(keep(processes, func(p processRow) bool { return named(p.Name) })), q, "processes")
	view.Queues = paginate(keep(status.Workers, func(w control.WorkersStatus) bool { return named(w.Name) }), q, "queues")
	view.Pools = paginate(control.TroubleFirst(keep(status.Pools, func(p control.PoolStatus) bool { return named(p.Name) })), q, "pools")
	return view
}

func (s *Server) showOverview(w http.ResponseWriter, r *http.Request) {
	status, err := control.Status.Call(r.Context(), s.client, control.StatusRequest{})
	if err != nil {
		renderError(w, err, http.StatusServiceUnavailable, "")
		return
	}
	view := newOverview(status, queryOf(r))
	if view.Timeline, err = s.timeline(r.Context(), view.Query.Get("span")); err != nil {
		renderError(w, err, http.StatusServiceUnavailable, "")
		return
	}
	view.HistoryError = s.addCharts(r.Context(), view.Jobs.Rows)
	render(w, http.StatusOK, overviewTemplate, view)
}

func (s *Server) addCharts(ctx context.Context, jobs []jobRow) error {
	if len(jobs) == 0 {
		return nil // no name would mean every job
	}
	q := history.Query{Limit: stripLength, NoOutput: true}
	for _, job := range jobs {
		q.Jobs = append(q.Jobs, job.Name)
	}
	all, err := s.findRuns(ctx, q)
	byJob := map[string][]history.Run{}
	for _, run := range all {
		byJob[run.Job] = append(byJob[run.Job], run)
	}
	for i, job := range jobs {
		if runs := byJob[job.Name]; len(runs) > 0 {
			jobs[i].Strip, jobs[i].Spark = runStrip(runs), newSpark(runs)
		}
	}
	return err
}

// findRuns gives up early, so that a locked history does not take the rest of a view with it.
func (s *Server) findRuns(ctx context.Context, q history.Query) ([]history.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	runs, err := control.History.Call(ctx, s.client, q)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("it does not answer, and another program may have locked it")
	}
	return runs, err
}
