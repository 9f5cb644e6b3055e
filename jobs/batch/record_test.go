package batch_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

// interruptAfter runs b until that many chunks have committed, and ends it before the ledger learns of the last.
func interruptAfter(t *testing.T, b batch.Batch, chunkCount int64) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var finished atomic.Int64
	b.Ledger = crashingLedger{b.Ledger, func() bool {
		if finished.Add(1) >= chunkCount {
			cancel()
		}
		return ctx.Err() != nil
	}}
	if _, err := b.Run(ctx, batch.Once); !errors.Is(err, context.Canceled) {
		t.Fatalf("error = %v, expected a cancellation", err)
	}
}

func expectCourse(t *testing.T, b batch.Batch, occasion batch.Occasion, expected batch.Course) {
	t.Helper()
	if report, err := b.Run(t.Context(), occasion); err != nil || report.Course != expected {
		t.Fatalf("report = %+v, error = %v, expected course %d", report, err, expected)
	}
}

func expectError(t *testing.T, b batch.Batch, expected error) {
	t.Helper()
	if _, err := b.Run(t.Context(), batch.Once); !errors.Is(err, expected) {
		t.Errorf("error = %v, expected %v", err, expected)
	}
}

func newIncrement(t *testing.T, db *dbtest.DB) batch.Batch {
	b := newBatch(t, db, "", increment)
	b.ChunkSize = 10
	return b
}

func TestRecordIdentifiesAPassByItsWork(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 400)
		first := newIncrement(t, db)
		interruptAfter(t, first, 5)

		second := newBatch(t, db, "", "UPDATE {table}\r\n  SET n = n + 1 -- once\r\n WHERE {chunk};")
		second.Name, second.ChunkSize = "renamed", 7
		second.Source = dbtest.Open(t, pool.Config{Name: "other", URL: strings.Replace(db.URL, "127.0.0.1", "localhost", 1)})
		interruptAfter(t, second, 5)

		interruptAfter(t, first, 5) // its ledger is stale
		expectCourse(t, newIncrement(t, db), batch.Once, batch.Resume)
		for _, b := range []batch.Batch{first, second, newIncrement(t, db)} {
			expectCourse(t, b, batch.Once, batch.Nothing)
		}
		expect(t, db, histogram, "1 400")

		separate := newIncrement(t, db)
		separate.ID = "second"
		mustRun(t, separate, 400)
	})
}

func TestRecordFollowsAChangedSchedule(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 100)
	b := newIncrement(t, db)
	b.Schedule = "0 3 * * *"
	interruptAfter(t, b, 3)
	b.Schedule = "0 4 * * *"
	expectCourse(t, b, batch.Due, batch.Resume)
	expect(t, db, histogram, "1 100")
}

func TestRecordGivesASlotOnePass(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 10)
	for _, c := range []struct {
		slot     int64
		expected batch.Course
	}{{60, batch.NewPass}, {60, batch.Nothing}, {120, batch.NewPass}} {
		b := newIncrement(t, db)
		b.Schedule, b.Slot = "every 1m", time.Unix(c.slot, 0)
		expectCourse(t, b, batch.Due, c.expected)
	}
	expect(t, db, histogram, "2 10")
}

func TestRecordSeparatesSourcesAndTenants(t *testing.T) {
	target := dbtest.Shared(t, dbtest.Postgres).Database(t)
	target.Exec("CREATE TABLE t_old (id BIGINT, n INT)")
	for range 2 {
		shard := target.Database(t)
		fill(shard, 5)
		b := newBatch(t, shard, "", copyRows)
		b.Target = target.Pool
		mustRun(t, b, 5)
	}
	for _, tenant := range []string{"a", "b"} {
		target.Exec("CREATE SCHEMA "+tenant, "CREATE TABLE "+tenant+".t AS SELECT 1 AS id, 0 AS n", "ALTER TABLE "+tenant+".t ADD PRIMARY KEY (id)")
		b := newIncrement(t, target)
		b.Source = dbtest.Open(t, pool.Config{URL: target.URL + "&search_path=public," + tenant})
		mustRun(t, b, 1)
	}
}

