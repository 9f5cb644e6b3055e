package batch

import (
	"context"
	"fmt"
)

// A Preview is what a run would do.
type Preview struct {
	Course Course
	// Note is the course in words.
	Note   string
	Tables []TablePreview
}

// A TablePreview is what a run would do to one table.
type TablePreview struct {
	Name string
	Key  []string
	// Rows counts those that match now, and that the pass has yet to handle.
	Rows int64
	// SQL has the statements for one chunk, with its values as parameters.
	SQL []string
}

// DryRun makes the checks of [Batch.Run], and counts rows. It changes nothing, and creates no table.
func (b Batch) DryRun(ctx context.Context, occasion Occasion) (Preview, error) {
	if b.Ledger == nil {
		return Preview{}, errNoLedger
	} else if err := b.settle(); err != nil {
		return Preview{}, err
	}
	r, err := b.prepare(ctx, occasion)
	if err == nil && (r.Course == Resume || r.Course == RetryFailed) && r.recorder != nil && !r.recorder.importsPrevious {
		err = r.recorder.loadProgress(ctx)
	}
	if err != nil {
		return Preview{}, err
	}
	preview := Preview{Course: r.Course, Note: r.Note}
	for i, t := range r.tables {
		state := r.pass.Tables[i]
		var ahead, behind int64
		if !state.walked() {
			if ahead, err = t.count(ctx, Range{After: state.Cursor, Through: state.End}); err != nil {
				return preview, fmt.Errorf("table %s: %w", t.Name, err)
			}
		}
		if state.Open+state.FailedChunks+state.FailedRows > 0 {
			behind = max(0, state.Planned-state.Done)
		}
		preview.Tables = append(preview.Tables, TablePreview{t.Name, state.KeyColumns, ahead + behind, r.sampleSQL(t)})
	}
	return preview, nil
}

func (r *run) sampleSQL(t *table) (sql []string) {
	bounds := Range{After: make(Key, len(t.key)), Through: make(Key, len(t.key))}
	bounds.After[0].Bytes = []byte("differs") // a shared first value would give a special form
	read := t
	switch {
	case r.sql == nil:
		return []string{t.selectIn(t.columns, bounds).statement().SQL}
	case r.sql.byRange():
		return []string{r.sql.rangeStatement(t, bounds).SQL}
	case !r.sql.statements.uses(rowsSlot):
		read = t.showing(t.key)
	}
	sql = append(sql, newReader(read, Chunk{Range: bounds}, r.sql.locksRows()).statement().SQL)
	for _, statement := range r.sql.statements {
		sql = append(sql, statement.forRows(r.Target.Kind(), t, t.blankRow()).SQL)
	}
	if r.sql.deletion != nil {
		sql = append(sql, r.sql.deletion.forRows(r.Source.Kind(), t, t.blankRow()).SQL)
	}
	return sql
}
