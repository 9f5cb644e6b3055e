package action

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

// Batch runs a cell for each chunk of some tables. Its job should be
// [jobs.Policy.Resumable], and leave retries to the [batch.Spec].
type Batch struct {
	batch.Spec
	// Cell is a [Task] or a [Command]. It is nil if the spec has SQL.
	Cell Cell

	Pools *pool.Registry
	// Source names the pool that rows are read from, and Target the one that SQL runs on.
	// Target defaults to Source.
	Source, Target string
	Replicas       []string

	Ledger batch.Ledger
	// Scheduled says that the job has a schedule, so a run by hand may start a new pass.
	Scheduled bool

	// The rest is optional; see [batch.Batch].
	Control       *batch.Control
	Progress      func(jobs.Run, batch.Progress)
	ProgressEvery time.Duration
}

// Do implements [jobs.Action].
func (b Batch) Do(ctx context.Context, run jobs.Run) (jobs.Result, error) {
	bound, release, err := b.bind(run)
	defer release()
	if err != nil {
		return jobs.Result{}, err
	}
	report, err := bound.Run(asBorrower(ctx, run), b.occasion(run))
	result := jobs.Result{Rows: &report.Rows}
	if report.Course == batch.Nothing {
		result.Note = report.Note
	}
	switch {
	case errors.Is(err, batch.ErrInterrupted):
		err = jobs.ErrInterrupted
	case errors.Is(err, batch.ErrFailed):
		err = fmt.Errorf("%w; \"scheduld history %s --failed\" lists what failed, and \"scheduld run %[2]s\" retries it", err, run.Job)
	}
	return result, err
}

// DryRun shows what [Batch.Do] would do. Of run it needs only Job, Trigger and Fresh.
func (b Batch) DryRun(ctx context.Context, run jobs.Run) (batch.Preview, error) {
	bound, release, err := b.bind(run)
	defer release()
	if err != nil {
		return batch.Preview{}, err
	}
	return bound.DryRun(asBorrower(ctx, run), b.occasion(run))
}

// CheckTables makes the checks of a new pass that need the databases, and changes nothing.
func (b Batch) CheckTables(ctx context.Context, jobName string) error {
	run := jobs.Run{Job: jobName}
	bound, release, err := b.bind(run)
	defer release()
	if err != nil {
		return err
	}
	return bound.CheckTables(asBorrower(ctx, run))
}

func (b Batch) occasion(run jobs.Run) batch.Occasion {
	switch {
	case run.Fresh:
		return batch.Fresh
	case run.Trigger == jobs.ToAssist:
		return batch.Assist
	case run.Trigger == jobs.ToTakeOver:
		return batch.Once
	case run.Trigger != jobs.ByHand:
		return batch.Due
	case b.Scheduled:
		return batch.Again
	}
	return batch.Once
}

// bind keeps the pools as they are now until release is called, which is never nil.
func (b Batch) bind(run jobs.Run) (bound batch.Batch, release func(), err error) {
	var releases []func()
	pools := map[string]*pool.Pool{}
	use := func(name string) *pool.Pool {
		if pools[name] == nil && err == nil {
			var done func()
			if pools[name], done, err = b.Pools.Use(name); err == nil {
				releases = append(releases, done)
			}
		}
		return pools[name]
	}
	bound = batch.Batch{
		Name: run.Job, Spec: b.Spec, Ledger: b.Ledger, Source: use(b.Source),
		Control: b.Control, ProgressEvery: b.ProgressEvery, WindDown: run.WindDown,
	}
	if run.Trigger == jobs.BySchedule {
		bound.Slot = run.Slot
	}
	if b.Target != "" {
		bound.Target = use(b.Target)
	}
	for _, name := range b.Replicas {
		bound.Replicas = append(bound.Replicas, use(name))
	}
	if b.Progress != nil {
		bound.Progress = func(p batch.Progress) { b.Progress(run, p) }
	}
	if b.Cell != nil && err == nil {
		err = b.Cell.serve(&bound, run)
	}
	return bound, func() {
		for _, done := range releases {
			done()
		}
	}, err
}
