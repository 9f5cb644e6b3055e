package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/batches"
	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/batch"
)

const (
	// DryRun shows what a run of a batch would do, and changes nothing.
	DryRun Endpoint[RunRequest, DryRunReply] = "/dry-run"
	// Failures lists what the latest pass of the named job has left to retry.
	Failures Endpoint[string, []batches.Failure] = "/failures"
	// Throttle changes a batch's limits, and answers with those in force.
	Throttle Endpoint[ThrottleRequest, Limits] = "/throttle"
)

// BatchStatus is the run of a batch that is under way, or else the last.
type BatchStatus struct {
	Running bool `json:"running"`
	// Course says in words whether it resumes a pass.
	Course string `json:"course,omitempty"`
	// Hold says which pause or throttle keeps it from starting a chunk.
	Hold      string                `json:"hold,omitempty"`
	InFlight  int                   `json:"in_flight"`
	ChunkSize int                   `json:"chunk_size"`
	Limits    Limits                `json:"limits"`
	Tables    []event.BatchProgress `json:"tables"`
}

// At returns the index of the table that the run is at, or -1 if all are done.
func (b *BatchStatus) At() int {
	return slices.IndexFunc(b.Tables, func(t event.BatchProgress) bool { return !t.Done })
}

// Limits are a batch's throttles. Zero means none, or for Concurrency the default.
type Limits struct {
	Concurrency       int     `json:"concurrency"`
	MaxRate           float64 `json:"max_rate"`
	MaxThreadsRunning int     `json:"max_threads_running"`
	MaxLag            string  `json:"max_lag,omitempty"`
	// ByHand says that the throttle command has set some of them.
	ByHand bool `json:"by_hand"`
}

func (l Limits) String() string {
	var parts []string
	add := func(set bool, key string, value any) {
		if set {
			parts = append(parts, fmt.Sprintf("%s = %v", key, value))
		}
	}
	add(l.Concurrency > 0, "concurrency", l.Concurrency)
	add(l.MaxRate > 0, "max_rate", strconv.FormatFloat(l.MaxRate, 'f', -1, 64))
	add(l.MaxThreadsRunning > 0, "max_threads_running", l.MaxThreadsRunning)
	add(l.MaxLag != "", "max_lag", l.MaxLag)
	return cmp.Or(strings.Join(parts, ", "), "no limit")
}

func (s *Server) batchStatus(job *config.Job) *BatchStatus {
	now := s.Batches.Control(job.Name).Snapshot()
	limits := now.Override.Over(job.Batch.Limits)
	if now.Running {
		limits = now.Override.Over(now.Limits)
	}
	status := &BatchStatus{
		Running: now.Running, Course: now.Course, Hold: now.Hold, InFlight: now.InFlight, ChunkSize: now.ChunkSize, Tables: []event.BatchProgress{},
		Limits: Limits{Concurrency: limits.Concurrency, MaxRate: limits.MaxRate, MaxThreadsRunning: limits.MaxThreadsRunning, ByHand: now.Override != batch.Override{}},
	}
	if len(job.Batch.Replicas) > 0 {
		status.Limits.MaxLag = duration.Format(limits.MaxLag)
	}
	for _, p := range now.Tables {
		status.Tables = append(status.Tables, event.ProgressOf(p))
	}
	return status
}

func (s *Server) needBatch(name, what string) (*config.Job, error) {
	if _, err := s.findJob(name); err != nil {
		return nil, err
	}
	if job := s.Current().Job(name); job != nil && job.Batch != nil {
		return job, nil
	}
	return nil, usagef("%s is for batches, and %s has no [job.%[2]s.batch] table", what, name)
}

// A ThrottleRequest sets the limits that it has.
type ThrottleRequest struct {
	Job string `json:"job"`
	// Reset first goes back to the configuration's limits.
	Reset             bool     `json:"reset"`
	Concurrency       *int     `json:"concurrency"`
	MaxRate           *float64 `json:"max_rate"`
	MaxThreadsRunning *int     `json:"max_threads_running"`
	MaxLag            string   `json:"max_lag"`
}

