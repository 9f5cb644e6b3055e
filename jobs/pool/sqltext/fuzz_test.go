package sqltext_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

var syntaxes = []sqltext.Syntax{sqltext.MySQL, sqltext.Postgres, sqltext.SQLite}

func FuzzTokens(f *testing.F) {
	for _, seed := range []string{
		"", "SELECT 'a''b\\', \"c\", `d`, [e] FROM {table} WHERE f = ? AND g = $1 OR h = :x", "/* a /* b */ c */ /*+ d */ /*! e */ /*M! f */",
		"$a$ ; $a$ $$ $ $b", "E'\\'' e'", "1 --1 -- a\r; #b\n--", "{a}{ b}{", "WITH a AS (DELETE FROM t) SELECT @b; é\xff",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, syntax := range syntaxes {
			var (
				joined, commentless strings.Builder
				unclosed            bool
			)
			for token := range syntax.Tokens(text) {
				if alone := slices.Collect(syntax.Tokens(token.Text)); unclosed || len(alone) != 1 || alone[0] != token {
					t.Fatalf("syntax %d: %+v alone is %+v, or follows one that has no end", syntax, token, alone)
				}
				if joined.WriteString(token.Text); token.Class == sqltext.Comment {
					token.Text = "/**/"
				}
				commentless.WriteString(token.Text)
				unclosed = token.Class == sqltext.Unclosed
			}
			if joined.String() != text {
				t.Fatalf("syntax %d: the tokens add up to %q", syntax, joined.String())
			}
			traits := syntax.Traits(text)
			if other := syntax.Traits(commentless.String()); other != traits || traits.ChangesRows() && !traits.MayWrite {
				t.Fatalf("syntax %d: got %+v, and with empty comments %+v", syntax, traits, other)
			}
			if name := slices.Collect(syntax.Tokens(syntax.Quote(text))); len(name) != 1 || name[0].Class != sqltext.Name || name[0].Unquoted() != text {
				t.Fatalf("syntax %d: as a name it is %+v", syntax, name)
			}
		}
	})
}
