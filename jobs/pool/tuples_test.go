package pool_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestTuplesAreExactInEveryMode(t *testing.T) {
	dbtest.Each(t, []dbtest.Flavor{dbtest.MariaDB, dbtest.MySQL}, func(t *testing.T, db *dbtest.DB) {
		var (
			rows pool.Tuples
			want []string
		)
		for i, text := range []string{"", "a ", "?", `"`, "`", "-- ?", "/* ?", "#\n", "'", `\`, `\'), (9, '`, "\x00\r\n\x1a", "?'?"} {
			rows = append(rows, []pool.Value{{Type: pool.Integer, Bytes: fmt.Append(nil, i-2)}, {Type: pool.Text, Bytes: []byte(text)}, {}})
			want = append(want, fmt.Sprintf("%d %X 1", i-2, text))
		}
		for _, options := range []string{"", "?sql_mode=NO_BACKSLASH_ESCAPES,ANSI_QUOTES", "?charset=gbk"} {
			db.Exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (id INT, s TEXT, z INT)")
			insert := pool.Statement{SQL: "INSERT INTO t /* ? */ VALUES (?, '?', 0), ?, (?, '', 0)", Args: []any{98, rows, 99}}
			if result, err := dbtest.Open(t, pool.Config{URL: db.URL + options}).Query(t.Context(), insert, nil); err != nil {
				t.Fatal(err)
			} else if got := db.Text("SELECT id, HEX(s), z IS NULL FROM t ORDER BY id"); got != strings.Join(want, ",")+",98 3F 0,99  0" {
				t.Errorf("with %q: %+v, %s", options, result, got)
			}
		}
	})
}
