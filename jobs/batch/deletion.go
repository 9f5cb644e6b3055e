package batch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

const allowSideEffectsHint = "or set batch.allow_delete_side_effects = true"

// A dependent is a table whose rows a foreign key would delete or change, though they were not copied.
type dependent struct {
	name string
	// finder selects its rows that refer to those in {chunk}.
	finder template
}

// deleteRows deletes exactly these rows from the source, if delete_source asks for it.
func (c *sqlCell) deleteRows(ctx context.Context, source pool.Querier, t *table, rows Rows) error {
	if c.deletion == nil || rows.Len() == 0 {
		return nil
	}
	for _, d := range t.dependents {
		if referring, err := d.finder.run(ctx, source, t.db.Kind(), rows); err != nil {
			return err
		} else if referring > 0 {
			return dataError{fmt.Errorf("a foreign key would delete or change rows of %s that were not copied: archive or delete those first, %s", d.name, allowSideEffectsHint)}
		}
	}
	deleted, err := c.deletion.run(ctx, source, t.db.Kind(), rows)
	if err != nil {
		return err
	}
	// A row that a foreign key of its own table deletes first is not counted.
	mayUndercount := c.spec.AllowDeleteSideEffects || slices.ContainsFunc(t.schema.effects.foreignKeys, func(k foreignKey) bool { return k.selfReferencing })
	if expected := int64(rows.Len()); deleted > expected || deleted < expected && !mayUndercount {
		return dataError{fmt.Errorf("the DELETE from the source removed %s in place of %d", counted(deleted, "row"), expected)}
	}
	if err := getDialect(t.db).runDeferredConstraints(ctx, source); err != nil || !mayUndercount {
		return err
	}
	remaining, err := c.remainingRowFinder.run(ctx, source, t.db.Kind(), rows)
	if remaining > 0 {
		return dataError{fmt.Errorf("the DELETE left %s in the source, because of a rule, a trigger or a policy", counted(remaining, "row"))}
	}
	return err
}

// prepareDeletion rejects a DELETE that could lose anything, and sets t.schema and t.dependents.
// The rows of earlier are archived before those of t.
func (c *sqlCell) prepareDeletion(ctx context.Context, t *table, earlier []*table) (err error) {
	// The catalog hides the columns that the user has no privilege on.
	if err := execute(ctx, t.db, newQuery(t.db.Kind()).write("SELECT * FROM ").table(t.Name).write(" WHERE 1 = 0").statement()); err != nil {
		return fmt.Errorf("%w; grant the pool's user SELECT on all of its columns", err)
	}
	if err := (templates{*c.deletion}).explain(ctx, t.db, t); err != nil {
		return err
	}
	if err := checkRollsBack(ctx, t.db, t.Name); err != nil {
		return err
	}
	if t.schema, err = readTableSchema(ctx, t.db, t.db, t.Name, false); err != nil {
		return err
	}
	if err := c.checkWritesElsewhere(ctx, t); err != nil || c.spec.AllowDeleteSideEffects {
		return err
	}
	if err := getDialect(t.db).checkDeleteEffectsVisible(ctx, t.db, t.schema.storage); err != nil {
		return fmt.Errorf("%w, %s", err, allowSideEffectsHint)
	}
	if t.schema, err = readTableSchema(ctx, t.db, t.db, t.Name, true); err != nil {
		return err
	}
	if triggers := t.schema.effects.triggers; len(triggers) > 0 {
		return fmt.Errorf("its %s may change other rows, or keep these: drop it, %s", strings.Join(triggers, " and "), allowSideEffectsHint)
	}
	for _, key := range t.schema.effects.foreignKeys {
		d, err := newDependent(ctx, t, key, earlier)
		if err != nil {
			return fmt.Errorf("%w, %s", err, allowSideEffectsHint)
		}
		t.dependents = append(t.dependents, d)
	}
	return nil
}

func (c *sqlCell) checkWritesElsewhere(ctx context.Context, t *table) error {
	if !c.isOneServer() {
		return nil
	}
	for _, written := range c.statements.writtenTables(t.Name) {
		target, err := getDialect(c.target).readStorage(ctx, c.target, written)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(target.relationIDs, func(id string) bool { return slices.Contains(t.schema.storage.relationIDs, id) }) {
			return fmt.Errorf("the cell writes to this same table in pool %s, so no copy would be left: write to another table or pool", c.target.Config().Name)
		}
	}
	return nil
}

func newDependent(ctx context.Context, t *table, key foreignKey, earlier []*table) (d dependent, err error) {
	isArchivedFirst := slices.ContainsFunc(earlier, func(other *table) bool {
		return key.table == other.schema.storage.name || key.table == other.schema.storage.schema+"."+other.schema.storage.name
	})
	switch {
	case !key.cascades && !key.selfReferencing && !isArchivedFirst:
		return d, fmt.Errorf("a foreign key would clear the references in %s: list that table first", key.table)
	case key.rowsHidden:
		return d, fmt.Errorf("a foreign key would change rows of %s that row-level security hides: use a role with BYPASSRLS", key.table)
	}
	kind := t.db.Kind()
	quoteNames := func(names []string) string {
		q := newQuery(kind)
		return q.each(len(names), ", ", func(i int) { q.name(names[i]) }).text.String()
	}
	sql := fmt.Sprintf("SELECT 1 FROM %s WHERE (%s) IN (SELECT %s FROM {table} WHERE {chunk})", quotedTable(kind, key.table), quoteNames(key.columns), quoteNames(key.referencedColumns))
	if key.selfReferencing {
		sql += " AND NOT {chunk}"
	}
	if kind == pool.MySQL {
		sql += getDialect(t.db).getShareLockClause() // under REPEATABLE READ, a plain read misses new rows
	}
	d.name = key.table
	if d.finder, err = parseTemplate(kind.Syntax(), sql); err != nil {
		return d, err
	}
	if err := (templates{d.finder}).explain(ctx, t.db, t); err != nil {
		return d, fmt.Errorf("a foreign key would change rows of %s, which cannot be read: %w; grant the pool's user SELECT on it", key.table, err)
	}
	return d, nil
}
