package batch

import (
	"errors"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

var (
	errLimited    = errors.New("has a LIMIT, which would skip the rest of each chunk: remove it, and set chunk_size if chunks must be small")
	errUnconfined = errors.New("would reach rows outside its chunk, as {chunk} has an OR beside it, is negated or compared, " +
		"or does not filter every part: write WHERE {chunk} AND (a OR b)")
)

// checkReach refuses a statement that {chunk} does not confine to the chunk's rows, or that
// leaves some of them out. It accepts the forms that are known to confine, and no others.
func (t template) checkReach(syntax sqltext.Syntax) error {
	if !t.uses(chunkSlot) {
		return nil
	}
	_, target := t.target()
	r := reach{mysql: syntax == sqltext.MySQL, updatesTable: t.Verb == "UPDATE" && target.Text == tableSlot, named: map[string]bool{}}
	statement, _ := nest(t.code(), "")
	switch confined := r.query(statement); {
	case r.limited:
		return errLimited
	case !confined || r.loose:
		return errUnconfined
	}
	return nil
}

// A reach finds out whether SQL is confined: whether only rows of the chunk can pass it.
// It follows clauses and operators, and knows no names but those of a WITH.
type reach struct {
	mysql bool
	// updatesTable says that the statement is UPDATE {table}, which a query for a new value does not confine.
	updatesTable bool
	// limited is set by a query that is confined, and then cut short.
	limited bool
	// loose is set by a clause that lets other rows pass, which no {chunk} elsewhere makes up for.
	loose bool
	// named says which of the queries that a WITH names are confined.
	named map[string]bool
}

// query is confined if each side of every UNION is.
func (r *reach) query(ts terms) bool {
	for _, side := range ts.split(func(rest terms) int { return r.operator(rest, "", "UNION") }) {
		if at := side.index("EXCEPT"); at >= 0 {
			side = side[:at]
		}
		if !r.clauses(side) {
			return false
		}
	}
	return true
}

var clauseWords = []string{"SELECT", "SET", "JOIN", "ON", "WHERE", "GROUP", "HAVING", "ORDER", "WHEN", "THEN", "RETURNING"}

// clauses are confined if a condition is, or a query that they take rows or values from.
func (r *reach) clauses(ts terms) bool {
	var rows, values, outerJoin bool
	limited := ts.cutsShort()
	// A MERGE can act on the rows that its ON leaves out.
	mergesOthers := ts.has("MERGE") && slices.ContainsFunc(ts.split(func(rest terms) int { return r.operator(rest, "", "WHEN") }),
		func(action terms) bool { return action.startsWith("NOT") })
	for len(ts) > 0 {
		end := len(ts)
		if at := ts[1:].index(clauseWords...); at >= 0 {
			end = 1 + at
		}
		switch clause := ts[:end]; {
		case clause.startsWith("SET"), clause.startsWith("ON") && clause[1:].startsWith("DUPLICATE"):
			if from := clause.index("FROM"); from >= 0 {
				rows, clause = r.sources(clause[from:]) || rows, clause[:from]
			}
			values = !r.updatesTable && r.sources(clause) || values
		case clause.startsWith("ON") && (outerJoin || mergesOthers), clause.startsWith("ORDER", "GROUP", "RETURNING"):
		case clause.startsWith("WHERE", "HAVING", "ON", "WHEN"):
			confined := r.condition(clause[1:])
			rows, r.loose = confined || rows, r.loose || !confined && r.mustConfine(clause)
		default:
			rows = r.sources(clause) || rows
		}
		if ts[end:].startsWith("JOIN") {
			outerJoin = ts[end-1].Is("LEFT", "RIGHT", "FULL", "OUTER")
		}
		ts = ts[end:]
	}
	r.limited = r.limited || rows && limited
	return rows || values
}

// mustConfine is true of {chunk} with an OR beside it, and of a MERGE's action on the rows that its source lacks.
func (r *reach) mustConfine(clause terms) bool {
	if clause.startsWith("WHEN") && clause.has("BY") && clause.has("SOURCE") {
		return true
	}
	return len(r.alternatives(clause)) > 1 && clause.holdsChunk()
}

// sources reports whether a confined query is among the terms, at any depth.
func (r *reach) sources(ts terms) (confined bool) {
	for i, t := range ts {
		switch {
		case t.inside.isQuery() || t.inside.has("UNION", "JOIN"):
			confined = r.namedQuery(ts[:i].definedName(), t.inside) || confined
		case i > 0 && ts[i-1].Is("FROM", "JOIN") && r.named[strings.ToLower(t.Text)]:
			confined = true
		default:
			confined = r.sources(t.inside) || confined
		}
	}
	return confined
}

// namedQuery lets a recursive query read itself: it is then confined if its seed is.
func (r *reach) namedQuery(name string, ts terms) bool {
	r.named[name] = ts.has("UNION")
	r.named[name] = r.query(ts)
	return r.named[name]
}

func (r *reach) alternatives(ts terms) []terms {
	return ts.split(func(rest terms) int { return r.operator(rest, "|", "OR", "XOR") })
}

// condition is confined if, on each side of every OR, one of the parts between its ANDs is.
func (r *reach) condition(ts terms) bool {
	for _, side := range r.alternatives(ts) {
		betweens := 0 // those whose own AND is yet to come
		parts := side.split(func(rest terms) int {
			if rest.startsWith("BETWEEN") {
				betweens++
			} else if betweens > 0 && rest.startsWith("AND") {
				betweens--
				return 0
			}
			return r.operator(rest, "&", "AND")
		})
		confined := false
		for _, part := range parts {
			confined = r.part(part) || confined // each is looked at, for its LIMIT
		}
		if !confined {
			return false
		}
	}
	return true
}

// operator returns the width of the one that rest starts with: a word, or MySQL's || or &&.
func (r *reach) operator(rest terms, doubled string, words ...string) int {
	switch {
	case rest.startsWith(words...):
		return 1
	case r.mysql && rest.startsWith(doubled) && rest[1:].startsWith(doubled):
		return 2
	}
	return 0
}

// afterCondition are the words that may follow a condition, and do not start a clause of their own.
var afterCondition = []string{",", "LIMIT", "FETCH", "OFFSET", "FOR", "LOCK", "INTO", "WINDOW", "INTERSECT", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL", "STRAIGHT_JOIN"}

// part is confined if it is {chunk}, a confined condition in parentheses, or a lookup in a confined query.
func (r *reach) part(ts terms) bool {
	for i := 1; i < len(ts); i++ {
		if ts[i].Is(afterCondition...) && (ts[i-1].Text == chunkSlot || ts[i-1].Is("(")) {
			ts = ts[:i]
		}
	}
	if n := len(ts); n > 2 && ts[n-2].Is("IS") && ts[n-1].Is("TRUE") {
		ts = ts[:n-2]
	}
	if len(ts) == 0 {
		return false
	}
	switch before, last := ts[:len(ts)-1], ts[len(ts)-1]; {
	case len(before) == 0 && last.Text == chunkSlot:
		return true
	case !last.Is("("):
		return false
	case len(before) == 0:
		return !last.inside.isQuery() && r.condition(last.inside)
	case len(ts) > 4 && ts[len(ts)-4].Is("BETWEEN") && ts[len(ts)-2].Is("AND"):
		return isPlainValue(ts[:len(ts)-4]) && r.subquery(ts[len(ts)-3].inside) && r.subquery(last.inside)
	default:
		return isLookup(before) && r.subquery(last.inside)
	}
}

// isLookup reports whether ts are EXISTS, or a plain value and then IN, = or = ANY.
func isLookup(ts terms) bool {
	if len(ts) == 1 {
		return ts.startsWith("EXISTS")
	}
	if ts[len(ts)-1].Is("ANY", "SOME") {
		ts = ts[:len(ts)-1]
	}
	return ts[len(ts)-1].Is("IN", "=") && isPlainValue(ts[:len(ts)-1])
}

// isPlainValue reports whether ts have only operators that bind tighter than a comparison.
func isPlainValue(ts terms) bool {
	inArrow := false // JSON's ->, ->>, #> and #>>
	for i, t := range ts {
		inArrow = t.Is(">") && i > 0 && (inArrow || ts[i-1].Is("-", "#"))
		isTight := inArrow || t.Is("(", ".", ":", "[", "]", "+", "-", "*", "/", "%", "|", "#")
		if t.Is("NOT", "IS", "IN", "LIKE", "BETWEEN") || t.Class == sqltext.Symbol && !isTight {
			return false
		}
	}
	return true
}

// subquery sees through further parentheses, and PostgreSQL's ARRAY.
func (r *reach) subquery(ts terms) bool {
	if ts.startsWith("ARRAY") {
		ts = ts[1:]
	}
	if len(ts) == 1 && ts.startsWith("(") {
		return r.subquery(ts[0].inside)
	}
	return (ts.isQuery() || ts.has("UNION")) && r.query(ts)
}