func (s *Server) throttle(ctx context.Context, r ThrottleRequest) (Limits, error) {
	job, err := s.needBatch(r.Job, "throttle")
	if err != nil {
		return Limits{}, err
	}
	override := batch.Override{Concurrency: r.Concurrency, MaxRate: r.MaxRate, MaxThreadsRunning: r.MaxThreadsRunning}
	if r.MaxLag != "" {
		override.MaxLag = new(time.Duration)
		if *override.MaxLag, err = duration.Parse(r.MaxLag); err != nil || *override.MaxLag == 0 || len(job.Batch.Replicas) == 0 {
			return Limits{}, usagef(`max_lag must be a duration such as "2s", and the batch must name replicas`)
		}
	}
	if r.Concurrency != nil && (*r.Concurrency < 1 || *r.Concurrency > config.MaxConcurrency) {
		return Limits{}, usagef(`concurrency must be from 1 to %d; "scheduld pause %s" holds the batch`, config.MaxConcurrency, r.Job)
	}
	current, spec := s.Current(), job.Batch.Spec
	spec.Limits = override.Over(spec.Limits)
	if problems := spec.Check(current.Pool(job.Batch.Source), current.Pool(job.Batch.Target)); len(problems) > 0 {
		return Limits{}, UsageError{problems[0]}
	}

	err = s.changeThrottle(ctx, job, func(old batch.Override) batch.Override {
		if r.Reset {
			return override
		}
		return old.With(override)
	})
	if err != nil {
		return Limits{}, err
	}
	limits := s.batchStatus(job).Limits
	if r.Reset || override != (batch.Override{}) {
		s.Bus.Emit(event.Source{Job: r.Job}, event.Info("job.throttled", "%s", limits))
	}
	return limits, nil
}

func (s *Server) changeThrottle(ctx context.Context, job *config.Job, change func(batch.Override) batch.Override) (err error) {
	s.steering.Lock()
	defer s.steering.Unlock()
	control := s.Batches.Control(job.Name)
	now := change(control.Snapshot().Override)
	if job.Shared {
		if now, err = s.shareThrottle(ctx, job.Name, change); err != nil {
			return err
		}
	}
	control.Throttle(now)
	return nil
}

func (s *Server) failures(ctx context.Context, name string) ([]batches.Failure, error) {
	job := s.Current().Job(name)
	return s.Batches.Failures(ctx, name, job != nil && job.Shared)
}

// A DryRunReply is what a run would do.
type DryRunReply struct {
	Note   string        `json:"note"`
	Tables []DryRunTable `json:"tables"`
}

// A DryRunTable is what it would do to one table. SQL is that of one chunk.
type DryRunTable struct {
	Table string   `json:"table"`
	Key   []string `json:"key"`
	Rows  int64    `json:"rows"`
	SQL   []string `json:"sql"`
}

func (s *Server) dryRun(ctx context.Context, r RunRequest) (DryRunReply, error) {
	job, err := s.findJob(r.Job)
	if err != nil {
		return DryRunReply{}, err
	}
	if statements, ok := job.Action.(action.SQL); ok {
		return DryRunReply{Note: "would run on the pool " + statements.Pool, Tables: []DryRunTable{{SQL: statements.Statements}}}, nil
	}
	walk, ok := job.Action.(batches.Action)
	if !ok {
		return DryRunReply{}, usagef("--dry-run is for batches and sql, and %s is neither; nothing was run", r.Job)
	}
	preview, err := walk.DryRun(ctx, jobs.Run{Job: r.Job, Trigger: jobs.ByHand, Fresh: r.Fresh, Policy: job.Policy})
	reply := DryRunReply{Note: preview.Note, Tables: []DryRunTable{}}
	for _, t := range preview.Tables {
		reply.Tables = append(reply.Tables, DryRunTable{t.Name, t.Key, t.Rows, t.SQL})
	}
	return reply, err
}
