package batch_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

func expectRefusal(t *testing.T, b batch.Batch, want string) {
	t.Helper()
	if _, err := b.Run(t.Context(), batch.Once); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestBadInputChangesNothing(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 3)
		db.Exec("CREATE TABLE keyless (id INT NOT NULL, n INT)", "CREATE TABLE nulls (id INT UNIQUE, n INT)", "CREATE TABLE floats (id FLOAT NOT NULL PRIMARY KEY, n INT)")
		bad := map[string]batch.Table{
			"no primary key": {Name: "keyless"}, "can be NULL": {Name: "nulls"}, "type FLOAT": {Name: "floats"}, "check its name": {Name: "missing"},
			`no column "x"`: {Name: "t", Columns: []string{"x"}}, "is not unique": {Name: "keyless", Key: []string{"id"}}, "check its where": {Name: "t", Where: "x = 1"},
			"did not open": {Name: "t", Where: "n = 0) OR (1 = 1"}, "semicolon": {Name: "t", Where: "n = 0; SELECT 1"}, "not closed": {Name: "t", Where: "n = 0 /*"},
			"has the parameter": {Name: "t", Where: db.Pick("n = ?", "n = $1", "n = :x")}, "no condition": {Name: "t", Where: "-- n = 0"},
		}
		if db.Flavor != dbtest.SQLite {
			db.Exec(db.Pick("DO 1", "CREATE TYPE size AS ENUM ('small', 'large')", ""),
				"CREATE TABLE enums (id INT, s "+db.Pick("ENUM('small', 'large')", "size", "")+", n INT, PRIMARY KEY (id, s))")
			bad["type ENUM"] = batch.Table{Name: "enums"}
		}
		if db.Pool.Kind() == pool.MySQL {
			db.Exec("CREATE TABLE old (id INT PRIMARY KEY, n INT) ENGINE = MyISAM")
			bad["cannot roll back"] = batch.Table{Name: "old"}
		}
		if db.Flavor == dbtest.Postgres {
			db.Exec("CREATE TABLE parent (id INT PRIMARY KEY, n INT)", "CREATE TABLE heir () INHERITS (parent)")
			bad["inherit from it"] = batch.Table{Name: "parent"}
		}
		b := newBatch(t, db, "", increment)
		for want, table := range bad {
			b.Tables = []batch.Table{{Name: "t"}, table}
			expectRefusal(t, b, want)
		}
		b.Tables = b.Tables[:1]
		for sql, want := range map[string]string{
			"UPDATE t SET n = 1": "neither {chunk} nor {rows}", "UPDATE {table} SET n = 1": "whole table", "COMMIT": "cannot be part", "SELECT {chunks}": "unknown placeholder",
			"UPDATE {table} SET n = (1), ID = id + 9 WHERE {chunk}": "assigns ID", "UPDATE {table} SET x = 1 WHERE {chunk}": "check its sql",
			"DELETE FROM {table} WHERE {chunk} AND n = 0 OR n = 1": "an OR beside", "DELETE FROM {table} WHERE n = 0 OR n = 1 AND {chunk}": "an OR beside",
			"DELETE FROM {table} WHERE {chunk} ORDER BY id LIMIT 2": "has a LIMIT",
		} {
			b.SQL = []string{sql}
			expectRefusal(t, b, want)
		}
		b.SQL, b.Concurrency = []string{increment}, 11
		expectRefusal(t, b, "batch.concurrency")
		if b.Concurrency = 0; db.Flavor != dbtest.SQLite {
			db.Exec(db.Pick("CREATE USER reader@localhost IDENTIFIED BY 'p'", "CREATE USER reader PASSWORD 'p'", ""), "GRANT SELECT ON t TO reader"+db.Pick("@localhost", "", ""))
			b.Source = dbtest.Open(t, pool.Config{URL: strings.NewReplacer("root@", "reader@", "postgres@", "reader@").Replace(db.URL), Password: "p"})
			expectRefusal(t, b, "rights of the pool's user")
			if b.SQL = []string{"SELECT 1 FROM t WHERE {chunk}", "SELECT 2"}; db.Flavor != dbtest.MariaDB {
				expectRefusal(t, b, "cannot be locked")
			}
		}
		expect(t, db, histogram, "0 3")
	})
}

