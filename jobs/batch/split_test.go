package batch_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

// fillWithLimit makes a table in which increment fails for the rows with those ids.
func fillWithLimit(db *dbtest.DB, rowCount int, failingIDs string) {
	db.Exec("CREATE TABLE t (id BIGINT PRIMARY KEY, n INT NOT NULL, max_n INT NOT NULL, CHECK (n <= max_n))",
		"INSERT INTO t SELECT i, 0, CASE WHEN i IN ("+failingIDs+") THEN 0 ELSE 9 END FROM "+dbtest.Series(rowCount))
}

func TestSplitFailsARowAlone(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fillWithLimit(db, 10_000, "1, 6789, 6790, 10000")
		b := newBatch(t, db, "", increment)
		expectFailedKeys(t, b, "id = 1", "id = 6789", "id = 6790", "id = 10000")
		expect(t, db, histogram, "0 4,1 9996")

		db.Exec("UPDATE t SET max_n = 9 WHERE id > 1")
		b.Ledger = openLedger(t)
		expectFailedKeys(t, b, "id = 1")
		expect(t, db, histogram, "0 1,1 9999")
	})
}

func TestSplitPurgesBeyondRowsThatCannotBeDeleted(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 300)
		db.Exec("CREATE TABLE child (parent BIGINT PRIMARY KEY, FOREIGN KEY (parent) REFERENCES t (id))", "INSERT INTO child SELECT id FROM t")
		b := newBatch(t, db, "", "DELETE FROM {table} WHERE {chunk}")
		for range 2 {
			db.Exec("INSERT INTO t SELECT i + 300, 0 FROM " + dbtest.Series(500))
			if report, err := b.Run(t.Context(), batch.Due); !errors.Is(err, batch.ErrFailed) || report.Rows != 500 {
				t.Errorf("report = %+v, error = %v, expected 500 rows and a failure", report, err)
			}
			expect(t, db, "SELECT COUNT(*) FROM t", "300")
		}
	})
}

func TestSplitFindsAViolationOfADeferredConstraint(t *testing.T) {
	dbtest.Each(t, []dbtest.Flavor{dbtest.Postgres, dbtest.SQLite}, func(t *testing.T, db *dbtest.DB) {
		fill(db, 50)
		db.Exec("CREATE TABLE child (parent BIGINT REFERENCES t (id) DEFERRABLE INITIALLY DEFERRED)", "INSERT INTO child VALUES (33)")
		expectFailedKeys(t, newBatch(t, db, "", "DELETE FROM {table} WHERE {chunk}"), "id = 33")
		expect(t, db, "SELECT id FROM t", "33")
	})
}

func TestSplitAppliesEachRowOnceThroughCutsAndLostLedgers(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		random := rand.New(rand.NewPCG(5, 6))
		failingIDs := "1"
		for range 60 {
			failingIDs += fmt.Sprint(", ", 1+random.IntN(3000))
		}
		fillWithLimit(db, 3000, failingIDs)
		proxy := dbtest.NewProxy(t, db.Server)
		var commits atomic.Int64
		proxy.CutAt("COMMIT", func() dbtest.Cut {
			return map[int64]dbtest.Cut{3: dbtest.Before, 11: dbtest.After, 18: dbtest.Late}[commits.Add(1)%23]
		})
		b := newBatch(t, db, "", increment)
		b.Source = dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
		for range 6 {
			b.Ledger, b.ChunkSize = openLedger(t), 20+random.IntN(40)
			interruptAfter(t, b, int64(len(db.Rows("SELECT 1 FROM t WHERE max_n = 0 AND id < (SELECT MAX(id) FROM t WHERE n > 0)"))+2))
		}
		expectFailedKeys(t, b, db.Rows("SELECT CONCAT('id = ', id) FROM t WHERE max_n = 0")...)
		expect(t, db, "SELECT COUNT(*) FROM t WHERE n <> CASE max_n WHEN 0 THEN 0 ELSE 1 END", "0")
	})
}

func TestSplitOfACellNeedsIdempotent(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 20)
	for _, c := range []struct {
		idempotent bool
		failure    error
		expected   string
	}{
		{false, errors.New("thrown"), "10 < id <= 20"},
		{true, errors.New("thrown"), "id = 13"},
		{true, batch.ErrCellUnavailable, "10 < id <= 20"},
	} {
		b := newBatch(t, db, "")
		b.ChunkSize, b.Idempotent = 10, c.idempotent
		b.Cell = batch.CellFunc(func(_ context.Context, rows batch.Rows) ([]batch.RowError, error) {
			if rows.Values(0)[0].Int() <= 13 && rows.Values(rows.Len() - 1)[0].Int() >= 13 {
				return nil, c.failure
			}
			return nil, nil
		})
		expectFailedKeys(t, b, c.expected)
	}
}

func TestRetriesDoNotRepeatAPartialWrite(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, server *dbtest.DB) {
		for name, c := range map[string]struct {
			setUp           []string
			sql             []string
			localCheckpoint bool
		}{
			"a procedure that commits": {
				setUp: []string{"CREATE PROCEDURE p() BEGIN COMMIT; SIGNAL SQLSTATE '45000'; END"}, sql: []string{increment, "CALL p()"},
			},
			"a non-transactional table": {
				setUp: []string{"ALTER TABLE t ENGINE = MyISAM", "ALTER TABLE t ADD CHECK (id < 4 OR n = 0)"}, sql: []string{increment}, localCheckpoint: true,
			},
		} {
			t.Run(name, func(t *testing.T) {
				db := server.Database(t)
				fill(db, 4)
				db.Exec(c.setUp...)
				b := newBatch(t, db, "", c.sql...)
				b.Retries, b.LocalCheckpoint = 2, c.localCheckpoint
				expectFailedKeys(t, b, "id <= 4")
				expect(t, db, "SELECT MAX(n) FROM t", "1")
				if !c.localCheckpoint {
					expectFailedKeys(t, b, "id <= 4")
					expect(t, db, "SELECT MAX(n) FROM t", "1")
				}
			})
		}
	})
}

func TestChunkReleasesItsLocksBehindLockTables(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		fill(db, 4)
		db.Exec("CREATE TABLE audit (id BIGINT)")
		proxy, rollbacks := dbtest.NewProxy(t, db.Server), make(chan struct{}, 100)
		proxy.CutAt("ROLLBACK", func() dbtest.Cut {
			rollbacks <- struct{}{}
			return dbtest.Pass
		})
		b := newBatch(t, db, "", increment, "INSERT INTO audit SELECT id FROM {table} WHERE {chunk}")
		b.Source = dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
		b.Control.Pause("until the table is locked")
		ended := start(t.Context(), b)
		awaitHold(t, b, "paused")

		unlock := lockTable(db, "audit")
		b.Control.Resume()
		testkit.Receive(t, rollbacks)
		unlock()
		if err := testkit.Receive(t, ended); err != nil {
			t.Fatal(err)
		}
		expect(t, db, histogram, "1 4")
	})
}

// lockTable uses a connection of its own, since a pool rejects LOCK TABLES.
func lockTable(db *dbtest.DB, table string) (unlock func()) {
	session := testkit.Must(sql.Open("mysql", "root@unix("+db.Socket()+")/"+db.Name))
	session.SetMaxOpenConns(1)
	testkit.Must(session.Exec("LOCK TABLES " + table + " WRITE"))
	return func() { session.Close() }
}
