package batch

import (
	"context"
	"fmt"
	"slices"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A rowSample is one source row as it was before a chunk changed it. Samples reveal a table
// that was restored from a backup while its checkpoints were not.
type rowSample struct {
	Key    Key    `json:"key"`
	Before digest `json:"before"`
}

// sampleWindows keeps the first and the last samples of a pass. A restore reverts the last
// ones, unless the pass went on after it.
type sampleWindows struct{ first, last []rowSample }

func (w *sampleWindows) add(sample *rowSample) {
	const windowSize = 16
	if sample == nil {
		return
	}
	if len(w.first) < windowSize {
		w.first = append(w.first, *sample)
	}
	w.last = append(w.last[max(0, len(w.last)-windowSize+1):], *sample)
}

// hashRow returns the zero digest if the table has no such row.
func (t *table) hashRow(ctx context.Context, db pool.Querier, key Key) (sum digest, err error) {
	q := newQuery(t.db.Kind()).write("SELECT ").selected(t.sampledColumns).write(" FROM ").table(t.Name).write(" WHERE ")
	_, err = db.Query(ctx, q.within(t.key, Range{Through: key, Single: true}, inAnyOrder).statement(), func(row pool.Row) error {
		sum = digestOf(row.Values)
		return nil
	})
	return sum, err
}

// sampleChange runs change, and returns a sample if that changed the row with this key.
func (t *table) sampleChange(ctx context.Context, tx pool.Querier, key Key, change func() error) (*rowSample, error) {
	if t.sampledColumns == nil {
		return nil, change()
	}
	before, err := t.hashRow(ctx, tx, key)
	if err != nil {
		return nil, err
	}
	if err := change(); err != nil {
		return nil, err
	}
	after, err := t.hashRow(ctx, tx, key)
	if err != nil || after == before {
		return nil, err
	}
	return &rowSample{key, before}, nil
}

// chooseSampledColumns enables sampling if the cell changes t itself, and the user may read all of it.
func (c *sqlCell) chooseSampledColumns(ctx context.Context, t *table) error {
	changesSource := c.deletion != nil && c.sharesTransaction(t) ||
		c.statements.uses(chunkSlot) && slices.Contains(c.statements.writtenTables(t.Name), t.Name)
	if c.log == nil || c.spec.SkipVerification || !changesSource {
		return nil
	}
	t.sampledColumns = t.allColumns
	_, err := t.hashRow(ctx, c.target, make(Key, len(t.key)))
	if err != nil && !pool.Transient(err) {
		t.sampledColumns, err = nil, nil
	}
	return err
}

// checkNotRestored fails if all samples of a window are again as they were before the pass.
func (t *table) checkNotRestored(ctx context.Context, db pool.Querier, samples sampleWindows) error {
	if t.sampledColumns == nil {
		return nil
	}
	for _, window := range [][]rowSample{samples.first, samples.last} {
		reverted := len(window) > 0
		for _, sample := range window {
			current, err := t.hashRow(ctx, db, sample.Key)
			if err != nil {
				return err
			}
			reverted = reverted && current == sample.Before
		}
		if reverted {
			return fmt.Errorf("%w: rows of %s that it changed, such as %s, have their old values again, as after a restore from a backup; "+
				"start over with --fresh, or set batch.verify = false if the application reverts them",
				ErrProgressLost, t.Name, Range{Through: window[0].Key, Single: true}.Describe(namesOf(t.key)))
		}
	}
	return nil
}