func TestAnOrOrLimitElsewhereIsFine(t *testing.T) {
	db := dbtest.New(t, dbtest.SQLite).Database(t)
	fill(db, 9)
	mustRun(t, newBatch(t, db, "", "UPDATE {table} SET n = n = 0 OR n = (SELECT 1 LIMIT 1) WHERE {chunk} AND (id < 3 OR id > 7) AND CASE WHEN n = 0 OR n = 5 THEN 1 END"), 4)
	expect(t, db, histogram, "0 5,1 4")
}

func TestDryRun(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 10)
		b := newBatch(t, db, "id > 3", increment)
		table := testkit.Must(b.DryRun(t.Context(), batch.Once)).Tables[0]
		if got := strings.NewReplacer(`"`, "", "`", "", "$1", "?", "$2", "?").Replace(fmt.Sprint(table)); got != "{t [id] 7 [UPDATE t SET n = n + 1 WHERE (id > ? AND id <= ? AND (id > 3))]}" {
			t.Error(got)
		}
		_, err := db.Pool.Query(t.Context(), pool.Statement{SQL: "SELECT 1 FROM scheduld_checkpoints"}, nil)
		if expect(t, db, histogram, "0 10"); err == nil || testkit.Must(b.Ledger.Latest(t.Context(), b.Name)) != nil {
			t.Error("it left a trace")
		}
	})
}

func TestOnlyFailuresAreRetried(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 30)
		b, attempts := newBatch(t, db, ""), 0
		b.ChunkSize, b.Retries, b.Tables[0].Columns = 10, 2, []string{"id"}
		b.Cell = batch.CellFunc(func(_ context.Context, rows batch.Rows) ([]batch.RowError, error) {
			if rows.Values(0)[0].Int() == 11 {
				attempts++
				return nil, errors.New("whole")
			}
			return []batch.RowError{{Index: 2, Error: "single"}}, nil
		})
		expectRefusal(t, b, "1 chunk and 2 rows failed")
		var listed []string
		for _, f := range testkit.Must(b.Ledger.Failures(t.Context(), b.Name, 0)) {
			listed = append(listed, f.Key()+" "+f.Error)
		}
		if !sameLines(listed, []string{"id = 3 single", "10 < id <= 20 whole", "id = 23 single"}) || attempts != 3 {
			t.Errorf("%q after %d attempts", listed, attempts)
		}
		cell := &collector{}
		b.Cell = cell
		expectRefusal(t, b, "(cell): undo that to resume, or start over with --fresh")
		b.Cell = batch.CellFunc(cell.Process)
		mustRun(t, b, 12)
		mustRun(t, b, 0)
		if !sameLines(cell.lines, strings.Fields("3 11 12 13 14 15 16 17 18 19 20 23")) {
			t.Errorf("retried %v", cell.lines)
		}
	})
}

func TestTimeoutsInARowStopThePass(t *testing.T) {
	db := dbtest.New(t, dbtest.SQLite).Database(t)
	fill(db, 100)
	b := newBatch(t, db, "")
	b.ChunkSize, b.Concurrency, b.MaxFailedChunks, b.ChunkTimeout = 1, 1, 3, time.Millisecond
	b.Cell = batch.CellFunc(func(ctx context.Context, _ batch.Rows) ([]batch.RowError, error) {
		<-ctx.Done()
		return nil, context.Cause(ctx)
	})
	expectRefusal(t, b, "stopped after 3 chunks in a row failed, the last at 2 < id <= 3 in t: it took longer than chunk_timeout")
	b.Cell, b.ChunkTimeout = batch.CellFunc((&collector{}).Process), 0
	mustRun(t, b, 100)
}

func awaitHold(t *testing.T, b batch.Batch, reason string) {
	t.Helper()
	testkit.Eventually(t, reason, func() bool {
		s := b.Control.Snapshot()
		return strings.Contains(s.Hold, reason) && s.InFlight == 0
	})
}

func TestControls(t *testing.T) {
	db := dbtest.New(t, dbtest.SQLite).Database(t)
	fill(db, 100)
	b, windDown := newBatch(t, db, "", increment), make(chan struct{})
	var reports []batch.Progress
	b.ChunkSize, b.MaxRate, b.WindDown, b.Progress = 10, 0.001, windDown, func(p batch.Progress) { reports = append(reports, p) }
	b.Control.Pause("by hand")
	ended := start(t.Context(), b)
	awaitHold(t, b, "paused: by hand")
	testkit.Eventually(t, "the count", func() bool { return b.Control.Snapshot().Tables[0].Total == 100 })
	expect(t, db, histogram, "0 100")
	b.Control.Resume()
	awaitHold(t, b, "max_rate")
	close(windDown)
	if err := testkit.Receive(t, ended); !errors.Is(err, batch.ErrInterrupted) {
		t.Fatal(err)
	}
	expect(t, db, histogram, "0 90,1 10")

	db.Exec("INSERT INTO t VALUES (101, 0)") // beyond the pass
	b.WindDown = nil
	ended = start(t.Context(), b)
	awaitHold(t, b, "max_rate")
	b.Control.Throttle(batch.Override{MaxRate: new(0.0)})
	if err := testkit.Receive(t, ended); err != nil || reports[len(reports)-1].Rows != 100 {
		t.Fatal(err, reports)
	}
	expect(t, db, histogram, "0 1,1 100")
}

