package web

import (
	"context"
	"net/http"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/jobs"
)

// A detail is the view of one job, process or instance.
type detail struct {
	frame
	Name    string
	Reasons []control.Reason
	Output  []line

	Job  *jobRow
	Plot *plot
	Runs []history.Run
	// Older is the URL of the runs before these, if there are any.
	Older        string
	HistoryError error

	Process   *processRow
	Instances paged[instanceRow]
	Queues    []control.WorkersStatus
}

func (s *Server) showDetail(w http.ResponseWriter, r *http.Request) {
	view, err := s.detail(r.Context(), queryOf(r))
	if err != nil {
		renderError(w, err, http.StatusServiceUnavailable, "")
		return
	}
	render(w, http.StatusOK, detailTemplate, view)
}

func (s *Server) detail(ctx context.Context, q query) (*detail, error) {
	name := q.Get("name")
	why, err := control.Why.Call(ctx, s.client, control.WhyRequest{Name: name})
	if err != nil {
		return nil, err
	}
	status, err := control.Status.Call(ctx, s.client, control.StatusRequest{Names: []string{name}})
	if err != nil {
		return nil, err
	}
	view := &detail{Title: name, Query: q, Daemon: &status.Daemon, Name: name, Reasons: why.Reasons, Queues: status.Workers}
	if len(status.Jobs) > 0 {
		view.Job = &jobRow{JobStatus: &status.Jobs[0]}
		if view.HistoryError = s.addPlot(ctx, view); view.HistoryError == nil {
			view.HistoryError = s.addRuns(ctx, view)
		}
	} else if len(status.Processes) > 0 {
		view.Process = &processRows(status.Processes)[0]
		view.Instances = paginate(view.Process.Instances, q, "instances")
	}
	view.Output, err = s.recentOutput(ctx, name)
	return view, err
}

func (s *Server) addPlot(ctx context.Context, view *detail) error {
	runs, err := s.findRuns(ctx, history.Query{Jobs: []string{view.Name}, Limit: plotLength, NoOutput: true})
	view.Plot = newPlot(runs)
	return err
}

func (s *Server) addRuns(ctx context.Context, view *detail) (err error) {
	const shown = 10
	q := history.Query{Jobs: []string{view.Name}, Limit: shown + 1}
	q.Until, _ = time.Parse(time.RFC3339Nano, view.Query.Get("before")) // anything else means the newest
	if view.Query.Get("runs") == "failed" {
		q.Statuses = []jobs.Status{jobs.Failed, jobs.TimedOut}
	}
	if view.Runs, err = s.findRuns(ctx, q); len(view.Runs) > shown {
		view.Runs = view.Runs[:shown]
		view.Older = view.Query.Link("before", view.Runs[shown-1].Started.UTC().Format(time.RFC3339Nano)) + "#runs"
	}
	return err
}
