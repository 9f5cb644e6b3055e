package batch

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// A Cell works on rows. After a crash it may get again those that it was working on.
type Cell interface {
	// Definition changes when the cell's work does, so that no pass is resumed with another.
	Definition() string
	// Process is called from several goroutines. An error fails all the rows of the
	// chunk, unless [Spec.Idempotent] lets it be split; a RowError fails only one. It stops once ctx ends.
	Process(ctx context.Context, rows Rows) ([]RowError, error)
}

// ErrCellUnavailable marks an error of a [Cell] that no row caused, so that splitting the chunk cannot help.
var ErrCellUnavailable = errors.New("the handler is unavailable")

// A RowError is the failure of a single row.
type RowError struct {
	// Index is the row's place in its [Rows], from 0.
	Index int    `json:"index"`
	Error string `json:"error"`
}

// CellFunc makes a function a [Cell] whose definition never changes.
type CellFunc func(ctx context.Context, rows Rows) ([]RowError, error)

// Definition implements [Cell].
func (CellFunc) Definition() string { return "" }

// Process calls f.
func (f CellFunc) Process(ctx context.Context, rows Rows) ([]RowError, error) { return f(ctx, rows) }

// An applier makes one attempt at a part of a chunk.
type applier func(ctx context.Context, t *table, p part) (applied, error)

// applied is what came of an attempt that succeeded.
type applied struct {
	Outcome
	// size is the memory that its rows took.
	size int
}

// cellError hides a cell's error from the retries that are meant for the batch's own statements.
type cellError struct{ error }

// feed gives a chunk's rows to a cell. It holds no connection while the cell works.
func feed(cell Cell) applier {
	return func(ctx context.Context, t *table, p part) (done applied, err error) {
		if p.Rows == 0 {
			return done, nil
		}
		r := newReader(t, p.Chunk, false)
		err = r.each(ctx, t.db, func(rows Rows) error {
			failures, err := cell.Process(ctx, rows)
			if err != nil {
				return cellError{err}
			}
			failed := map[int]bool{}
			for _, f := range failures {
				if f.Index < 0 || f.Index >= rows.Len() {
					return fmt.Errorf("the cell names the failed row %d, but its rows are 0 to %d", f.Index, rows.Len()-1)
				}
				if !failed[f.Index] {
					failed[f.Index] = true
					done.FailedRows = append(done.FailedRows, FailedRow{cloneKey(rows.key(f.Index)), clip(f.Error)})
				}
			}
			done.Rows += int64(rows.Len() - len(failed))
			return nil
		})
		done.size = r.size
		return done, err
	}
}

// clip makes an error fit to be stored.
func clip(text string) string {
	const limit = 2000
	text = strings.ReplaceAll(text, "\x00", "")
	switch {
	case text == "":
		return "failed"
	case len(text) > limit:
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
