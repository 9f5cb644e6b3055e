package batch_test

import (
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestArchivingOntoItselfIsRefused(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 3)
		b := newBatch(t, db, "", db.Pick("REPLACE INTO {table} VALUES {rows}", "INSERT INTO t VALUES {rows} ON CONFLICT DO NOTHING", "INSERT OR IGNORE INTO T VALUES {rows}"))
		b.DeleteSource = true
		for _, b.Target = range []*pool.Pool{db.Pool, dbtest.Open(t, pool.Config{URL: strings.Replace(db.URL, "127.0.0.1", "localhost", 1)})} {
			expectRefusal(t, b, "no copy would be left")
		}
		expect(t, db, histogram, "0 3")
		elsewhere := db.Database(t)
		elsewhere.Exec("CREATE TABLE t (id BIGINT, n INT)")
		b.Target, b.SQL = elsewhere.Pool, []string{"INSERT INTO {table} ({columns}) VALUES {rows}"}
		mustRun(t, b, 3)
		expect(t, elsewhere, histogram, "0 3")
	})
}

func TestForeignKeysNeitherLoseNorDoubleArchivedRows(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, server *dbtest.DB) {
		for _, c := range []struct{ child, rule, refusal string }{
			{"child", "CASCADE", "child that were not copied"}, {"child", "RESTRICT", "1 row failed, starting with id = 2"},
			{"t", "CASCADE", "t that were not copied"}, {"t", "SET NULL", "t that were not copied"},
		} {
			db, target := server.Database(t), server.Database(t)
			columns := " (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES t (id) ON DELETE " + c.rule + ")"
			db.Exec("CREATE TABLE t"+columns, "CREATE TABLE IF NOT EXISTS "+c.child+columns, "INSERT INTO t VALUES (1, NULL), (2, NULL)", "INSERT INTO "+c.child+" VALUES (9, 2)")
			target.Exec("CREATE TABLE t_old (id INT, n INT)")
			b := newBatch(t, db, "id < 9", copyRows)
			b.Source = dbtest.Open(t, pool.Config{URL: db.URL + db.Pick("", "", "?_pragma=foreign_keys(1)")})
			b.Target, b.DeleteSource, b.ChunkSize = target.Pool, true, 1
			expectRefusal(t, b, c.refusal)
			expect(t, db, "SELECT n FROM "+c.child+" WHERE id = 9", "2")
			db.Exec("DELETE FROM " + c.child + " WHERE id = 9")
			if _, err := b.Run(t.Context(), batch.Due); err != nil {
				t.Fatal(err)
			}
			expect(t, target, "SELECT id FROM t_old ORDER BY id", "1,2")
		}
	})
}

func TestCopyLeavesOutWhatTheTargetGenerates(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		const generated = " INT GENERATED ALWAYS AS (n + 1) STORED"
		hidden := db.Pick(" INVISIBLE", "", "")
		db.Exec("CREATE TABLE t (id INT PRIMARY KEY, a"+generated+", b"+generated+", n INT"+hidden+")",
			"CREATE TABLE t_old (id INT PRIMARY KEY, a"+generated+", b INT, n INT"+hidden+")", "INSERT INTO t (id, n) VALUES (1, 5)")
		mustRun(t, newBatch(t, db, "", copyRows), 1)
		expect(t, db, "SELECT id, a, b, n FROM t_old", "1 6 6 5")
	})
}
