package pool_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestSQLiteEnforcesForeignKeys(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	db.Exec("CREATE TABLE parent (id INTEGER PRIMARY KEY)", "CREATE TABLE child (id INT REFERENCES parent)")
	const orphan = "INSERT INTO child VALUES (1)"
	if err := exec(t.Context(), db.Pool, orphan); !errors.Is(err, pool.ErrInvalidData) || errors.Is(err, pool.ErrPartialWrite) {
		t.Error(err)
	}
	expectNoError(t, exec(t.Context(), dbtest.Open(t, pool.Config{URL: db.URL + "?_pragma=foreign_keys(0)"}), orphan))
}

func TestSQLiteSwitchesToWALAtFirstWrite(t *testing.T) {
	const insert = "INSERT INTO t VALUES (1)"
	for _, c := range []struct {
		options, expected string
		write             func(*pool.Pool) error
	}{
		{"", "wal", func(p *pool.Pool) error { return exec(t.Context(), p, insert) }},
		{"", "wal", func(p *pool.Pool) error { return transact(t.Context(), p, insert) }},
		{"?_pragma=journal_mode(DELETE)", "delete", func(p *pool.Pool) error { return exec(t.Context(), p, insert) }},
	} {
		path := filepath.Join(t.TempDir(), "db")
		application := testkit.Must(sql.Open("sqlite", path))
		testkit.Must(application.Exec("CREATE TABLE t (n INT)"))
		expectNoError(t, application.Close())
		db := dbtest.Attach(t, "sqlite:"+path+c.options)
		db.Exec("SELECT typeof(n) FROM t", "EXPLAIN QUERY PLAN DELETE FROM t")
		expectJSON(t.Context(), t, db.Pool, "PRAGMA journal_mode", `{"journal_mode":"delete"}`)
		expectNoError(t, c.write(db.Pool))
		expectJSON(t.Context(), t, db.Pool, "PRAGMA journal_mode", `{"journal_mode":"`+c.expected+`"}`)
	}
}

func TestSQLiteReturnsTimesAsStored(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	db.Exec("CREATE TABLE t (day DATE, n INT, at DATETIME)")
	for _, c := range [][2]string{
		{"INSERT INTO t VALUES ('2024-02-29', 1, '2024-02-29 01:02:03') RETURNING *", `{"day":"2024-02-29","n":1,"at":"2024-02-29 01:02:03"}`},
		{"UPDATE t SET n = 2 RETURNING max(n, 0) * 2 m, /* , */ t.day AS d, *; -- end", `{"m":4,"d":"2024-02-29","day":"2024-02-29","n":2,"at":"2024-02-29 01:02:03"}`},
		{"DELETE FROM t RETURNING at, day", `{"at":"2024-02-29 01:02:03","day":"2024-02-29"}`},
	} {
		expectJSON(t.Context(), t, db.Pool, c[0], c[1])
	}
}
