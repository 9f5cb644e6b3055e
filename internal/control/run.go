package control

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/supervisor"
)

const (
	// Run starts a job. It streams a [RunLine] that names the run, then the run's
	// log lines, then one with its result. A caller that reads slowly slows the run.
	// The run continues if the caller disconnects.
	Run Endpoint[RunRequest, RunLine] = "/run"
	// StopRun answers with the runs that it stopped, once they have ended.
	StopRun Endpoint[StopRunRequest, []string] = "/stop-run"
)

// A RunRequest asks for a run now.
type RunRequest struct {
	Job   string `json:"job"`
	Fresh bool   `json:"fresh"`
	// Detach ends the stream after its first line.
	Detach bool `json:"detach"`
	// Exact lists the streams to send as [RunOutput] instead of "output" events.
	Exact []supervisor.Stream `json:"exact,omitempty"`
	// StreamResult sends all rows of an SQL job as [RunResult], instead of the first rows as [RunLine.Data].
	StreamResult bool `json:"stream_result,omitempty"`
	// Lossless blocks "output" events for a stalled caller, instead of dropping them after five seconds.
	Lossless bool `json:"lossless,omitempty"`
}

// The events that only [Run] sends.
const (
	RunAccepted = "run.accepted"
	RunOutput   = "run.output"
	RunResult   = "run.result"
	RunEnded    = "run.ended"
)

// A RunLine holds what a client needs of the lines of [Run].
type RunLine struct {
	Event string `json:"event"`
	Run   string `json:"run"`
	// Text says how the run ended, or that it has to wait.
	Text   string          `json:"text,omitempty"`
	Status jobs.Status     `json:"status,omitempty"`
	Data   json.RawMessage `json:"data,omitempty"`
	// Resumable says that another run would go on from where this one stops.
	Resumable bool `json:"resumable,omitempty"`
	// Retries is the maximum number of attempts that may restart the output from its beginning.
	Retries int `json:"retries,omitempty"`

	// Bytes continues Stream in [RunOutput], and a JSON value in [RunResult].
	Stream supervisor.Stream `json:"stream,omitempty"`
	Bytes  []byte            `json:"bytes,omitempty"`
	// HasResult reports that the [RunResult] lines of the last attempt form a complete JSON value.
	HasResult bool `json:"has_result,omitempty"`
}

// A StopRunRequest stops one run of a job, or all if it names none.
type StopRunRequest struct {
	Job      string        `json:"job"`
	Run      string        `json:"run"`
	Firmness jobs.Firmness `json:"firmness"`
}

func (s *Server) run(ctx context.Context, r RunRequest, w io.Writer) error {
	job, err := s.findJob(r.Job)
	if err != nil {
		return err
	}
	if r.Fresh {
		if _, err := s.needBatch(r.Job, "--fresh"); err != nil {
			return err
		}
	}
	request := jobs.Request{ID: jobs.NewRunID(), Fresh: r.Fresh}
	stream := newRunStream(r, request.ID)
	defer stream.close()
	if !r.Detach {
		defer s.Bus.Subscribe(stream)()
		if _, isSQL := job.Action.(action.SQL); r.StreamResult || !isSQL {
			request.Output = stream
		}
	}
	run, err := s.Jobs.Run(r.Job, request)
	if err != nil {
		return s.missingJob(r.Job)
	}
	if err := s.accept(w, r.Job, run); err != nil || r.Detach {
		return err
	}
	if stream.copyTo(ctx, w, run.Done()) != nil {
		return nil // the caller has disconnected
	}

	outcome := run.Wait()
	text := event.JobFinished{Outcome: outcome}.String()
	if outcome.Status == jobs.Skipped {
		text = "skipped: " + outcome.Err.Error()
	}
	writeLine(w, RunLine{
		Event: RunEnded, Run: run.ID(), Status: outcome.Status, Text: text,
		Data: outcome.Data, HasResult: outcome.Streamed,
	})
	return nil
}

// accept writes the first line: once the run has started, or has waited for a second.
func (s *Server) accept(w io.Writer, job string, run *jobs.Execution) error {
	line := RunLine{Event: RunAccepted, Run: run.ID()}
	select {
	case <-run.Admitted():
	case <-run.Done():
		if outcome := run.Wait(); outcome.Status == jobs.Skipped {
			return fmt.Errorf("%s was not started: %w", job, outcome.Err)
		}
	case <-time.After(time.Second):
		line.Text = "waiting for its turn"
	}
	if snapshot, ok := s.Jobs.Snapshot(job); ok {
		line.Resumable = snapshot.Definition.Resumable
		if !line.Resumable {
			line.Retries = snapshot.Definition.Retries
		}
		if snapshot.Pause != "" {
			line.Text = "running it, though it was paused " + snapshot.Pause
		}
	}
	writeLine(w, line)
	return nil
}

func writeLine(w io.Writer, line RunLine) {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(line) // the caller may have left
}

func (s *Server) stopRun(ctx context.Context, r StopRunRequest) ([]string, error) {
	job, err := s.findJob(r.Job)
	if err != nil {
		return nil, err
	}
	ids, shared := []string{}, false
	var unasked error // why the other hosts could not be asked
	if job.Shared {
		// This comes first, or the other hosts would take over a batch that stops here.
		ids, unasked = s.Cluster.AskToStop(ctx, r.Job, r.Run, r.Firmness)
		shared = unasked == nil
	}
	runs, err := s.Jobs.Stop(r.Job, r.Run, r.Firmness, r.Firmness.Cause("on request"))
	for _, run := range runs {
		select {
		case <-run.Done():
			if !shared {
				ids = append(ids, run.ID())
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if shared {
		err = s.Cluster.AwaitEnd(ctx, r.Job, ids)
	} else if unasked != nil {
		err = fmt.Errorf("only this host's runs were stopped: %w", unasked)
	}
	return ids, err
}
