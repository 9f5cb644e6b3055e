package control

import (
	"cmp"
	"time"

	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// JobStatus is the state of a job. Its counts begin with the daemon.
type JobStatus struct {
	Name string `json:"name"`
	// State is "running", "paused", "failing" or "idle".
	State       string       `json:"state"`
	Schedule    string       `json:"schedule,omitempty"`
	Next        *time.Time   `json:"next,omitempty"`
	Paused      string       `json:"paused,omitempty"`
	Running     []ActiveRun  `json:"running"`
	Queued      bool         `json:"queued,omitempty"`
	Last        *LastRun     `json:"last,omitempty"`
	LastSuccess *time.Time   `json:"last_success,omitempty"`
	LastSkip    *Skip        `json:"last_skip,omitempty"`
	Batch       *BatchStatus `json:"batch,omitempty"`
	Runs        int          `json:"runs"`
	Failures    int          `json:"failures"`
	Skipped     int          `json:"skipped"`
	Missed      int          `json:"missed"`
	// Overdue says that no run has succeeded within expect_success_within.
	Overdue bool `json:"overdue,omitempty"`

	// within is that setting, and watched is when its watch began or last saw a success.
	within  time.Duration
	watched time.Time
}

// A Skip is a slot that led to no run.
type Skip struct {
	Slot   time.Time `json:"slot"`
	Reason string    `json:"reason"`
}

// An ActiveRun is under way.
type ActiveRun struct {
	Run     string    `json:"run"`
	Slot    time.Time `json:"slot"`
	Started time.Time `json:"started"`
	// Host is set in a cluster.
	Host string `json:"host,omitempty"`
}

// Label returns the id, and the host if there is one.
func (r ActiveRun) Label() string {
	if r.Host == "" {
		return r.Run
	}
	return r.Run + " on " + r.Host
}

func activeRun(r history.Run) ActiveRun { return ActiveRun{r.Run, r.Slot, r.Started, r.Host} }

func lastRun(r history.Run) *LastRun { return &LastRun{activeRun(r), r.Status, r.DurationMS, r.Error} }

// A LastRun has ended.
type LastRun struct {
	ActiveRun
	Status     jobs.Status `json:"status"`
	DurationMS float64     `json:"duration_ms"`
	Error      string      `json:"error,omitempty"`
}

// Failing reports whether the last run failed by itself, or a success is overdue.
func (j JobStatus) Failing() bool { return j.Overdue || j.lastFailed() }

func (j JobStatus) lastFailed() bool {
	return j.Last != nil && (j.Last.Status == jobs.Failed || j.Last.Status == jobs.TimedOut)
}

// Blocked reports whether a slot was skipped since the oldest run under way began.
func (j JobStatus) Blocked() bool {
	return j.Paused == "" && len(j.Running) > 0 && j.LastSkip != nil && j.LastSkip.Slot.After(j.Running[0].Started)
}

// Trouble says why it is failing, if it is.
func (j JobStatus) Trouble() string {
	switch {
	case j.lastFailed():
		return j.Last.Error
	case !j.Overdue:
		return ""
	case j.LastSuccess == nil:
		return "overdue: no run has succeeded yet"
	}
	return "overdue: the last success was " + since(*j.LastSuccess) + " ago"
}

func (s *Server) jobStatus(job jobs.Snapshot, current *Generation) JobStatus {
	status := JobStatus{
		Name: job.Definition.Name, Paused: job.Pause, Running: []ActiveRun{},
		Skipped: job.Skips, Missed: job.Missed, LastSuccess: optional(job.LastSuccess), Queued: job.Queued,
	}
	for i, ending := range jobs.Endings {
		if status.Runs += job.Ended[i]; ending == jobs.Failed || ending == jobs.TimedOut {
			status.Failures += job.Ended[i]
		}
	}
	if skip := job.LastSkip; skip != nil {
		status.LastSkip = &Skip{skip.Slot, skip.Err.Error()}
	}
	if before, ok := s.History.Before(status.Name); ok {
		status.Last = lastRun(before.Last)
		status.LastSuccess = cmp.Or(status.LastSuccess, optional(before.LastSuccess))
	}
	if defined := current.Job(status.Name); defined != nil {
		status.Schedule, status.Next = defined.When.Text, optional(job.Next.In(defined.When.Zone))
		if status.within = defined.Alerts.ExpectSuccessWithin; status.within > 0 {
			status.watched = s.State.Get(store.LastSuccess, status.Name).At
		}
		if defined.Batch != nil {
			status.Batch = s.batchStatus(defined)
		}
	}
	for _, run := range job.Active {
		status.Running = append(status.Running, ActiveRun{Run: run.ID, Slot: run.Slot, Started: run.Since})
	}
	if last := job.Last; last != nil {
		run := history.Run{Run: last.ID, Slot: last.Slot, Started: last.Started}
		run.End(last.Outcome)
		status.Last = lastRun(run)
	}
	status.settle()
	return status
}

// settle derives Overdue and State from the other fields.
func (j *JobStatus) settle() {
	j.Overdue = !j.watched.IsZero() && time.Since(j.watched) >= j.within && (j.LastSuccess == nil || time.Since(*j.LastSuccess) >= j.within)
	switch {
	case j.Paused != "":
		j.State = "paused"
	case len(j.Running) > 0:
		j.State = "running"
	case j.Failing():
		j.State = "failing"
	default:
		j.State = "idle"
	}
}

func optional(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
