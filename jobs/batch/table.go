package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A table is a [Table] as the database has it.
type table struct {
	Table
	db     *pool.Pool
	filter string
	// columns are those to read: the first shown for the cell, then the rest of the key.
	columns []column
	shown   int
	key     []column
	keyAt   []int  // the key's places in columns
	index   string // one that sorts by the key
	// hashedColumnCount leaves out the columns that withAuxiliaryColumns adds.
	hashedColumnCount int
	allColumns        []column
	// sampledColumns is nil unless the cell's changes are sampled; see [rowSample].
	sampledColumns []column

	// These are set where rows are copied. copyPlans has an entry for each statement with {rows}.
	copyPlans         []*copyPlan
	generatedByTarget []column
	targetSettings    []string
	// These are set where rows are deleted. verifier is nil under [Spec.SkipVerification].
	schema     tableSchema
	dependents []dependent
	verifier   *verifier
}

func inspect(ctx context.Context, db *pool.Pool, spec Table) (*table, error) {
	c, err := readCatalog(ctx, db, spec.Name)
	if err != nil {
		return nil, fmt.Errorf("%w; check its name, and that the pool's user may read it", err)
	}
	t := &table{Table: spec, db: db, allColumns: c.columns}
	if t.filter, err = parseWhere(db.Kind().Syntax(), spec.Where); err != nil {
		return nil, err
	}
	if t.key, t.index, err = c.chooseKey(spec.Key); err != nil {
		return nil, err
	}
	shown := c.columns
	if len(spec.Columns) > 0 {
		if shown, err = c.lookUp(spec.Columns); err != nil {
			return nil, err
		}
	}
	t = t.showing(shown)
	probe := t.from(newQuery(db.Kind()).write("SELECT ").selected(t.columns)).write(" WHERE 1 = 0")
	if _, err := db.Query(ctx, t.filtered(probe).statement(), nil); err != nil {
		return nil, fmt.Errorf("%w; check its where, and that the pool's user may read it", err)
	}
	return t, t.checkKeyZone(ctx)
}

// showing returns a copy of t whose rows have those columns.
func (t table) showing(columns []column) *table {
	t.columns, t.shown, t.keyAt = slices.Clone(columns), len(columns), nil
	for _, part := range t.key {
		if !slices.Contains(t.columns, part) {
			t.columns = append(t.columns, part)
		}
		t.keyAt = append(t.keyAt, slices.Index(t.columns, part))
	}
	t.hashedColumnCount = len(t.columns)
	return &t
}

