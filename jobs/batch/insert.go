package batch

import (
	"slices"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// An insertStatement is a template of the form INSERT INTO table (columns) VALUES {rows}, whose
// values reach their columns with no expression in between.
type insertStatement struct {
	hasColumnList bool
	// columnNames is nil if the list is {columns}.
	columnNames []string
	// ignoresErrors is INSERT IGNORE or OR IGNORE, and replacesRows is REPLACE or OR REPLACE.
	ignoresErrors, replacesRows bool
	// verifiable means an INSERT with a column list, and at most a conflict clause after {rows}.
	verifiable bool
	// head holds the tokens from INTO through {rows}.
	head []sqltext.Token
}

// A tokenCursor reads tokens from the front.
type tokenCursor []sqltext.Token

// accept consumes the next token if it is one of these keywords or symbols.
func (c *tokenCursor) accept(texts ...string) bool {
	matches := len(*c) > 0 && (*c)[0].Is(texts...)
	if matches {
		c.next()
	}
	return matches
}

// next returns the zero token at the end.
func (c *tokenCursor) next() (token sqltext.Token) {
	if len(*c) > 0 {
		token, *c = (*c)[0], (*c)[1:]
	}
	return token
}

// parseInsert returns nil if t has another form.
func (t template) parseInsert() *insertStatement {
	code := t.code()
	intoIndex := slices.IndexFunc(code, func(token sqltext.Token) bool { return token.Is("INTO") })
	if intoIndex < 0 || !code[0].Is("INSERT", "REPLACE") || t.count(rowsSlot) != 1 {
		return nil
	}
	hasModifier := func(word string) bool {
		return slices.ContainsFunc(code[:intoIndex], func(token sqltext.Token) bool { return token.Is(word) })
	}
	insert := &insertStatement{ignoresErrors: hasModifier("IGNORE"), replacesRows: hasModifier("REPLACE")}
	rest := tokenCursor(code[intoIndex+1:])
	rest.next()
	for rest.accept(".", "AS") {
		rest.next()
	}
	if insert.hasColumnList = rest.accept("("); insert.hasColumnList {
		for more := true; more; more = rest.accept(",") {
			if name := rest.next(); name.Text != columnsSlot {
				insert.columnNames = append(insert.columnNames, t.resolveName(name))
			}
		}
		if !rest.accept(")") {
			return nil
		}
	}
	if rest.accept("OVERRIDING") {
		rest.next()
		rest.accept("VALUE")
	}
	if !rest.accept("VALUES", "VALUE") || rest.next().Text != rowsSlot {
		return nil
	}
	endsPlainly := len(rest) == 0 || rest.accept("ON", "AS")
	insert.verifiable = endsPlainly && insert.hasColumnList && t.Verb == "INSERT" && !t.Returning && !t.uses(chunkSlot) && !hasModifier("DELAYED")
	headStart := slices.IndexFunc(t.tokens, func(token sqltext.Token) bool { return token.Is("INTO") })
	insert.head = t.tokens[headStart : slices.Index(t.tokens, sqltext.Token{Class: sqltext.Placeholder, Text: rowsSlot})+1]
	return insert
}

// withoutConflictClause returns the statement such that any conflict is an error.
func (s *insertStatement) withoutConflictClause(original template, target storage) template {
	verb := "INSERT "
	if target.replacesOnConflict {
		verb = "INSERT OR ABORT "
	}
	original.tokens = slices.Concat([]sqltext.Token{{Class: sqltext.Word, Text: verb}}, s.head)
	return original
}
