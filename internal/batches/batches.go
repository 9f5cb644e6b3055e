// Package batches holds what the daemon's batch jobs keep from one run and one reload to the next.
package batches

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/batch"
)

// Batches has the ledger of a state folder, and a control for each job.
type Batches struct {
	// Cluster keeps the passes of shared jobs.
	Cluster *cluster.Cluster

	path     string
	controls sync.Map // job to *Control

	mu     sync.Mutex
	ledger *batch.LocalLedger
}

// New opens nothing yet, so a daemon with no batch has no ledger.
func New(stateDir string) *Batches { return &Batches{path: filepath.Join(stateDir, "batches.db")} }

func (b *Batches) ledgerOf(ctx context.Context, run jobs.Run) (_ batch.Ledger, err error) {
	if run.Shared {
		return b.Cluster.Ledger(run), nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ledger == nil {
		b.ledger, err = batch.OpenLedger(ctx, b.path)
	}
	return b.ledger, err
}

// Close must come after the last run.
func (b *Batches) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ledger != nil {
		_ = b.ledger.Close() // what was committed is in its log, whatever this says
	}
}

// A Control steers the batch of one job.
type Control struct {
	batch.Control
	mu       sync.Mutex
	pausedAt time.Time
}

// Control returns that of a job.
func (b *Batches) Control(job string) *Control {
	c, ok := b.controls.Load(job)
	if !ok {
		c, _ = b.controls.LoadOrStore(job, &Control{})
	}
	return c.(*Control)
}

// SetPause holds the run under way, or with no reason lets it go on.
func (c *Control) SetPause(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pausedAt = time.Now(); reason != "" {
		c.Pause(reason)
	} else {
		c.Resume()
	}
}

// admit lets a run that was asked for during a pause go ahead, as it does for any job.
func (c *Control) admit(run jobs.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if (run.Trigger == jobs.ByHand || run.Trigger == jobs.ByAlert) && run.Slot.After(c.pausedAt) {
		c.Resume()
	}
}

// An Action is a batch that gets its ledger and its control when it runs.
type Action struct {
	Batches *Batches
	Batch   action.Batch
}

// Do implements [jobs.Action].
func (a Action) Do(ctx context.Context, run jobs.Run) (_ jobs.Result, err error) {
	if a.Batch.Ledger, err = a.Batches.ledgerOf(ctx, run); err != nil {
		return jobs.Result{}, err
	}
	control := a.Batches.Control(run.Job)
	control.admit(run)
	a.Batch.Control = &control.Control
	return a.Batch.Do(ctx, run)
}

// DryRun shows what Do would do.
func (a Action) DryRun(ctx context.Context, run jobs.Run) (_ batch.Preview, err error) {
	if a.Batch.Ledger, err = a.Batches.ledgerOf(ctx, run); err != nil {
		return batch.Preview{}, err
	}
	return a.Batch.DryRun(ctx, run)
}

// A Failure is a chunk or a row that the next run retries.
type Failure struct {
	Table string `json:"table"`
	Key   string `json:"key"`
	Rows  int64  `json:"rows"`
	Error string `json:"error"`
}

// MaxListed bounds the memory of a list, as every row of a table can fail.
const MaxListed = 100_000

// Failures lists the first of a job's latest pass.
func (b *Batches) Failures(ctx context.Context, job string, shared bool) ([]Failure, error) {
	if _, err := os.Stat(b.path); errors.Is(err, fs.ErrNotExist) && !shared {
		return nil, nil
	}
	ledger, err := b.ledgerOf(ctx, jobs.Run{Shared: shared})
	if err != nil {
		return nil, err
	}
	found, err := ledger.Failures(ctx, job, MaxListed)
	failures := make([]Failure, len(found))
	for i, f := range found {
		failures[i] = Failure{Table: f.Table, Key: f.Key(), Rows: f.Rows, Error: f.Error}
	}
	return failures, err
}
