package batch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A copyPlan says how one statement with {rows} writes the rows of one table.
type copyPlan struct {
	// insert is nil if the statement has another form. Then the target's columns are unknown.
	insert  *insertStatement
	target  catalog
	pairs   []columnPair
	encoder rowEncoder
	// checksWarnings means that MySQL reports a truncated value as a warning only.
	checksWarnings bool
}

// A columnPair is a source column and the target column that receives it.
type columnPair struct {
	source, target column
	// sourceIndex and sourceAuxiliaryIndex are positions in a source row. The second is 0 for none.
	sourceIndex, sourceAuxiliaryIndex int
}

// planCopies adapts t to the tables that its rows are copied to, and sets t.copyPlans.
func (c *sqlCell) planCopies(ctx context.Context, t *table) (*table, error) {
	if !c.statements.uses(rowsSlot) {
		return t, nil
	}
	plans := make([]*copyPlan, len(c.statements))
	for i, statement := range c.statements {
		if !statement.uses(rowsSlot) {
			continue
		}
		plans[i] = &copyPlan{insert: statement.parseInsert()}
		for _, written := range (templates{statement}).writtenTables(t.Name) {
			// The user may have no privilege to read it, and EXPLAIN reports a missing table.
			var err error
			if plans[i].target, err = readCatalog(ctx, c.target, written); pool.Transient(err) {
				return nil, err
			}
		}
	}
	t, err := c.chooseCopiedColumns(ctx, t, plans[slices.IndexFunc(plans, func(p *copyPlan) bool { return p != nil })].target)
	if err != nil {
		return nil, err
	}
	t.copyPlans = plans
	for _, plan := range plans {
		if plan == nil {
			continue
		}
		plan.pairColumns(t)
		if err := plan.checkColumnOrder(t); err != nil && !c.spec.SkipVerification {
			return nil, err
		}
		if plan.encoder, err = c.newRowEncoder(ctx, t, plan.pairs); err != nil {
			return nil, err
		}
		if err := c.checkSQLMode(ctx, plan); err != nil {
			return nil, err
		}
	}
	t.targetSettings, err = c.matchTextSettings(ctx, t)
	return t, err
}

// chooseCopiedColumns leaves out of the default {columns} those that are discarded, and those
// that the target generates. It also rejects a key that the target would renumber.
func (c *sqlCell) chooseCopiedColumns(ctx context.Context, t *table, target catalog) (*table, error) {
	discarded, err := catalog{columns: t.allColumns}.lookUp(t.DiscardColumns)
	if err != nil {
		return nil, fmt.Errorf("discard_columns: %w", err)
	}
	var copied, generatedByTarget []column
	for _, col := range t.columns[:t.shown] {
		namesake, _ := target.lookUp([]string{col.name})
		switch {
		case len(t.Columns) == 0 && slices.Contains(discarded, col):
			continue
		case namesake == nil:
		case namesake[0].generated && len(t.Columns) == 0 && c.statements.uses(columnsSlot):
			if !col.generated {
				generatedByTarget = append(generatedByTarget, col)
			}
			continue
		case namesake[0].numbered && col == t.key[0]:
			if err := t.checkKeepsZero(ctx, c.target); err != nil {
				return nil, err
			}
		}
		copied = append(copied, col)
	}
	if c.deletion == nil {
		return t.showing(copied).withAuxiliaryColumns(nil), nil
	}
	accountedFor := slices.Concat(copied, discarded, generatedByTarget)
	omitted := slices.DeleteFunc(slices.Clone(t.allColumns), func(col column) bool { return col.generated || slices.Contains(accountedFor, col) })
	if len(omitted) > 0 {
		return nil, fmt.Errorf("delete_source would lose the values of %s: add them to columns, or name them in discard_columns", strings.Join(namesOf(omitted), ", "))
	}
	return t.showing(copied).withAuxiliaryColumns(generatedByTarget), nil
}

// withAuxiliaryColumns returns a copy of t that also reads generatedByTarget, and each [column.auxiliaryAs].
func (t table) withAuxiliaryColumns(generatedByTarget []column) *table {
	t.generatedByTarget = generatedByTarget
	t.columns = slices.Concat(t.columns, generatedByTarget)
	for _, col := range slices.Concat(t.columns[:t.shown], generatedByTarget) {
		if col.auxiliaryAs != "" {
			t.columns = append(t.columns, col.getAuxiliary())
		}
	}
	return &t
}

func (c column) getAuxiliary() column { return column{name: c.name, readAs: c.auxiliaryAs} }

