package batch

import (
	"context"
	"fmt"
	"sync"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A run is one call of [Batch.Run].
type run struct {
	*Batch
	Report
	pass   *Pass
	shared SharedLedger // the ledger, if it is one
	tables []*table
	apply  applier
	sql    *sqlCell // nil for a Cell
	// recorder is nil unless the pass is recorded in the target.
	recorder *recorder

	// winding ends when no further chunk is to start. Its cause says why.
	winding  context.Context
	windDown context.CancelCauseFunc
	monitor  *monitor
	debt     debt
	// failedInARow counts chunks.
	failedInARow          int
	consecutiveFailedRows int
	// earlierFailedChunks is how many the ledger had before it was rebuilt.
	earlierFailedChunks int64
}

func (r *run) perform(ctx context.Context) error {
	if r.recorder != nil && r.Course != Help {
		release, err := r.recorder.takeOwnership(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	if r.Course == Nothing {
		return nil
	}
	if err := r.open(ctx); err != nil {
		return err
	}
	r.Control.update(func(s *Snapshot) {
		s.Running, s.Course, s.Tables = true, r.Note, nil
		for _, t := range r.pass.Tables {
			s.Tables = append(s.Tables, progressOf(t))
		}
	})
	defer r.Control.update(func(s *Snapshot) { s.Running, s.Hold, s.InFlight = false, "", 0 })

	var helpers sync.WaitGroup
	defer helpers.Wait()
	r.winding, r.windDown = context.WithCancelCause(ctx)
	defer r.windDown(nil)
	helpers.Go(func() {
		select {
		case <-r.WindDown:
			r.windDown(ErrInterrupted)
		case <-r.winding.Done():
		}
	})
	r.monitor = startMonitor(r.winding, &helpers, []*pool.Pool{r.Source, r.Target}, r.Replicas, func() bool {
		return r.Control.Snapshot().Override.Over(r.Limits).MaxThreadsRunning > 0
	})

	if before := r.pass.done(); r.shared != nil && r.Course != Help {
		defer func() { r.Rows = max(r.Rows, r.pass.done()-before) }()
	}
	for position := range r.tables {
		if err := r.walkTable(ctx, position); err != nil {
			return err
		}
	}
	if r.Course == Help {
		return nil
	}
	return r.end(ctx)
}

// open makes the pass ready for claims.
func (r *run) open(ctx context.Context) (err error) {
	switch {
	case r.Course == Help:
	case r.recorder != nil:
		err = r.recorder.rebuildLedger(ctx)
	case r.Course == NewPass:
		err = r.Ledger.Begin(ctx, *r.pass)
	default:
		err = r.Ledger.Reopen(ctx, r.pass.ID)
	}
	if err != nil {
		return err
	}
	return r.refresh(ctx)
}

// refresh reads the pass again, even if the run has been stopped.
func (r *run) refresh(ctx context.Context) error {
	pass, err := r.Ledger.Latest(context.WithoutCancel(ctx), r.Name)
	if err != nil {
		return err
	} else if pass == nil || pass.ID != r.pass.ID {
		return fmt.Errorf("pass %s has been replaced", r.pass.ID)
	}
	r.pass = pass
	return nil
}

func (r *run) end(ctx context.Context) error {
	if r.recorder != nil {
		if err := r.recorder.endPass(ctx); err != nil {
			return err
		}
		defer r.recorder.pruneFormat1Checkpoints(ctx)
	}
	if err := r.Ledger.End(context.WithoutCancel(ctx), r.pass.ID); err != nil {
		return err
	}
	chunks, rows := r.pass.failed()
	if chunks+rows == 0 {
		return nil
	}
	err := fmt.Errorf("%s %w", describeFailed(chunks, rows), ErrFailed)
	if first, _ := r.Ledger.Failures(context.WithoutCancel(ctx), r.Name, 1); len(first) > 0 {
		err = fmt.Errorf("%w, starting with %s in %s: %s", err, first[0].Key(), first[0].Table, first[0].Error)
	}
	return err
}

// limits returns those in effect now.
func (r *run) limits(o Override) Limits {
	l := o.Over(r.Limits)
	switch {
	case r.locksSQLite():
		l.Concurrency = 1 // the file has one writer
	case l.Concurrency > 0:
	case r.Capacity != nil:
		l.Concurrency = max(1, r.Capacity()) // one chunk waits for the first worker
	case r.sql != nil:
		// One connection is left for the walker.
		l.Concurrency = max(1, min(DefaultConcurrency, r.Target.Config().Size-1, r.Source.Config().Size-1))
	default:
		l.Concurrency = DefaultConcurrency
	}
	return l
}

// cellsHere returns this host's share of the cells, so that the first host does not take them all.
func (r *run) cellsHere(l Limits, o Override) int {
	if r.shared == nil || r.followsCapacity(o) {
		return l.Concurrency
	}
	hosts := r.shared.Hosts()
	return (l.Concurrency + hosts - 1) / hosts
}

// followsCapacity says that each host's own workers limit its cells.
func (r *run) followsCapacity(o Override) bool {
	return r.Capacity != nil && o.Over(r.Limits).Concurrency == 0
}

// claim takes a chunk. With a shared ledger it may be held by the work of other hosts.
func (r *run) claim(table int) (chunk *Chunk, hold string, err error) {
	if r.shared == nil {
		chunk, err = r.Ledger.Claim(r.winding, r.pass.ID, table)
		return chunk, "", err
	}
	o := r.Control.Snapshot().Override
	limits := r.limits(o)
	if r.followsCapacity(o) {
		limits.Concurrency = 0
	}
	return r.shared.ClaimWithin(r.winding, r.pass.ID, table, limits)
}

func (r *run) locksSQLite() bool {
	return r.sql != nil && (r.Target.Kind() == pool.SQLite || r.DeleteSource && r.Source.Kind() == pool.SQLite)
}
