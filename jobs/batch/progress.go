package batch

import (
	"cmp"
	"context"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

// Progress is how far a pass has come in one table.
type Progress struct {
	Table string
	// Rows includes those that earlier runs of the pass handled.
	Rows int64
	// Total is 0 until the rows have been counted.
	Total         int64
	RowsPerSecond float64
	// Done says that nothing is left in the table but what failed.
	Done bool
}

// DefaultProgressEvery is the time between reports of progress.
const DefaultProgressEvery = time.Second

// countAfter spares a short pass the count, which reads the rest of the table once more.
const countAfter = 2 * time.Second

func (w *walk) track(change func(*Progress)) (now Progress) {
	w.Control.update(func(s *Snapshot) {
		p := &s.Tables[w.position]
		if change(p); p.Total > 0 {
			p.Total = max(p.Total, p.Rows)
		}
		now = *p
	})
	return now
}

// count finds the total. It is only for show, so it may fail.
func (w *walk) count(ctx context.Context) {
	// With one connection, the chunks would wait for it.
	if w.Source.Config().Size == 1 || !backoff.Sleep(ctx, countAfter) {
		return
	}
	if state := w.state.Load(); !state.walked() {
		if n, err := w.table.count(ctx, Range{After: state.Cursor, Through: state.End}); err == nil && !w.state.Load().walked() {
			w.track(func(p *Progress) { p.Total = state.Planned + n })
		}
	}
}

// report tells of progress until ctx ends, with a rate that follows the last few reports.
func (w *walk) report(ctx context.Context) {
	const weightOfLatest = 0.3
	rows, at := w.track(func(*Progress) {}).Rows, time.Now()
	for backoff.Sleep(ctx, cmp.Or(w.ProgressEvery, DefaultProgressEvery)) {
		w.Progress(w.track(func(p *Progress) {
			latest := float64(p.Rows-rows) / time.Since(at).Seconds()
			p.RowsPerSecond = weightOfLatest*latest + (1-weightOfLatest)*cmp.Or(p.RowsPerSecond, latest)
			rows, at = p.Rows, time.Now()
		}))
	}
}

func progressOf(t TableState) Progress {
	p := Progress{Table: t.Name, Rows: t.Done, Done: t.finished()}
	if p.Done && t.FailedChunks+t.FailedRows == 0 {
		p.Total = t.Done
	} else if t.walked() {
		p.Total = max(t.Planned, t.Done)
	}
	return p
}
