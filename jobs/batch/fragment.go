package batch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

const (
	// maxSQLSize is for a where, and for all the statements of a cell together.
	maxSQLSize = 1 << 20
	// maxNesting is for parentheses, and again for CASE.
	maxNesting = 1000
)

var errTooLong = errors.New("is longer than 1 MiB: put long lists of values in a table")

// selfContained returns the tokens of text that cannot reach beyond it: its quotes and
// parentheses are closed, and its comments and final semicolon are gone.
func selfContained(syntax sqltext.Syntax, text string) ([]sqltext.Token, error) {
	if len(text) > maxSQLSize {
		return nil, errTooLong
	} else if strings.Contains(text, "\x00") {
		return nil, errors.New("has a NUL character, where a server may stop reading: remove it")
	}
	var (
		tokens []sqltext.Token
		ended  bool
	)
	for token := range syntax.Tokens(text) {
		switch {
		case token.Class == sqltext.Unclosed:
			return nil, errors.New("has a quote or comment that is not closed")
		case token.IsHiddenCode():
			return nil, errors.New("has a /*! comment, which the server would run: write its SQL plainly")
		case token.Class == sqltext.Parameter:
			return nil, fmt.Errorf("has the parameter %.40s, for which there is no value: write the value", token.Text)
		case token.Is(";"):
			ended = true
		case ended && token.IsCode():
			return nil, errors.New("goes on after a semicolon: it must be one piece of SQL")
		case ended:
		case token.Class != sqltext.Comment:
			tokens = append(tokens, token)
		case len(tokens) > 0 && tokens[len(tokens)-1].Is("-"):
			tokens = append(tokens, sqltext.Token{Class: sqltext.Comment, Text: "/**/"}) // in MySQL a space would make -- a comment
		default:
			tokens = append(tokens, sqltext.Token{Class: sqltext.Space, Text: " "})
		}
	}
	return tokens, checkNesting(tokens)
}

func checkNesting(tokens []sqltext.Token) error {
	var parentheses, cases int
	for _, token := range tokens {
		switch {
		case token.Is("("):
			parentheses++
		case token.Is(")") && parentheses == 0:
			return errors.New("closes a parenthesis that it did not open")
		case token.Is(")"):
			parentheses--
		case token.Is("CASE"):
			cases++
		case token.Is("END") && cases > 0:
			cases--
		}
		if max(parentheses, cases) > maxNesting {
			return fmt.Errorf("is nested more than %d deep", maxNesting)
		}
	}
	if parentheses > 0 {
		return errors.New("has a parenthesis that is not closed")
	}
	return nil
}

// parseWhere returns a filter that is safe to put in parentheses.
func parseWhere(syntax sqltext.Syntax, where string) (string, error) {
	tokens, err := selfContained(syntax, where)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, token := range tokens {
		text.WriteString(token.Text)
	}
	filter := strings.TrimSpace(text.String())
	if filter == "" && strings.TrimSpace(where) != "" {
		return "", errors.New("holds no condition: write one, or leave it out to mean every row")
	}
	return filter, nil
}
