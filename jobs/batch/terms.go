package batch

import (
	"slices"
	"strings"
	"unicode"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// A term is a token, or a ( or CASE with all that it encloses.
type term struct {
	sqltext.Token
	inside terms
}

type terms []term

// nest reads terms through the closer, and returns the tokens that follow it.
func nest(code []sqltext.Token, closer string) (read terms, rest []sqltext.Token) {
	for len(code) > 0 {
		next := term{Token: code[0]}
		switch {
		case next.Is(closer):
			return read, code[1:]
		case next.Is(")"):
			return read, code // a CASE lacks its END
		case next.Is("("):
			next.inside, code = nest(code[1:], ")")
		case next.Is("CASE"):
			next.inside, code = nest(code[1:], "END")
		default:
			code = code[1:]
		}
		read = append(read, next)
	}
	return read, nil
}

func (ts terms) index(words ...string) int {
	return slices.IndexFunc(ts, func(t term) bool { return t.Is(words...) })
}

func (ts terms) has(words ...string) bool { return ts.index(words...) >= 0 }

func (ts terms) startsWith(words ...string) bool { return len(ts) > 0 && ts[0].Is(words...) }

// split cuts ts around each operator. width says how many terms the one at the start of rest takes, or 0 for none.
func (ts terms) split(width func(rest terms) int) (parts []terms) {
	from := 0
	for i := 0; i < len(ts); i++ {
		if n := width(ts[i:]); n > 0 {
			parts, from = append(parts, ts[from:i]), i+n
			i = from - 1
		}
	}
	return append(parts, ts[from:])
}

func (ts terms) isQuery() bool { return ts.has("SELECT", "INSERT", "UPDATE", "DELETE") }

// holdsChunk looks into parentheses, but not into other queries.
func (ts terms) holdsChunk() bool {
	return slices.ContainsFunc(ts, func(t term) bool { return t.Text == chunkSlot || !t.inside.isQuery() && t.inside.holdsChunk() })
}

// cutsShort reports whether a query leaves out some of its rows. OFFSET may also name a column.
func (ts terms) cutsShort() bool {
	at := ts.index("OFFSET")
	return ts.has("LIMIT", "FETCH") || at >= 0 && at+1 < len(ts) && unicode.IsDigit(rune(ts[at+1].Text[0]))
}

// definedName returns the name that ts give to the query that follows them, as in WITH name (a, b) AS.
func (ts terms) definedName() string {
	at := len(ts) - 1
	for at > 0 && ts[at].Is("NOT", "MATERIALIZED") {
		at--
	}
	if at < 1 || !ts[at].Is("AS") {
		return ""
	}
	if at > 1 && ts[at-1].Is("(") {
		at--
	}
	return strings.ToLower(ts[at-1].Text)
}
