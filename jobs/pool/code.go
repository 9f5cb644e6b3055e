package pool

import (
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// A code is the tokens of a statement, without spaces and comments.
type code []sqltext.Token

func parseCode(kind Kind, sql string) (c code) {
	for token := range kind.Syntax().Tokens(sql) {
		if token.IsCode() {
			c = append(c, token)
		}
	}
	return c
}

// getToken returns the zero token for an index that is out of range.
func (c code) getToken(index int) sqltext.Token {
	if index < 0 || index >= len(c) {
		return sqltext.Token{}
	}
	return c[index]
}

// getName returns the identifier at index in upper case, or "" for any other token.
func (c code) getName(index int) string {
	if token := c.getToken(index); isIdentifier(token) {
		return strings.ToUpper(token.Unquoted())
	}
	return ""
}

func (c code) hasKeyword(keywords ...string) bool {
	return slices.ContainsFunc(c, func(token sqltext.Token) bool { return token.Is(keywords...) })
}

// findTopLevel returns the index of the first of keywords outside of parentheses, or len(c).
func (c code) findTopLevel(keywords ...string) int {
	depth := 0
	for i, token := range c {
		switch {
		case depth == 0 && token.Is(keywords...) && !c.getToken(i-1).Is("."):
			return i
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		}
	}
	return len(c)
}

// isCall reports whether the token at index is an identifier before a parenthesis.
func (c code) isCall(index int) bool {
	return isIdentifier(c.getToken(index)) && c.getToken(index+1).Is("(")
}

func isIdentifier(token sqltext.Token) bool {
	return token.Class == sqltext.Word || token.Class == sqltext.Name
}
