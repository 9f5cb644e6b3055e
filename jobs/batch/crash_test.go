package batch_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestExactlyOnceThroughCutsAndCrashes(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 10_000)
		b := newBatch(t, db, "id % 5 <> 0", increment)
		b.ChunkSize = 50
		var commits, finishes atomic.Int64
		if db.Flavor != dbtest.SQLite {
			proxy := dbtest.NewProxy(t, db.Server)
			proxy.CutAt("COMMIT", func() dbtest.Cut {
				return map[int64]dbtest.Cut{3: dbtest.Before, 11: dbtest.After, 18: dbtest.Late}[commits.Add(1)%23]
			})
			b.Source = dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
		}
		ledger, random := b.Ledger, rand.New(rand.NewPCG(1, 2))
		for range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			at := finishes.Load() + 1 + random.Int64N(6)
			b.Ledger = crashingLedger{ledger, func() bool {
				if finishes.Add(1) >= at {
					cancel()
				}
				return ctx.Err() != nil
			}}
			if _, err := b.Run(ctx, batch.Once); !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
			cancel()
		}
		b.Ledger = ledger
		if report, err := b.Run(t.Context(), batch.Once); err != nil || report.Course != batch.Resume {
			t.Fatalf("%+v, %v", report, err)
		}
		expect(t, db, histogram, "0 2000,1 8000")
		if done := b.Control.Snapshot().Tables[0]; done.Rows != 8000 || done.Total != 8000 || !done.Done {
			t.Errorf("progress is %+v", done)
		}
	})
}

func TestExactlyOnceThroughARestart(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		fill(db, 3000)
		b := newBatch(t, db, "", increment)
		var finishes atomic.Int64
		b.ChunkSize, b.Ledger = 50, crashingLedger{b.Ledger, func() bool {
			if finishes.Add(1) == 10 {
				if err := db.Restart(); err != nil {
					t.Error(err)
				}
			}
			return false
		}}
		mustRun(t, b, 3000)
		expect(t, db, histogram, "1 3000")
		expect(t, db, "SELECT COUNT(*) FROM scheduld_checkpoints WHERE table_index >= 0", "0")
	})
}

func TestDeadlocksAndLockTimeoutsAreRetried(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		fill(db, 10)
		proxy := dbtest.NewProxy(t, db.Server)
		rolledBack := make(chan struct{}, 100)
		proxy.CutAt("ROLLBACK", func() dbtest.Cut {
			rolledBack <- struct{}{}
			return dbtest.Pass
		})
		b := newBatch(t, db, "", increment)
		b.Source = dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
		var ended <-chan error
		err := db.Pool.Transact(t.Context(), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
			_, err := tx.Query(ctx, pool.Statement{SQL: "UPDATE t SET n = 10 WHERE id = 3"}, nil)
			ended = start(t.Context(), b)
			testkit.Receive(t, rolledBack)
			return err
		})
		if err = errors.Join(err, testkit.Receive(t, ended)); err != nil {
			t.Fatal(err)
		}
		expect(t, db, histogram, "1 9,11 1")
	})
}

const copyRows = "INSERT INTO {table}_old ({columns}) VALUES {rows}"

func TestArchiveDeletesOnlyWhatWasCopied(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		target := dbtest.New(t, dbtest.SQLite).Database(t)
		target.Exec("CREATE TABLE t_old (id INT, n INT)")
		fill(db, 6)
		db.Exec("UPDATE t SET n = 9 WHERE id = 2")
		proxy := dbtest.NewProxy(t, db.Server)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		b := newBatch(t, db, "n < 5", copyRows)
		b.Source, b.Target, b.DeleteSource, b.ChunkSize = dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)}), target.Pool, true, 10
		proxy.CutAt("COMMIT", func() dbtest.Cut { // that of the DELETE, after the copy has committed
			if target.Text("SELECT COUNT(*) FROM t_old") == "0" || ctx.Err() != nil {
				return dbtest.Pass
			}
			cancel()
			return dbtest.Before
		})
		if _, err := b.Run(ctx, batch.Once); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		db.Exec("UPDATE t SET n = 1 WHERE id IN (2, 4)")
		if _, err := b.Run(t.Context(), batch.Once); !errors.Is(err, batch.ErrFailed) || !strings.Contains(err.Error(), "id = 4 in t: it changed") {
			t.Error(err)
		}
		expect(t, db, "SELECT id FROM t ORDER BY id", "2,4")
		expect(t, target, "SELECT id FROM t_old ORDER BY id", "1,3,4,5,6")
	})
}

func TestCopyIsExactAndSplitsWhatIsTooLarge(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		columns := " (id INT PRIMARY KEY, f " + db.Pick("FLOAT, b LONGBLOB)", "REAL, b BYTEA)", "REAL, b BLOB)")
		for _, target := range []*dbtest.DB{db.Database(t), db} {
			db.Exec("DROP TABLE IF EXISTS t", "CREATE TABLE t"+columns, "INSERT INTO t SELECT i, 1.2345678, NULL FROM "+dbtest.Series(24_000))
			target.Exec("CREATE TABLE t_old" + columns)
			db.Rows("UPDATE t SET b = "+db.Pick("?", "$1", "?")+" WHERE id BETWEEN 23000 AND 23019", []byte(strings.Repeat("\x00'\xff", 300_000)))
			summary := "SELECT COUNT(*), SUM(id), MAX(f + 0e0), SUM(LENGTH(b)) FROM "
			want, b := db.Text(summary+"t"), newBatch(t, db, "", copyRows)
			b.Target, b.DeleteSource, b.ChunkSize = target.Pool, true, 50_000
			mustRun(t, b, 24_000)
			expect(t, target, summary+"t_old", want)
			expect(t, db, "SELECT COUNT(*) FROM t", "0")
		}
	})
}

func TestStatementsOfACellSeeTheSameRows(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		fill(db, 3)
		db.Exec("CREATE TABLE t_old (id INT, n INT)", "UPDATE t SET n = 9 WHERE id = 2")
		proxy := dbtest.NewProxy(t, db.Server)
		var once sync.Once
		proxy.CutAt(db.Pick("`id` IN (", `"id" IN (`, ""), func() dbtest.Cut { // a row begins to match once the keys are locked
			once.Do(func() { db.Exec("UPDATE t SET n = 0 WHERE id = 2") })
			return dbtest.Pass
		})
		b := newBatch(t, db, "n = 0", "INSERT INTO t_old SELECT * FROM {table} WHERE {chunk}", "DELETE FROM {table} WHERE {chunk}")
		b.Source = dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
		mustRun(t, b, 2)
		expect(t, db, "SELECT id, n FROM t", "2 0")
		expect(t, db, "SELECT id FROM t_old ORDER BY id", "1,3")
	})
}