func namesOf(columns []column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

func (c catalog) lookUp(names []string) ([]column, error) {
	columns := make([]column, len(names))
	for i, name := range names {
		at := slices.IndexFunc(c.columns, func(col column) bool { return col.name == name })
		if at < 0 {
			at = slices.IndexFunc(c.columns, func(col column) bool { return strings.EqualFold(col.name, name) })
		}
		if at < 0 {
			return nil, fmt.Errorf("it has no column %q, only %s", name, strings.Join(namesOf(c.columns), ", "))
		}
		columns[i] = c.columns[at]
	}
	return columns, nil
}

// chooseKey returns the wanted key, or else the primary key, or else the first usable unique one.
func (c catalog) chooseKey(wanted []string) (key []column, indexName string, err error) {
	if c.inherited {
		return nil, "", errors.New("other tables inherit from it, and no key is unique over them all: list those tables instead")
	} else if len(wanted) > 0 {
		return c.usableKey(wanted)
	}
	var first error
	for _, primary := range []bool{true, false} {
		for _, ix := range c.indexes {
			if !ix.unique || ix.primary != primary || slices.Contains(ix.columns, "") {
				continue
			}
			if key, indexName, err = c.usableKey(ix.columns); err == nil {
				return key, indexName, nil
			}
			first = cmp.Or(first, err)
		}
	}
	return nil, "", cmp.Or(first, errors.New("it has no primary key or unique index to walk by: add one over whole NOT NULL columns"))
}

func (c catalog) usableKey(names []string) (key []column, indexName string, err error) {
	if key, err = c.lookUp(names); err != nil {
		return nil, "", err
	}
	for _, col := range key {
		if col.unfit != "" {
			return nil, "", fmt.Errorf("its key column %s %s: set key to a unique index of integer, text, binary, UUID or time columns", col.name, col.unfit)
		} else if col.nullable {
			return nil, "", fmt.Errorf("its key column %s can be NULL, and such rows would be missed: make it NOT NULL, or set key to another unique index", col.name)
		}
	}
	names = namesOf(key)
	var unique bool
	var sorted int // how many of the key's columns the best index sorts by
	for _, ix := range c.indexes {
		unique = unique || ix.unique && !slices.ContainsFunc(ix.columns, func(name string) bool { return !slices.Contains(names, name) })
		if n := min(len(ix.columns), len(names)); n > sorted && slices.Equal(ix.columns[:n], names[:n]) {
			sorted, indexName = n, ix.name
		}
	}
	switch {
	case !unique:
		return nil, "", fmt.Errorf("its key %s is not unique: add the primary key's columns to key, or add a unique index", tuple(names))
	case sorted == 0:
		return nil, "", fmt.Errorf("no index starts with its key %s, so each chunk would read the whole table: add one, or list the columns in an index's order", tuple(names))
	}
	return key, indexName, nil
}

func (t *table) from(q *query) *query {
	if q.write(" FROM ").table(t.Name); q.kind == pool.MySQL {
		// An index that suits the filter would sort all its matches for every chunk.
		q.write(" FORCE INDEX (").name(t.index).write(")")
	}
	return q
}

func (t *table) filtered(q *query) *query {
	if t.filter == "" {
		return q
	}
	return q.write(" AND (", t.filter, ")")
}

// unfiltered returns a copy of t in which every row matches.
func (t table) unfiltered() *table {
	t.filter = ""
	return &t
}

// selectIn starts a query for the matching rows in r, in order.
func (t *table) selectIn(columns []column, r Range) *query {
	q := t.from(newQuery(t.db.Kind()).write("SELECT ").selected(columns)).write(" WHERE ").within(t.key, r, inKeyOrder)
	return t.filtered(q).write(" ORDER BY ").names(t.key)
}

// fetchKey returns nil if the query finds no row.
func (t *table) fetchKey(ctx context.Context, q *query) (key Key, err error) {
	_, err = t.db.Query(ctx, q.statement(), func(row pool.Row) error {
		key = cloneKey(row.Values)
		return nil
	})
	return key, err
}

func (t *table) greatestKey(ctx context.Context) (Key, error) {
	q := t.from(newQuery(t.db.Kind()).write("SELECT ").selected(t.key)).write(" ORDER BY ")
	return t.fetchKey(ctx, q.each(len(t.key), ", ", func(i int) { q.name(t.key[i].name).write(" DESC") }).write(" LIMIT 1"))
}

// nthKey returns that of the nth matching row in r, counted from 1.
func (t *table) nthKey(ctx context.Context, r Range, n int) (Key, error) {
	offset := strconv.Itoa(n - 1)
	if t.db.Kind() == pool.Postgres {
		// If it underrates the range and can see the offset, the planner sorts the whole range.
		offset = "(SELECT " + offset + ")"
	}
	return t.fetchKey(ctx, t.selectIn(t.key, r).write(" LIMIT 1 OFFSET ", offset))
}

// count returns the matching rows in r.
func (t *table) count(ctx context.Context, r Range) (int64, error) { return t.countOn(ctx, t.db, r) }

func (t *table) countOn(ctx context.Context, db pool.Querier, r Range) (n int64, err error) {
	q := newQuery(t.db.Kind()).write("SELECT COUNT(*) FROM ").table(t.Name).write(" WHERE ").within(t.key, r, inAnyOrder)
	_, err = db.Query(ctx, t.filtered(q).statement(), func(row pool.Row) error {
		n = row.Values[0].Int()
		return nil
	})
	return n, err
}
