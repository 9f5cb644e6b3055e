package batch

import (
	"context"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A walker cuts a table into chunks. A chunk has a limit on its matching rows, and
// lies in a window that limits the rows scanned. With the first alone, a rare filter
// would scan without end; with the second alone, a size learnt where few rows match
// would lock far too many where all do.
type walker struct {
	table *table
	end   Key

	window     Key // where the window ends, or nil for none
	windowCost sample
	windows    sizer
	// dense says that the last chunk was full.
	dense bool
}

func newWalker(t *table, end Key) *walker {
	return &walker{table: t, end: end, windows: sizer{rows: 2000, target: 40 * time.Millisecond}}
}

// cut returns the chunk that follows a key, and how many rows match in it: at most size.
func (w *walker) cut(ctx context.Context, after Key, size int) (r Range, rows int64, err error) {
	opened := w.window == nil
	if opened {
		if last, err := w.cutByNumber(ctx, after, size); err != nil || last != nil {
			return Range{After: after, Through: last}, int64(size), err
		}
		if err := w.openWindow(ctx, after, size); err != nil {
			return r, 0, err
		}
	}
	r = Range{After: after, Through: w.window}
	began := time.Now()
	last, err := w.table.nthKey(ctx, r, size)
	w.windowCost.took += time.Since(began)
	switch {
	case err != nil:
		return r, 0, err
	case last != nil:
		w.dense = true
		return Range{After: after, Through: last}, int64(size), nil
	}
	w.windows, w.window = w.windows.after(w.windowCost), nil
	if !opened && !r.Through.Equal(w.end) {
		return w.cut(ctx, after, size) // a whole window may hold a whole chunk
	}
	w.dense = false
	rows, err = w.table.count(ctx, r)
	return r, rows, err
}

// cutByNumber saves the scan that finds where a window ends: at most n rows have the next
// n values of an integer key. It returns the chunk's last key, or nil if those hold no full chunk.
func (w *walker) cutByNumber(ctx context.Context, after Key, size int) (Key, error) {
	if !w.dense || w.table.filter == "" || !after.isInteger() || !w.end.isInteger() {
		return nil, nil
	}
	from := after[0].Int()
	through := from + int64(w.windowRows(size))
	if overflows := through < from; overflows || through >= w.end[0].Int() {
		return nil, nil
	}
	return w.table.nthKey(ctx, Range{After: after, Through: Key{pool.IntegerValue(through)}}, size)
}

func (w *walker) windowRows(size int) int { return max(w.windows.rows, 2*size) }

func (w *walker) openWindow(ctx context.Context, after Key, size int) (err error) {
	w.windowCost = sample{rows: w.windowRows(size)}
	if w.table.filter != "" {
		w.window, err = w.table.unfiltered().nthKey(ctx, Range{After: after, Through: w.end}, w.windowCost.rows)
	}
	if w.window == nil && err == nil {
		w.window = w.end
	}
	return err
}
