package batch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// The placeholders of an SQL cell.
const (
	tableSlot   = "{table}"
	chunkSlot   = "{chunk}"
	columnsSlot = "{columns}"
	rowsSlot    = "{rows}"
)

// A template is one statement of an SQL cell.
type template struct {
	syntax sqltext.Syntax
	tokens []sqltext.Token
	sqltext.Traits
}

// templates are a whole SQL cell.
type templates []template

func parseCell(syntax sqltext.Syntax, statements []string) (templates, error) {
	if len(strings.Join(statements, "")) > maxSQLSize {
		return nil, errTooLong
	}
	cell := make(templates, len(statements))
	for i, statement := range statements {
		var err error
		if cell[i], err = parseTemplate(syntax, statement); err != nil {
			return nil, fmt.Errorf("statement %d %w", i+1, err)
		}
	}
	if !cell.uses(chunkSlot) && !cell.uses(rowsSlot) {
		return nil, errors.New("has neither {chunk} nor {rows}, so each chunk would do the whole work again: add WHERE {chunk}")
	}
	return cell, nil
}

func parseTemplate(syntax sqltext.Syntax, statement string) (template, error) {
	tokens, err := selfContained(syntax, statement)
	if err != nil {
		return template{}, err
	}
	t := template{syntax: syntax, Traits: syntax.Traits(statement)}
	for _, token := range tokens {
		if token.Class == sqltext.Placeholder && !slices.Contains([]string{tableSlot, chunkSlot, columnsSlot, rowsSlot}, token.Text) {
			return t, fmt.Errorf("has the unknown placeholder %.40s: use {table}, {chunk}, {columns} or {rows}", token.Text)
		}
		if last := len(t.tokens) - 1; last >= 0 && joins(t.tokens[last], token) {
			t.tokens[last] = sqltext.Token{Class: sqltext.Placeholder, Text: t.tokens[last].Text + token.Text}
		} else {
			t.tokens = append(t.tokens, token)
		}
	}
	switch {
	case !t.explainable() && !slices.Contains([]string{"CALL", "DO", "SET"}, t.Verb):
		return t, errors.New("cannot be part of a chunk's transaction: use SELECT, INSERT, UPDATE, DELETE, REPLACE, MERGE, CALL, DO or SET")
	case (t.Verb == "UPDATE" || t.Verb == "DELETE") && t.uses(tableSlot) && !t.perChunk():
		return t, errors.New("would change the whole table for each chunk: add WHERE {chunk}")
	}
	return t, t.checkReach(syntax)
}

// joins reports whether a word touches {table}, and so is part of the name, as in {table}_archive.
func joins(a, b sqltext.Token) bool {
	return a.Class == sqltext.Word && b.Text == tableSlot ||
		a.Class == sqltext.Placeholder && strings.HasSuffix(a.Text, tableSlot) && b.Class == sqltext.Word
}

func (t template) explainable() bool     { return t.ChangesRows() || t.Verb == "SELECT" }
func (t template) perChunk() bool        { return t.uses(chunkSlot) || t.uses(rowsSlot) }
func (t template) uses(slot string) bool { return t.count(slot) > 0 }

func (t template) count(slot string) (n int) {
	for _, token := range t.tokens {
		if token == (sqltext.Token{Class: sqltext.Placeholder, Text: slot}) {
			n++
		}
	}
	return n
}

// code returns the tokens that are neither space nor comment. A word after a dot is quoted, since it is no keyword.
func (t template) code() (code []sqltext.Token) {
	for _, token := range t.tokens {
		if n := len(code); token.Class == sqltext.Word && n > 1 && code[n-1].Is(".") && !isNumber(code[n-2]) {
			token = sqltext.Token{Class: sqltext.Name, Text: `"` + token.Text + `"`}
		}
		if token.IsCode() {
			code = append(code, token)
		}
	}
	return code
}

func isNumber(token sqltext.Token) bool { return strings.Trim(token.Text, "0123456789") == "" }

func (c templates) uses(slot string) bool {
	return slices.ContainsFunc(c, func(t template) bool { return t.uses(slot) })
}

// render writes the statement. chunk and rows write what those placeholders stand for.
func (t template) render(q *query, table *table, chunk, rows func(*query)) *query {
	for _, token := range t.tokens {
		switch {
		case token.Class != sqltext.Placeholder:
			q.write(token.Text)
		case token.Text == chunkSlot:
			chunk(q.write("("))
			q.write(")")
		case token.Text == rowsSlot:
			rows(q)
		case token.Text == columnsSlot:
			q.names(table.columns[:table.shown])
		default:
			q.table(t.nameFor(token, table.Name))
		}
	}
	return q
}

// nameFor returns the name that a token stands for.
func (t template) nameFor(token sqltext.Token, table string) string {
	if token.Class != sqltext.Placeholder {
		return t.resolveName(token)
	}
	_, name := splitName(table)
	return strings.TrimSuffix(table, name) + strings.Replace(token.Text, tableSlot, name, 1)
}

// resolveName returns a name as the catalog spells it.
func (t template) resolveName(token sqltext.Token) string {
	if t.syntax == sqltext.Postgres && token.Class == sqltext.Word {
		return strings.ToLower(token.Text)
	}
	return token.Unquoted()
}

func splitName(table string) (schema, name string) {
	if schema, name, ok := strings.Cut(table, "."); ok {
		return schema, name
	}
	return "", table
}

func (t template) forRows(kind pool.Kind, table *table, rows Rows) pool.Statement {
	return t.render(newQuery(kind), table, func(q *query) { q.among(rows) }, func(q *query) { q.tuples(rows) }).statement()
}

// maxKeyValues limits an IN list. Planners treat a longer one as a table to join.
const maxKeyValues = 999

// maxRows returns the most rows for one statement.
func (t template) maxRows(table *table) int {
	const maxParameters = 30_000 // SQLite takes 32,766
	rows := maxParameters / max(1, t.count(rowsSlot)*table.shown+t.count(chunkSlot)*len(table.key))
	if t.uses(chunkSlot) {
		rows = min(rows, maxKeyValues/len(table.key))
	}
	return max(1, rows)
}
