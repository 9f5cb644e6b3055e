package batch

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A query builds one statement, with its names quoted and its values bound.
type query struct {
	kind pool.Kind
	text strings.Builder
	args []any
}

func newQuery(kind pool.Kind) *query { return &query{kind: kind} }

func (q *query) statement() pool.Statement { return pool.Statement{SQL: q.text.String(), Args: q.args} }

func (q *query) write(parts ...string) *query {
	for _, part := range parts {
		q.text.WriteString(part)
	}
	return q
}

func (q *query) name(name string) *query { return q.write(q.kind.Syntax().Quote(name)) }

func (q *query) table(table string) *query {
	schema, name := splitName(table)
	if schema != "" {
		q.name(schema).write(".")
	}
	return q.name(name)
}

func (q *query) forUpdate() *query {
	if q.kind == pool.SQLite { // there the transaction has locked everything
		return q
	}
	return q.write(" FOR UPDATE")
}

func quotedTable(kind pool.Kind, table string) string {
	return newQuery(kind).table(table).text.String()
}

// each calls item n times, with the separator in between.
func (q *query) each(n int, separator string, item func(i int)) *query {
	for i := range n {
		if i > 0 {
			q.text.WriteString(separator)
		}
		item(i)
	}
	return q
}

func (q *query) names(columns []column) *query {
	return q.each(len(columns), ", ", func(i int) { q.name(columns[i].name) })
}

// selected writes the columns as they must be read to be exact.
func (q *query) selected(columns []column) *query {
	return q.each(len(columns), ", ", func(i int) {
		q.write(strings.ReplaceAll(cmp.Or(columns[i].readAs, "?"), "?", q.kind.Syntax().Quote(columns[i].name)))
	})
}

func (q *query) bind(arg any) *query {
	q.args = append(q.args, arg)
	if q.kind != pool.Postgres {
		return q.write("?")
	}
	var digits [8]byte
	q.text.Write(strconv.AppendInt(append(digits[:0], '$'), int64(len(q.args)), 10))
	return q
}

// bindKey writes the values of a key's columns as they must be given to compare exactly.
func (q *query) bindKey(columns []column, key Key) *query {
	return q.each(len(columns), ",", func(i int) {
		before, after, _ := strings.Cut(columns[i].compareAs, "?")
		q.write(before).bind(key[i].Arg()).write(after)
	})
}

// compare writes a comparison of one column, or of several as a row.
func (q *query) compare(columns []column, operator string, key Key) *query {
	if len(columns) == 1 {
		return q.names(columns).write(" ", operator, " ").bindKey(columns, key)
	}
	return q.write("(").names(columns).write(") ", operator, " (").bindKey(columns, key).write(")")
}

// spelledOut means the same as compare: a > ? OR (a = ? AND b > ?).
func (q *query) spelledOut(columns []column, operator string, key Key) *query {
	if len(columns) == 1 {
		return q.compare(columns, operator, key)
	}
	q.write("(").compare(columns[:1], operator[:1], key).write(" OR (").compare(columns[:1], "=", key).write(" AND ")
	return q.spelledOut(columns[1:], operator, key[1:]).write("))")
}

// A scan is how a statement goes through a range.
type scan bool

const (
	inKeyOrder scan = true
	inAnyOrder scan = false
)

// within writes the condition that a key is in r, in the form on which the database seeks best.
func (q *query) within(columns []column, r Range, order scan) *query {
	if r.Single {
		return q.each(len(columns), " AND ", func(i int) { q.compare(columns[i:i+1], "=", r.Through[i:]) })
	}
	for len(columns) > 1 && r.After != nil && sameValue(r.After[0], r.Through[0]) {
		q.compare(columns[:1], "=", r.After).write(" AND ")
		columns, r.After, r.Through = columns[1:], r.After[1:], r.Through[1:]
	}
	// MySQL does not seek on a comparison of rows. PostgreSQL does, but reads on to
	// the end of the first column's value unless a LIMIT stops it.
	bound := q.compare
	if q.kind == pool.MySQL || q.kind == pool.Postgres && order == inAnyOrder {
		bound = q.spelledOut
	}
	if r.After != nil {
		bound(columns, ">", r.After).write(" AND ")
	}
	bound(columns, "<=", r.Through)
	if q.kind == pool.Postgres && order == inAnyOrder && len(columns) > 1 && r.After != nil {
		q.write(" AND ").threeSeeks(columns, r)
	}
	return q
}

// threeSeeks says again where a range lies: at the end of one value of the first
// column, between two, and at the start of the other. It cannot stand alone,
// because the two may differ in bytes and yet be equal.
func (q *query) threeSeeks(columns []column, r Range) {
	first, rest := columns[:1], columns[1:]
	q.write("((").compare(first, "=", r.After).write(" AND ").compare(rest, ">", r.After[1:])
	q.write(") OR (").compare(first, ">", r.After).write(" AND ").compare(first, "<", r.Through)
	q.write(") OR (").compare(first, "=", r.Through).write(" AND ").compare(rest, "<=", r.Through[1:]).write("))")
}

// among writes the condition that a key is that of one of the rows. They are in order.
func (q *query) among(rows Rows) *query {
	key := rows.table.key
	if len(key) == 1 {
		return q.names(key).write(" IN (").each(rows.Len(), ",", func(i int) { q.bindKey(key, rows.key(i)) }).write(")")
	}
	// Not every planner seeks on a list of rows, so the range goes with it.
	first, last := rows.key(0), rows.key(rows.Len()-1)
	q.write("((").within(key, Range{Through: first, Single: true}, inAnyOrder).write(") OR (")
	q.within(key, Range{After: first, Through: last}, inAnyOrder).write(")) AND (").names(key).write(") IN (")
	return q.each(rows.Len(), ",", func(i int) { q.write("(").bindKey(key, rows.key(i)).write(")") }).write(")")
}

// tuples writes rows as they follow VALUES.
func (q *query) tuples(rows Rows) {
	if q.kind == pool.MySQL && rows.Len() > 1 { // one row is spelled out, as a dry run shows it
		tuples := make(pool.Tuples, rows.Len())
		for i := range tuples {
			tuples[i] = rows.Values(i)
		}
		q.bind(tuples)
		return
	}
	q.each(rows.Len(), ",", func(i int) {
		values := rows.Values(i)
		q.write("(").each(len(values), ",", func(j int) { q.bind(values[j].Arg()) }).write(")")
	})
}