func (t *table) newColumnPair(source, target column) columnPair {
	return columnPair{source, target, slices.Index(t.columns, source), max(0, slices.Index(t.columns, source.getAuxiliary()))}
}

func (p *copyPlan) pairColumns(t *table) {
	var targets []column
	switch {
	case p.insert == nil:
	case !p.insert.hasColumnList:
		targets = slices.DeleteFunc(slices.Clone(p.target.columns), func(col column) bool { return col.invisible })
	case p.insert.columnNames == nil:
		targets, _ = p.target.lookUp(namesOf(t.columns[:t.shown])) // EXPLAIN reports a missing column
	default:
		targets, _ = p.target.lookUp(p.insert.columnNames)
	}
	if len(targets) != t.shown {
		targets = make([]column, t.shown)
	}
	for i, target := range targets {
		p.pairs = append(p.pairs, t.newColumnPair(t.columns[i], target))
	}
}

// checkColumnOrder rejects a statement that puts one column's values under the name of another.
func (p *copyPlan) checkColumnOrder(t *table) error {
	copied := t.columns[:t.shown]
	for _, pair := range p.pairs {
		isTargetsNamesake := func(col column) bool { return strings.EqualFold(col.name, pair.target.name) }
		if !isTargetsNamesake(pair.source) && slices.ContainsFunc(copied, isTargetsNamesake) {
			return fmt.Errorf("its column %s would be stored in %s, since {rows} has the order %s: write ({columns}), or set batch.verify = false if that is meant",
				pair.source.name, pair.target.name, tuple(namesOf(copied)))
		}
	}
	return nil
}

// checkSQLMode deals with the MySQL modes under which an INSERT alters values and succeeds.
func (c *sqlCell) checkSQLMode(ctx context.Context, plan *copyPlan) error {
	if c.target.Kind() != pool.MySQL || c.spec.SkipVerification || c.deletion != nil {
		return nil
	}
	modes, err := fetchColumn(ctx, c.target, "SELECT @@sql_mode")
	if err != nil {
		return err
	}
	if strings.Contains(modes[0], "EMPTY_STRING_IS_NULL") {
		return fmt.Errorf("the sql_mode of pool %s has EMPTY_STRING_IS_NULL, which would alter copied text: set another sql_mode in its url", c.target.Config().Name)
	}
	plan.checksWarnings = !strings.Contains(modes[0], "STRICT_") || plan.insert != nil && plan.insert.ignoresErrors
	return nil
}

// checkWarnings fails if the last statement of a MySQL transaction altered a value.
func checkWarnings(ctx context.Context, tx pool.Querier) error {
	// NULL in a NOT NULL column, out of range, truncated, invalid or too long; a row that IGNORE
	// skipped for its foreign key, partition or CHECK
	alterationCodes := []string{"1048", "1263", "1264", "1265", "1292", "1299", "1300", "1366", "1406", "1452", "1526", "3819", "4025"}
	warnings, err := fetch(ctx, tx, "SHOW WARNINGS")
	for _, warning := range warnings {
		if level, code, message := warning[0], warning[1], warning[2]; level == "Warning" && slices.Contains(alterationCodes, code) {
			return dataError{fmt.Errorf("the target would alter or skip a row: %s", message)}
		}
	}
	return err
}

// matchTextSettings returns the statements that make a PostgreSQL target read and print
// intervals, money and arrays as a PostgreSQL source prints them.
func (c *sqlCell) matchTextSettings(ctx context.Context, t *table) (statements []string, err error) {
	copied := t.columns[:t.shown]
	if t.db.Kind() != pool.Postgres || c.target.Kind() != pool.Postgres || !slices.ContainsFunc(copied, func(col column) bool { return col.class == classOther }) {
		return nil, nil
	}
	names := []string{"IntervalStyle", "array_nulls", "bytea_output"}
	if slices.ContainsFunc(copied, func(col column) bool { return strings.HasSuffix(col.typeName, "money") }) {
		names = append(names, "lc_monetary")
	}
	const readSettings = "SELECT name, quote_literal(current_setting(name)) FROM unnest(string_to_array($1, ',')) name"
	expected, err := fetchMap(ctx, t.db, readSettings, strings.Join(names, ","))
	if err != nil {
		return nil, err
	}
	expected["array_nulls"] = "'on'" // it affects input only
	current, err := fetchMap(ctx, c.target, readSettings, strings.Join(names, ","))
	for _, name := range names {
		if current[name] != expected[name] {
			statements = append(statements, "SET LOCAL "+name+" = "+expected[name])
		}
	}
	return statements, err
}
