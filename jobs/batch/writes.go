package batch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// target returns the tokens that name the table which a statement changes first. Either may be zero.
func (t template) target() (schema, name sqltext.Token) {
	code := t.code()
	verb := slices.IndexFunc(code, func(token sqltext.Token) bool { return token.Is(t.Verb) })
	if !t.ChangesRows() || verb < 0 {
		return schema, name
	}
	code = code[verb+1:]
	for len(code) > 0 && code[0].Is("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "OR", "REPLACE", "INTO", "FROM", "ONLY") {
		if code[0].Is("OR") && len(code) > 1 { // and SQLite's conflict policy
			code = code[1:]
		}
		code = code[1:]
	}
	switch {
	case len(code) > 2 && code[1].Is("."):
		return code[0], code[2]
	case len(code) > 0:
		return schema, code[0]
	}
	return schema, name
}

// writtenTables returns the target of each statement that has one, when the cell works on that table.
func (c templates) writtenTables(table string) (names []string) {
	for _, t := range c {
		switch schema, name := t.target(); {
		case schema.IsCode():
			names = append(names, t.resolveName(schema)+"."+t.nameFor(name, table))
		case name.IsCode():
			names = append(names, t.nameFor(name, table))
		}
	}
	return names
}

// checkKeepsKey refuses a cell that could move a row into another chunk.
func (c templates) checkKeepsKey(table string, key []string) error {
	for _, t := range c {
		for _, column := range t.assignedColumns(table) {
			if slices.ContainsFunc(key, func(name string) bool { return strings.EqualFold(name, column) }) {
				return fmt.Errorf("assigns %s, which is part of the key of %s, so a row could be met twice: walk by another unique key", column, table)
			}
		}
	}
	return nil
}

// assignedColumns returns the columns of that table which an UPDATE or MERGE sets.
func (t template) assignedColumns(table string) (columns []string) {
	_, bare := splitName(table)
	var (
		code     = t.code()
		updating bool                // between the verb and its SET
		aliases  = map[string]bool{} // of the table, if the verb names it
	)
	for i, token := range code {
		switch {
		case token.Is("UPDATE", "MERGE"):
			updating = true
		case !updating:
		case token.Is("SET"):
			if updating = false; len(aliases) > 0 {
				columns = append(columns, assignments(code[i+1:], aliases)...)
			}
		case token.Text == tableSlot || strings.EqualFold(token.Unquoted(), bare):
			aliases[tableSlot], aliases[bare] = true, true
			for _, next := range code[i+1 : min(i+3, len(code))] {
				if aliases[next.Unquoted()] = true; !next.Is("AS") {
					break
				}
			}
		}
	}
	return columns
}

// assignments reads a SET list, and returns its targets that may belong to one of those tables.
func assignments(code []sqltext.Token, tables map[string]bool) (columns []string) {
	depth, inTarget := 0, true
	for i, token := range code {
		switch {
		case token.Is("("):
			depth++
		case token.Is(")"):
			if depth--; depth < 0 {
				return columns
			}
		case depth == 0 && token.Is("WHERE", "RETURNING", "ORDER", "LIMIT", "SET"):
			return columns
		case depth == 0 && token.Is("=", ","):
			inTarget = token.Is(",")
		case !inTarget, i+1 == len(code), !code[i+1].Is("=", ":", ",", ")"):
		case i < 2 || !code[i-1].Is(".") || tables[code[i-2].Unquoted()]:
			columns = append(columns, token.Unquoted())
		}
	}
	return columns
}
