package batch

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

var kinds = []pool.Kind{pool.MySQL, pool.Postgres, pool.SQLite}

func codeOf(syntax sqltext.Syntax, text string) []sqltext.Token {
	return slices.DeleteFunc(slices.Collect(syntax.Tokens(text)), func(token sqltext.Token) bool { return !token.IsCode() || token.Is(";") })
}

func FuzzAWhereStaysInItsParentheses(f *testing.F) {
	for _, seed := range []string{"a = 1 OR b = ') OR (' -- c", "a) OR (b", "a --/**/1", "a--; ", "a -- b\rAND c", "a /*! OR 1 */", "a = $$)$$;", "a\x00", "a/ /**/*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, where string) {
		for _, kind := range kinds {
			filter, err := parseWhere(kind.Syntax(), where)
			if err != nil {
				continue
			}
			got := codeOf(kind.Syntax(), "("+filter+") x")
			if want := codeOf(kind.Syntax(), where); len(got) < 3 || !slices.Equal(got[1:len(got)-2], want) {
				t.Fatalf("%s: got %+v, want %+v", kind, got, want)
			}
			depth := 0
			for i, token := range got {
				if token.Is("(") {
					depth++
				} else if token.Is(")") {
					depth--
				}
				if closed := i >= len(got)-2; closed != (depth == 0) {
					t.Fatalf("%s: %q reaches beyond its parentheses", kind, filter)
				}
			}
		}
	})
}

func FuzzACellBindsWhatItAsksFor(f *testing.F) {
	for _, seed := range []string{
		"INSERT INTO old_{table}_2 ({columns}) VALUES {rows};", "UPDATE {table} AS a SET a.n = '{rows}?', (b, c) = (1, 2) WHERE {chunk} -- ?",
		"WITH c AS (SELECT id FROM {table} WHERE {chunk} FOR UPDATE) DELETE FROM s.u USING c WHERE u.id = c.id", "DELETE FROM t WHERE CASE ({chunk} END)",
	} {
		f.Add(seed)
	}
	id := column{name: "id"}
	rows := table{Name: "s.t", key: []column{id}}.showing([]column{id, {name: "n"}}).blankRow()
	f.Fuzz(func(t *testing.T, sql string) {
		for _, kind := range kinds {
			cell, err := parseCell(kind.Syntax(), []string{sql})
			if err != nil {
				continue
			}
			if err := cell.checkKeepsKey("s.t", []string{"id"}); err != nil && !strings.Contains(strings.ToUpper(sql), "SET") || len(cell.writtenTables("s.t")) > 1 {
				t.Fatalf("%s: it writes to %q: %v", kind, cell.writtenTables("s.t"), err)
			}
			statement, parameters := cell[0].forRows(kind, rows.table, rows), 0
			for token := range kind.Syntax().Tokens(statement.SQL) {
				if token.Class == sqltext.Parameter {
					parameters++
				}
			}
			if traits := kind.Syntax().Traits(statement.SQL); parameters != len(statement.Args) || parameters == 0 || traits.Several || traits.EndsTransaction() {
				t.Fatalf("%s: got %q with %d arguments", kind, statement.SQL, len(statement.Args))
			}
		}
	})
}

// conditionParts are what each byte of the next target's input stands for, from the letter a on.
var conditionParts = []string{
	"{chunk}", "(", ")", "OR", "AND", "NOT", "n = 0", "id IN (SELECT id FROM t WHERE", "UNION SELECT id FROM t WHERE", "=", "0", "IS", "BETWEEN",
	"CASE WHEN", "THEN", "END", "ELSE", "id", "n", "+", ",", "IN", "coalesce(", "EXCEPT SELECT id FROM t WHERE", "t.", "<", "||", "-", "1", "NULL", "LIKE", "ISNULL",
}

// computedLookup reaches other rows on purpose, as a lookup by any column but the key does.
var computedLookup = regexp.MustCompile(`[-+|] (t\. )?id IN \(SELECT`)

// SQLite is the judge: a DELETE that is accepted must leave the rows outside its chunk.
func FuzzACellStaysInItsChunk(f *testing.F) {
	for _, seed := range []string{"a", "baceg", "bacdg", "fbac", "ajk", "kmkea", "hac", "haigc", "fhac", "sthac", "baegcdbaefgc", "naokqgp"} {
		f.Add(seed)
	}
	db := testkit.Must(pool.Open(pool.Config{URL: "sqlite:" + filepath.Join(f.TempDir(), "db")}))
	f.Cleanup(db.Close)
	testkit.Must(fetch(f.Context(), db, "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT)"))
	testkit.Must(fetch(f.Context(), db, "INSERT INTO t VALUES (0, 0), (1, 1), (2, 0), (3, 1), (4, 0), (5, NULL)"))
	walked := testkit.Must(inspect(f.Context(), db, Table{Name: "t"}))
	f.Fuzz(func(t *testing.T, parts string) {
		sql := "DELETE FROM {table} WHERE"
		for _, part := range []byte(parts[:min(len(parts), 40)]) {
			sql += " " + conditionParts[int(part-'a')%len(conditionParts)]
		}
		statements, err := parseCell(sqltext.SQLite, []string{sql})
		if err != nil || computedLookup.MatchString(sql) {
			return
		}
		statement := (&sqlCell{statements: statements, target: db}).rangeStatement(walked, Range{After: Key{pool.IntegerValue(1)}, Through: Key{pool.IntegerValue(3)}})
		_ = db.Transact(t.Context(), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
			if _, err := tx.Query(ctx, statement, nil); err != nil {
				return err // it is not SQL
			}
			if left := testkit.Must(fetch(ctx, tx, "SELECT id FROM t WHERE id NOT IN (2, 3)")); len(left) != 4 {
				t.Errorf("%s left only %v", sql, left)
			}
			return errors.New("roll back")
		})
	})
}

func FuzzStoredKeysAreExact(f *testing.F) {
	f.Add([]byte(""), []byte("\xff\x00\""), uint8(pool.Binary), false)
	f.Add([]byte("18446744073709551615"), []byte("é "), uint8(pool.Integer), true)
	f.Fuzz(func(t *testing.T, a, b []byte, number uint8, single bool) {
		kind := pool.Type(number % uint8(pool.Binary+1))
		stored := Range{Through: Key{{Type: kind, Bytes: a}, {Type: pool.Text, Bytes: b}}, Single: single}
		var read Range
		if err := (asJSON{&read}).Scan(testkit.Must(asJSON{stored}.Value())); err != nil || read.After != nil || !read.Through.Equal(stored.Through) || read.Single != single {
			t.Fatalf("%+v is read as %+v: %v", stored, read, err)
		}
		// A receipt tells rows apart by where their values end, too.
		shifted := Key{{Type: kind, Bytes: slices.Concat(a, b)}, {Type: pool.Text}}
		if same := digestOf(shifted) == digestOf(read.Through); same != (len(b) == 0) {
			t.Fatalf("%v and %v have the same digest: %v", shifted, read.Through, same)
		}
	})
}
