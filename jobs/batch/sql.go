package batch

import (
	"context"
	"slices"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

// background has a chunk that waits for a lock give up those that it holds, and try again.
var background = pool.TxOptions{LockWait: 100 * time.Millisecond}

// forWriting returns the context for a chunk's writes. [pool.WithPatience] can mistake a slow
// write for a blocked one, and would then stop every attempt. So for a chunk that is tried
// again, it applies only while the locks are taken.
func forWriting(ctx context.Context, chunk Chunk) context.Context {
	if chunk.FailedBefore {
		return pool.WithPatience(ctx, 0)
	}
	return ctx
}

// A sqlCell applies each part of a chunk in one transaction on its target.
type sqlCell struct {
	spec       Spec
	statements templates
	target     *pool.Pool
	// log is nil if a chunk may repeat.
	log *checkpointLog
	// deletion is nil unless the copied rows are to be deleted.
	deletion           *template
	remainingRowFinder template

	sourceIdentity, targetIdentity databaseIdentity
}

func newSQLCell(ctx context.Context, b *Batch) (c *sqlCell, err error) {
	c = &sqlCell{spec: b.Spec, target: b.Target}
	if !b.LocalCheckpoint {
		c.log = &checkpointLog{checkpointStore: checkpointStore{b.Target}, job: b.Name}
	}
	if c.statements, err = parseCell(b.Target.Kind().Syntax(), b.SQL); err != nil {
		return nil, err
	}
	if b.DeleteSource {
		own, err := parseCell(b.Source.Kind().Syntax(), []string{"DELETE FROM {table} WHERE {chunk}", "SELECT 1 FROM {table} WHERE {chunk}"})
		if err != nil {
			return nil, err
		}
		c.deletion, c.remainingRowFinder = &own[0], own[1]
	}
	if c.targetIdentity, err = readDatabaseIdentity(ctx, b.Target); err != nil {
		return nil, err
	}
	c.sourceIdentity = c.targetIdentity
	if b.Source != b.Target {
		c.sourceIdentity, err = readDatabaseIdentity(ctx, b.Source)
	}
	return c, err
}

// byRange reports whether the cell needs neither rows nor keys read for it.
func (c *sqlCell) byRange() bool { return len(c.statements) == 1 && !c.statements.uses(rowsSlot) }

// locksRows reports whether the rows are named again after they were read.
func (c *sqlCell) locksRows() bool {
	return c.deletion != nil || !c.byRange() && c.statements.uses(chunkSlot)
}

func (c *sqlCell) isOneServer() bool { return c.sourceIdentity.Instance == c.targetIdentity.Instance }

// sharesTransaction reports whether t is read in the target's transaction. Two pools on one
// SQLite file would wait for each other's lock.
func (c *sqlCell) sharesTransaction(t *table) bool {
	return t.db == c.target || t.db.Kind() == pool.SQLite && c.isOneServer()
}

func (c *sqlCell) apply(ctx context.Context, t *table, p part) (applied, error) {
	switch {
	case p.checkpoint.State == stateCopied:
		return c.finishMove(ctx, t, p)
	case p.Rows == 0:
		return applied{}, c.recordEmptyPart(ctx, p)
	case c.byRange():
		return c.applyToRange(ctx, t, p)
	case !c.statements.uses(rowsSlot):
		return c.applyInPlace(ctx, t.showing(t.key), t, p)
	case c.sharesTransaction(t):
		return c.applyInPlace(ctx, t, t, p)
	case c.deletion != nil:
		return c.moveAcrossPools(ctx, t, p)
	}
	return c.copyAcrossPools(ctx, t, p)
}

func (c *sqlCell) recordEmptyPart(ctx context.Context, p part) error {
	if c.log == nil {
		return nil
	}
	p.checkpoint.State = stateDone
	return c.target.Transact(ctx, background, func(ctx context.Context, tx *pool.Tx) error {
		return c.log.claimPart(ctx, tx, p.Table, p.checkpoint)
	})
}

// runPartTransaction runs write, and commits it with the checkpoint that write has filled in.
// It returns errAppliedEarlier if the part has a checkpoint already.
func (c *sqlCell) runPartTransaction(ctx context.Context, t *table, p part, write func(context.Context, *pool.Tx, *checkpoint) error) (checkpoint, error) {
	result := p.checkpoint
	result.State = stateDone
	err := c.target.Transact(ctx, background, func(ctx context.Context, tx *pool.Tx) (err error) {
		if c.log == nil {
			return write(ctx, tx, &result)
		}
		started := p.checkpoint
		started.FailedRows = nil
		if err := c.log.claimPart(ctx, tx, p.Table, started); err != nil {
			return err
		}
		if result.Sample, err = t.sampleChange(ctx, tx, p.Through, func() error { return write(ctx, tx, &result) }); err != nil {
			return err
		}
		return c.log.updateCheckpoint(forWriting(ctx, p.Chunk), tx, p.Table, result)
	})
	return result, err
}

func (c *sqlCell) rangeStatement(t *table, r Range) pool.Statement {
	return c.statements[0].render(newQuery(c.target.Kind()), t, func(q *query) { t.filtered(q.within(t.key, r, inAnyOrder)) }, nil).statement()
}

func (c *sqlCell) applyToRange(ctx context.Context, t *table, p part) (applied, error) {
	committed, err := c.runPartTransaction(ctx, t, p, func(ctx context.Context, tx *pool.Tx, result *checkpoint) error {
		if p.FailedBefore && t.db.Kind() == pool.MySQL && t.db == c.target && slices.Contains(c.statements.writtenTables(t.Name), t.Name) {
			// See forWriting: the locks are taken by a statement of their own.
			lock := t.from(newQuery(pool.MySQL).write("SELECT COUNT(*)")).write(" WHERE ").within(t.key, p.Range, inAnyOrder)
			if err := execute(ctx, tx, t.filtered(lock).forUpdate().statement()); err != nil {
				return err
			}
		}
		checksScope := c.mayLeaveChunk(c.statements[0], t)
		result.Rows = p.Rows
		if checksScope {
			current, err := t.countOn(forWriting(ctx, p.Chunk), tx, p.Range)
			if err != nil {
				return err
			}
			result.Rows = max(p.Rows, current)
		}
		counts, err := tx.Query(forWriting(ctx, p.Chunk), c.rangeStatement(t, p.Range), nil)
		if err == nil && checksScope {
			err = checkChangedRowCount(c.statements[0], counts.Affected, result.Rows)
		}
		// MySQL does not count a row that an UPDATE leaves as it was.
		if verb := c.statements[0].Verb; verb == "DELETE" || verb == "UPDATE" && c.target.Kind() != pool.MySQL {
			result.Rows = counts.Affected
		}
		return err
	})
	return applied{Rows: committed.Rows}, err
}

// applyInPlace reads in the part's own transaction. Where a statement names the rows
// again it locks them, so that each sees the same ones whatever the others change.
func (c *sqlCell) applyInPlace(ctx context.Context, read, t *table, p part) (applied, error) {
	r := newReader(read, p.Chunk, c.locksRows())
	committed, err := c.runPartTransaction(ctx, t, p, func(ctx context.Context, tx *pool.Tx, result *checkpoint) error {
		err := c.writeRows(ctx, tx, tx, t, r, p, result)
		if err == nil && c.deletion != nil {
			_, err = c.checkSchemasUnchanged(forWriting(ctx, p.Chunk), tx, tx, t)
		}
		return err
	})
	return applied{Rows: committed.Rows, size: r.size}, err
}

func (c *sqlCell) copyAcrossPools(ctx context.Context, t *table, p part) (applied, error) {
	r := newReader(t, p.Chunk, false)
	if err := r.prefetch(ctx, t.db); err != nil {
		return applied{}, err
	}
	committed, err := c.runPartTransaction(ctx, t, p, func(ctx context.Context, tx *pool.Tx, result *checkpoint) error {
		return c.writeRows(ctx, t.db, tx, t, r, p, result)
	})
	return applied{Rows: committed.Rows, size: r.size}, err
}

// writeRows applies the cell to the rows that r reads from source, and counts them in result. With
// delete_source it deletes them before target commits, so that none is copied that cannot go.
func (c *sqlCell) writeRows(ctx context.Context, source, target pool.Querier, t *table, r *reader, p part, result *checkpoint) error {
	for _, setting := range t.targetSettings {
		if err := execute(ctx, target, pool.Statement{SQL: setting}); err != nil {
			return err
		}
	}
	return r.each(ctx, source, func(rows Rows) error {
		rows = rows.excludeFailed(p.checkpoint.FailedRows)
		if rows.Len() == 0 {
			return nil
		}
		result.Rows += int64(rows.Len())
		if result.State == stateCopied && c.log != nil {
			result.RowDigests = result.RowDigests.appendRows(rows)
		}
		ctx := forWriting(ctx, p.Chunk)
		if t.verifier != nil {
			return c.moveVerifiedRows(ctx, source, target, t, rows)
		}
		if err := c.runStatements(ctx, target, t, rows); err != nil {
			return err
		}
		return c.deleteRows(ctx, source, t, rows)
	})
}

func (c *sqlCell) runStatements(ctx context.Context, tx pool.Querier, t *table, rows Rows) (err error) {
	for i, statement := range c.statements {
		encoded, checksWarnings := rows, false
		if statement.uses(rowsSlot) {
			if encoded, err = t.copyPlans[i].encoder.encodeRows(rows); err != nil {
				return err
			}
			checksWarnings = t.copyPlans[i].checksWarnings
		}
		checksScope := c.mayLeaveChunk(statement, t)
		for subset := range encoded.parts(statement.maxRows(t)) {
			counts, err := tx.Query(ctx, statement.forRows(c.target.Kind(), t, subset), nil)
			if err == nil && checksScope {
				err = checkChangedRowCount(statement, counts.Affected, int64(rows.Len()))
			}
			if err == nil && checksWarnings {
				err = checkWarnings(ctx, tx)
			}
			if err != nil {
				return err
			}
			if !statement.perChunk() {
				break
			}
		}
	}
	return nil
}

// run applies the statement to the rows, in as many pieces as the server's limits demand.
// It returns the number of rows that were changed or returned.
func (t template) run(ctx context.Context, db pool.Querier, kind pool.Kind, rows Rows) (rowCount int64, err error) {
	for subset := range rows.parts(t.maxRows(rows.table)) {
		result, err := db.Query(ctx, t.forRows(kind, rows.table, subset), nil)
		if err != nil {
			return rowCount, err
		}
		rowCount += result.Rows()
	}
	return rowCount, nil
}