func TestRecordRejectsASecondRun(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 100)
		running := newIncrement(t, db)
		running.MaxRate = 0.001
		ended := start(t.Context(), running)
		awaitHold(t, running, "max_rate")
		if _, err := newIncrement(t, db).Run(t.Context(), batch.Fresh); !errors.Is(err, batch.ErrBusy) {
			t.Errorf("error = %v, expected ErrBusy", err)
		}
		running.Control.Throttle(batch.Override{MaxRate: new(0.0)})
		if err := testkit.Receive(t, ended); err != nil {
			t.Fatal(err)
		}
		expect(t, db, histogram, "1 100")
	})
}

func TestRecordFencesARunThatWasTakenOver(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 100)
		frozen := newIncrement(t, db)
		frozen.MaxRate = 0.001
		ended := start(t.Context(), frozen)
		awaitHold(t, frozen, "max_rate")
		db.Exec("DELETE FROM scheduld_checkpoints WHERE table_index = -2") // its heartbeat
		successor := newIncrement(t, db)
		successor.ChunkSize = 7
		interruptAfter(t, successor, 2)

		frozen.Control.Throttle(batch.Override{MaxRate: new(0.0)})
		if err := testkit.Receive(t, ended); err == nil || !strings.Contains(err.Error(), "taken over") {
			t.Errorf("error = %v, expected a takeover", err)
		}
		expectCourse(t, successor, batch.Once, batch.Resume)
		expect(t, db, histogram, "1 100")
	})
}

func TestRecordDetectsARestore(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, server *dbtest.DB) {
		for name, restore := range map[string]string{
			"the database":    "DROP TABLE scheduld_checkpoints",
			"the table alone": "SELECT 1",
		} {
			t.Run(name, func(t *testing.T) {
				db := server.Database(t)
				fill(db, 200)
				b := newIncrement(t, db)
				interruptAfter(t, b, 6)
				fill(db, 200)
				db.Exec(restore)
				for range 2 {
					expectError(t, b, batch.ErrProgressLost)
				}
				expect(t, db, histogram, "0 200")
				expectCourse(t, b, batch.Fresh, batch.NewPass)
				expect(t, db, histogram, "1 200")
			})
		}
	})
}

func TestRecordReportsLostCheckpointsOnce(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 200)
	b := newIncrement(t, db)
	interruptAfter(t, b, 2)
	db.Exec("CREATE TABLE t_backup AS SELECT * FROM t", "CREATE TABLE checkpoints_backup AS SELECT * FROM scheduld_checkpoints")
	interruptAfter(t, b, 6)
	db.Exec("DELETE FROM t", "INSERT INTO t SELECT * FROM t_backup", "DELETE FROM scheduld_checkpoints", "INSERT INTO scheduld_checkpoints SELECT * FROM checkpoints_backup")
	expectError(t, b, batch.ErrProgressLost)
	expectCourse(t, b, batch.Once, batch.Resume)
	expect(t, db, histogram, "1 200")
}

func TestRecordFailsARunWhoseCheckpointsVanish(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 100)
	b := newIncrement(t, db)
	b.Ledger = crashingLedger{b.Ledger, func() bool {
		db.Exec("DELETE FROM scheduld_checkpoints WHERE table_index >= 0")
		return false
	}}
	expectError(t, b, batch.ErrProgressLost)
}

func TestRecordRejectsFormat1CheckpointsWithoutTheirLedger(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 10)
	db.Exec("CREATE TABLE scheduld_checkpoints (pass TEXT NOT NULL, table_index INTEGER NOT NULL, chunk INTEGER NOT NULL, job TEXT NOT NULL, receipt BLOB, PRIMARY KEY (pass, table_index, chunk))",
		"INSERT INTO scheduld_checkpoints VALUES ('OLDPASS', 0, 1, 'job', NULL)")
	expectError(t, newIncrement(t, db), batch.ErrProgressLost)
	expect(t, db, histogram, "0 10")
}
