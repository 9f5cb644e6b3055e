package batch_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

type keyType struct {
	sql    string
	values []any
}

func keyTypes(db *dbtest.DB) []keyType {
	types := []keyType{
		{"BIGINT", []any{int64(-1 << 63), -1, 0, 1, 1<<53 + 1, 1<<53 + 2, int64(1<<63 - 1)}},
		{db.Pick("VARCHAR(20)", "TEXT", "TEXT COLLATE NOCASE"), []any{"", "a", "A", "a ", "b", "ä", "'", `\`, "%?", "10", "9", "😀"}},
		{db.Pick("BINARY(16)", "BYTEA", "BLOB"), []any{[]byte{0}, []byte{1, 0}, []byte{0x27}, []byte{0x5c}, []byte{0xff}, []byte{0xff, 0x27, 0}}},
		{db.Pick("DATETIME(6)", "TIMESTAMPTZ", "DATETIME"), []any{"2024-01-01 00:00:00", "2024-01-01 00:00:00.000001", "2024-01-01T00:00:01", "1999-12-31 23:59:59.999999"}},
		{db.Pick("DECIMAL(30,2)", "NUMERIC", "TEXT"), []any{"1.0", "1.00", "-0.01", "12345678901234567890.01", "12345678901234567890.02"}},
		{"CHAR(36)", []any{"00000000-0000-1000-8000-000000000002", "00000001-0000-1000-8000-000000000001", "ffffffff-0000-4000-8000-000000000000"}},
	}
	if db.Flavor == dbtest.MariaDB || db.Flavor == dbtest.Postgres {
		types[len(types)-1].sql = "UUID"
	}
	return types
}

func insert(db *dbtest.DB, values ...any) {
	marks := make([]string, len(values))
	for i := range marks {
		marks[i] = db.Pick("?", fmt.Sprint("$", i+1), "?")
	}
	db.Rows(db.Pick("INSERT IGNORE", "INSERT", "INSERT OR IGNORE")+" INTO t VALUES ("+strings.Join(marks, ",")+")"+db.Pick("", " ON CONFLICT DO NOTHING", ""), values...)
}

func TestChunksAddUpToAPlainSelect(t *testing.T) {
	for name, value := range map[string]string{"rapid.checks": "25", "rapid.seed": "1"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		b := newBatch(t, db, "")
		rapid.Check(t, func(t *rapid.T) {
			var columns, names []string
			types := rapid.SliceOfN(rapid.SampledFrom(keyTypes(db)), 1, 3).Draw(t, "types")
			for i, k := range types {
				names, columns = append(names, fmt.Sprint("k", i)), append(columns, fmt.Sprintf("k%d %s NOT NULL", i, k.sql))
			}
			db.Exec("DROP TABLE IF EXISTS t", fmt.Sprintf("CREATE TABLE t (%s, v INT, n INT, PRIMARY KEY (%s))", strings.Join(columns, ", "), strings.Join(names, ", ")))
			for v := range rapid.SampledFrom([]int{30, 12, 1, 0}).Draw(t, "rows") {
				var row []any
				for _, k := range types {
					row = append(row, rapid.SampledFrom(k.values).Draw(t, "value"))
				}
				insert(db, append(row, v, 0)...)
			}
			where := rapid.SampledFrom([]string{"1 = 1", "v % 3 = 0 OR v > 20 -- so", "v < 9 OR '?%' = ') OR (' /* ? */", "v < 0"}).Draw(t, "where")
			b.Tables[0].Where, b.Tables[0].Columns, b.ChunkSize = where, []string{"v"}, rapid.IntRange(0, 5).Draw(t, "size")
			want, cell := db.Rows("SELECT v FROM t WHERE "+where), &collector{}
			for i, sql := range [][]string{nil, {increment}, {increment, increment}} {
				if b.Cell, b.SQL = nil, sql; i == 0 {
					b.Cell = cell
				}
				if report, err := b.Run(t.Context(), batch.Fresh); err != nil || report.Rows != int64(len(want)) {
					t.Fatalf("cell %d: %+v, %v", i, report, err)
				}
			}
			if changed := db.Rows("SELECT CASE n WHEN 3 THEN v END FROM t WHERE n > 0"); !sameLines(cell.lines, want) || !sameLines(changed, want) {
				t.Fatalf("read %v and changed %v, want %v", cell.lines, changed, want)
			}
		})
	})
}

func TestExtremeKeysSurviveResuming(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		unsigned := keyType{db.Pick("BIGINT UNSIGNED", "NUMERIC(20)", "TEXT"), []any{0, uint64(1<<63 - 1), uint64(1 << 63), uint64(1<<64 - 1)}}
		for _, k := range []keyType{unsigned, keyTypes(db)[2]} {
			db.Exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (id "+k.sql+" PRIMARY KEY)")
			for _, value := range k.values {
				insert(db, value)
			}
			b, cell := newBatch(t, db, ""), &collector{}
			b.ChunkSize, b.Concurrency = 1, 1
			for err := context.Canceled; err != nil; {
				ctx, cancel := context.WithCancel(t.Context())
				b.Cell = batch.CellFunc(func(ctx context.Context, rows batch.Rows) ([]batch.RowError, error) {
					cancel()
					return cell.Process(ctx, rows)
				})
				if _, err = b.Run(ctx, batch.Once); err != nil && !errors.Is(err, context.Canceled) {
					t.Fatal(err)
				}
				cancel()
			}
			if !sameLines(cell.lines, db.Rows("SELECT id FROM t")) || len(cell.lines) != len(k.values) {
				t.Errorf("got %q", cell.lines)
			}
		}
	})
}

func TestWorkFollowsTheRows(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		for _, rows := range []int{0, 1, 10, 11, 100} {
			fill(db, rows)
			b := newBatch(t, db, "n = 0", increment)
			b.ChunkSize, b.ID = 5, fmt.Sprint(rows)
			mustRun(t, b, int64(rows))
			expect(t, db, "SELECT COUNT(*) FROM t WHERE n <> 1", "0")
		}
		fill(db, 1000)
		insert(db, 638000000000000000, 0)
		b, cell := newBatch(t, db, "n = 0"), &collector{}
		b.Cell, b.ChunkSize = cell, 100
		if mustRun(t, b, 1001); cell.calls != 11 {
			t.Errorf("%d chunks", cell.calls)
		}
	})
}

// The servers' own counters say how many rows were read: a chunk that did not seek would read most of the table.
func TestCompositeKeysSeek(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		const rows = 200_000
		db.Exec("CREATE TABLE t (at "+db.Pick("DATETIME", "TIMESTAMP", "")+", id CHAR(32), n INT, PRIMARY KEY (at, id))",
			"INSERT INTO t SELECT CAST(CONCAT('2024-01-0', 1 + i % 3) AS DATE), CONCAT('u', i), 0 FROM "+dbtest.Series(rows), "ANALYZE "+db.Pick("TABLE t", "t", ""))
		read := func() (n int64) {
			_, _ = fmt.Sscanf(db.Text(db.Pick("SHOW GLOBAL STATUS LIKE 'Handler_read_next'",
				"SELECT 'Handler_read_next', seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 't'", "")), "Handler_read_next %d", &n)
			return n
		}
		before, b := read(), newBatch(t, db, "", increment)
		b.Source, b.ChunkSize = dbtest.Open(t, pool.Config{URL: db.URL}), 2000
		mustRun(t, b, rows)
		b.Source.Close() // PostgreSQL reports a session's counts when it ends
		if n := read() - before; n > 5*rows {
			t.Errorf("read %d rows", n)
		}
		expect(t, db, histogram, "1 200000")
	})
}

func TestAnIntegerKeyIsReadOnceToCutIt(t *testing.T) {
	const rows = 50_000
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	fill(db, rows)
	read := func() (n int) {
		_, _ = fmt.Sscanf(db.Text("SHOW GLOBAL STATUS LIKE 'Handler_read_next'"), "Handler_read_next %d", &n)
		return n
	}
	before, b := read(), newBatch(t, db, "id % 5 > 0", increment)
	b.Source, b.ChunkSize = dbtest.Open(t, pool.Config{URL: db.URL, Size: 1}), 1000 // with one connection, nothing counts rows
	if mustRun(t, b, rows*4/5); read()-before > rows*5/2 {
		t.Errorf("read %d rows, to cut and update %d", read()-before, rows)
	}
}

func TestIntegerKeysWithGapsAndExtremesAreAllMet(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (id BIGINT PRIMARY KEY, n INT NOT NULL)")
		for _, id := range []string{"i - 9223372036854775807", "i * 100000", "9223372036854775807 - i"} {
			db.Exec("INSERT INTO t SELECT " + id + ", i % 2 FROM " + dbtest.Series(3000))
		}
		b := newBatch(t, db, "n = 1", increment)
		b.ChunkSize = 140
		mustRun(t, b, 4500)
		expect(t, db, histogram, "0 4500,2 4500")
	})
}