func TestRunningThreadsHoldIt(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		fill(db, 10)
		busy, relax := context.WithCancel(t.Context())
		defer relax()
		for range 4 {
			go db.Pool.Query(busy, pool.Statement{SQL: db.Pick("SELECT SLEEP(900)", "SELECT pg_sleep(900)", "")}, nil) //nolint:errcheck // it is cancelled
		}
		b := newBatch(t, db, "", increment)
		b.MaxThreadsRunning = 3
		b.Control.Pause("until the load is there")
		ended := start(t.Context(), b)
		awaitHold(t, b, "paused")
		testkit.Eventually(t, "the load", func() bool { return db.Pool.Snapshot().InUse >= 4 })
		b.Control.Resume()
		awaitHold(t, b, "more than max_threads_running of 3")
		relax()
		if err := testkit.Receive(t, ended); err != nil {
			t.Fatal(err)
		}
		expect(t, db, histogram, "1 10")
	})
}

func TestReplicaLagHoldsIt(t *testing.T) {
	for _, flavor := range dbtest.SQLServers {
		t.Run(string(flavor), func(t *testing.T) {
			// Logging statements also rules out READ COMMITTED.
			db := dbtest.New(t, flavor, map[dbtest.Flavor][]string{dbtest.MariaDB: {"--log-bin", "--binlog-format=STATEMENT"}}[flavor]...).Database(t)
			replica := testkit.Must(db.StartReplica())
			t.Cleanup(replica.Close)
			delay := func(seconds int) {
				if err := replica.DelayReplica(seconds); err != nil {
					t.Fatal(err)
				}
			}
			delay(900)
			fill(db, 10)
			b := newBatch(t, db, "", increment)
			b.ChunkSize, b.MaxRate, b.Replicas = 1, 0.001, []*pool.Pool{dbtest.Open(t, pool.Config{Name: "copy", URL: replica.URL("")})}
			ended := start(t.Context(), b)
			awaitHold(t, b, "replica copy lags by")
			replica.Stop()
			awaitHold(t, b, "cannot be read")
			b.Control.Throttle(batch.Override{MaxRate: new(0.0)})
			if slices.Equal(db.Rows(histogram), []string{"1 10"}) {
				t.Error("it was not held")
			}
			if err := replica.Resume(); err != nil {
				t.Fatal(err)
			}
			delay(0)
			if err := testkit.Receive(t, ended); err != nil {
				t.Fatal(err)
			}
			expect(t, db, histogram, "1 10")
		})
	}
}

func TestKeyWithUnvalidatedNotNullIsRejected(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	if db.Text("SELECT current_setting('server_version_num')::int < 180000") == "t" {
		t.Skip("NOT NULL ... NOT VALID needs PostgreSQL 18")
	}
	db.Exec("CREATE TABLE t (id INT UNIQUE, n INT)", "INSERT INTO t VALUES (1, 0), (NULL, 0)", "ALTER TABLE t ADD NOT NULL id NOT VALID")
	expectRefusal(t, newBatch(t, db, "", increment), "can be NULL")
}

func TestDryRunKeepsSQLitesJournalMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.db")
	file := testkit.Must(sql.Open("sqlite", path))
	defer file.Close()
	testkit.Must(file.Exec("CREATE TABLE t (id INTEGER PRIMARY KEY, n INT); CREATE TABLE t_old (id INT, n INT)"))
	db := dbtest.Attach(t, "sqlite:"+path)
	testkit.Must(newBatch(t, db, "", increment).DryRun(t.Context(), batch.Once))
	testkit.Must(newMove(t, db, db, copyRows).DryRun(t.Context(), batch.Once))
	var mode string
	if err := file.QueryRow("SELECT journal_mode FROM sqlite_schema, pragma_journal_mode").Scan(&mode); err != nil || mode != "delete" {
		t.Errorf("journal mode = %q, expected delete; error: %v", mode, err)
	}
}
