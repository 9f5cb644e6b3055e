package batch

import (
	"cmp"
	"context"
	"fmt"

	"github.com/scheduld/scheduld/jobs/pool"
)

// prepareTable has the servers judge the statements, without running them, and returns t
// with all that applying them needs. The rows of earlier are handled before those of t.
func (c *sqlCell) prepareTable(ctx context.Context, t *table, earlier []*table) (*table, error) {
	t, err := c.planCopies(ctx, t)
	if err != nil {
		return nil, err
	}
	if err := c.checkStatements(ctx, t); err != nil {
		return nil, err
	}
	if c.deletion != nil {
		if err := c.prepareDeletion(ctx, t, earlier); err != nil {
			return nil, fmt.Errorf("delete_source cannot delete from it: %w", err)
		}
	}
	if c.deletion != nil && !c.spec.SkipVerification {
		if t.verifier, err = c.newVerifier(ctx, t); err != nil {
			return nil, fmt.Errorf("delete_source cannot verify the copy: %w; change that, or set batch.verify = false to delete unverified", err)
		}
	}
	return t, c.chooseSampledColumns(ctx, t)
}

func (c *sqlCell) checkStatements(ctx context.Context, t *table) error {
	if err := c.statements.checkKeepsKey(t.Name, namesOf(t.key)); err != nil {
		return fmt.Errorf("the cell %w", err)
	}
	if err := c.statements.explain(ctx, c.target, t); err != nil {
		return fmt.Errorf("the cell cannot run: %w; check its sql, and the rights of the pool's user", err)
	}
	if c.locksRows() {
		probe := t.from(newQuery(t.db.Kind()).write("SELECT 1")).write(" WHERE 1 = 0").forUpdate()
		if _, err := t.db.Query(ctx, probe.statement(), nil); err != nil {
			return fmt.Errorf("its rows cannot be locked: %w; grant the pool's user UPDATE on it", err)
		}
	}
	if c.log != nil {
		for _, written := range c.statements.writtenTables(t.Name) {
			if err := checkRollsBack(ctx, c.target, written); err != nil {
				return fmt.Errorf(`%w, or set checkpoint = "local", which may repeat a chunk`, err)
			}
		}
	}
	if c.statements.uses(rowsSlot) {
		return cmp.Or(t.checkCopyZone(ctx, c.target), t.checkCopyCharset(ctx, c.target))
	}
	return nil
}

// explain has the server plan each statement, which needs the same names and rights as running it.
func (c templates) explain(ctx context.Context, db *pool.Pool, t *table) error {
	anyRow := func(q *query) { t.filtered(q.names(t.key[:1]).write(" IS NOT NULL")) }
	for _, statement := range c {
		if statement.explainable() {
			q := statement.render(newQuery(db.Kind()).write(getDialect(db).getExplainPrefix()), t, anyRow, func(q *query) { q.tuples(t.blankRow()) })
			if _, err := db.Query(ctx, q.statement(), nil); err != nil {
				return err
			}
		}
	}
	return nil
}
