package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/jobs/pool"
)

// An ending is what a chunk's goroutine has to tell.
type ending struct {
	chunk Chunk
	Outcome
	samples  []sample
	duration time.Duration
	// unsettled leaves the chunk to the next run.
	unsettled bool
}

// newChunkSplitter runs in the walk's goroutine.
func (w *walk) newChunkSplitter(ctx context.Context, chunk Chunk) *chunkSplitter {
	ctx = pool.WithPatience(ctx, max(background.LockWait, 3*w.usual/2))
	s := &chunkSplitter{walk: w, chunk: chunk, partSizer: w.sizer, recordedThrough: chunk.After, nextAfter: chunk.After}
	s.attemptPart = func(p part) (applied, error) { return w.attempt(ctx, p) }
	// The gap that several chunks have left is not applied in one transaction.
	if w.recorder != nil && chunk.Rows > int64(cmp.Or(w.ChunkSize, 4*w.sizer.rows)) {
		s.partRows = int64(cmp.Or(w.ChunkSize, w.sizer.rows))
	}
	return s
}

// work applies a chunk, with its retries, and records the outcome. It runs in the chunk's own goroutine.
func (w *walk) work(ctx context.Context, splitter *chunkSplitter) ending {
	e := ending{chunk: splitter.chunk}
	err := backoff.Retry{Times: w.Retries, Delay: w.RetryDelay}.Do(w.winding,
		func(attempt int) error { return splitter.applyRemaining(attempt > w.Retries) },
		func(err error, _ time.Duration) bool { return w.isRepeatable(err) })
	e.Outcome, e.samples, e.duration = splitter.total, splitter.samples, splitter.duration
	if _, fatal := errors.AsType[fatalError](err); fatal {
		w.windDown(fmt.Errorf("table %s: %w", w.table.Name, err))
	}
	if err != nil {
		// It may have failed only because the run is ending, or have had retries left.
		e.Error, e.FailedRows, e.unsettled = clip(err.Error()), nil, w.winding.Err() != nil
	}
	if !e.unsettled {
		if err := w.Ledger.Finish(context.WithoutCancel(ctx), e.chunk, e.Outcome); err != nil {
			w.windDown(err)
		}
	}
	return e
}

func (w *walk) attempt(ctx context.Context, p part) (applied, error) {
	if w.ChunkTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, w.ChunkTimeout, fmt.Errorf("it took longer than chunk_timeout of %s", duration.Format(w.ChunkTimeout)))
		defer cancel()
	}
	return w.apply(ctx, w.table, p)
}
