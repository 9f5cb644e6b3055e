package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// counters makes a table in which four rows of five match "kind > 0".
func counters(db *dbtest.DB, rows int) {
	db.Exec("CREATE TABLE counters (id BIGINT PRIMARY KEY, kind INT NOT NULL, n INT NOT NULL)",
		"INSERT INTO counters SELECT i * 3, i % 5, 0 FROM "+dbtest.Series(rows))
}

func increment(batchKeys string) string {
	return `
[job.bump]
pool = "db"
sql = "UPDATE {table} SET n = n + 1 WHERE {chunk}"
[job.bump.batch]
tables = [{ name = "counters", where = "kind > 0" }]
` + batchKeys
}

func bumped(db *dbtest.DB) int { return atoi(db.Text("SELECT count(*) FROM counters WHERE n > 0")) }

func expectEachBumped(t *testing.T, db *dbtest.DB, times int) {
	t.Helper()
	if wrong := db.Text(fmt.Sprintf("SELECT n, count(*) FROM counters WHERE n <> CASE WHEN kind > 0 THEN %d ELSE 0 END GROUP BY n", times)); wrong != "" {
		t.Errorf("wrong values of n, with their counts: %s", wrong)
	}
}

func TestEachRowIsChangedOnceThroughKillsRestartsAndCutCommits(t *testing.T) {
	t.Parallel()
	const rows, kills = 200_000, 20
	for _, flavor := range dbtest.SQL {
		t.Run(string(flavor), func(t *testing.T) {
			db, random := dbtest.New(t, flavor).Database(t), rand.New(rand.NewPCG(1, 2))
			counters(db, rows)
			url, cuts := db.URL, func() int { return 1 }
			if flavor != dbtest.SQLite {
				proxy := dbtest.NewProxy(t, db.Server)
				var mu sync.Mutex
				random := rand.New(rand.NewPCG(3, 4))
				proxy.CutAt("COMMIT", func() dbtest.Cut {
					mu.Lock()
					defer mu.Unlock()
					if random.IntN(25) > 0 {
						return dbtest.Pass
					}
					return dbtest.Before + dbtest.Cut(random.IntN(3))
				})
				url, cuts = proxy.URL(db.Name), proxy.Cuts
			}
			// The rate is what makes every kill land inside the pass.
			config := fmt.Sprintf("pool.db.url = %q", url) + increment("chunk_size = 200\n")
			s := daemontest.NewSite(t, config+"max_rate = 10000")
			for kill := range kills {
				d := s.Serve()
				d.Run("run", "bump", "--detach")
				if kill%7 == 3 && flavor != dbtest.SQLite {
					awaitRows(d, 1)
					if err := db.Restart(); err != nil {
						t.Fatal(err)
					}
				} else {
					awaitRows(d, random.IntN(3000))
				}
				d.Kill()
			}
			if done := bumped(db); done == 0 || done == rows*4/5 {
				t.Fatalf("%d rows were done after the last kill, so the kills proved nothing", done)
			}
			s.Write(daemontest.ConfigName, config)
			d := s.Serve()
			d.Run("run", "bump", "--detach")
			awaitLongPass(d)
			if expectEachBumped(t, db, 1); cuts() == 0 {
				t.Error("no connection was cut")
			}
		})
	}
}

// awaitLongPass waits for a pass to succeed, for as long as it moves on.
func awaitLongPass(d *daemontest.Daemon) {
	d.T.Helper()
	ended := func() bool { return len(d.Events("job.finished")) > 0 }
	for rows := -1; !ended(); {
		testkit.Eventually(d.T, "the batch to move on", func() bool {
			before := rows
			for _, progress := range d.Events("batch.progress") {
				rows = progress.Int("rows")
			}
			return rows > before || ended()
		})
	}
	d.Await("job.finished", "status=ok")
}

// awaitRows waits until the batch of the first job has done that many more rows.
func awaitRows(d *daemontest.Daemon, more int) {
	d.T.Helper()
	first := int64(-1)
	testkit.Eventually(d.T, "the batch to move on", func() bool {
		b := d.Status().Jobs[0].Batch
		if len(b.Tables) == 0 {
			return false
		}
		if first < 0 {
			first = b.Tables[0].Rows
		}
		return b.Tables[0].Rows >= first+int64(more)
	})
}

func TestCtrlCKeepsABatchsPlace(t *testing.T) {
	t.Parallel()
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	counters(db, 10_000)
	s := daemontest.NewSite(t, poolOf(db)+increment("max_rate = 100"))
	if got := s.Run("run", "bump", "--dry-run"); !strings.Contains(got, "counters: 8000 rows") || !strings.Contains(got, "SET n = n + 1 WHERE") {
		t.Errorf("got %s", got)
	}
	if tables := db.Text("SELECT name FROM sqlite_master WHERE type = 'table'"); tables != "counters" || bumped(db) > 0 {
		t.Errorf("the dry run left the tables %s, or changed rows", tables)
	}

	run := s.Launch(s.Command("run", "bump"))
	run.Await("batch.progress", "job=bump", "table=counters", "total=8000")
	if run.Signal(syscall.SIGINT); run.Wait() != 130 || !strings.Contains(run.Stderr(), "To resume: scheduld run bump") {
		t.Errorf("exit status %d: %s", run.Wait(), run.Stderr())
	}
	s.Write(daemontest.ConfigName, poolOf(db)+strings.Replace(increment(""), "kind > 0", "kind > 1", 1))
	if r := s.Expect(1, "run", "bump"); !strings.Contains(r.Stderr, "--fresh") {
		t.Errorf("got %+v", r)
	}

	s.Write(daemontest.ConfigName, poolOf(db)+increment(""))
	s.Run("run", "bump")
	if r := s.Expect(0, "run", "bump"); !strings.Contains(r.Stderr, "nothing to do") {
		t.Errorf("got %+v", r)
	}
	expectEachBumped(t, db, 1)
	s.Run("run", "bump", "--fresh")
	expectEachBumped(t, db, 2)
}

func TestABatchIsSteeredWhileItRuns(t *testing.T) {
	t.Parallel()
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	counters(db, 20_000)
	d := daemontest.Serve(t, poolOf(db)+increment("max_rate = 100"))
	d.Run("run", "bump", "--detach")
	awaitRows(d, 1)
	testkit.Eventually(t, "why to name the throttle", func() bool { return strings.Contains(d.Run("why", "bump"), "max_rate") })

	d.Run("pause", "bump", "-m", "busy hour")
	d.Run("throttle", "bump", "--max-rate", "0", "concurrency=2")
	testkit.Eventually(t, "the batch to rest", func() bool {
		b := d.Status().Jobs[0].Batch
		return strings.Contains(b.Hold, "busy hour") && b.InFlight == 0
	})
	held := bumped(db)
	d.Reload(poolOf(db) + increment("max_rate = 50"))
	d.Expect(2, "throttle", "bump", "--concurrency", "50")
	if d.AwaitN(len(d.Events("batch.progress"))+2, "batch.progress"); bumped(db) != held {
		t.Error("rows changed during the pause")
	}

	d.Run("cancel", "bump")
	d.Await("job.finished", "status=cancelled")
	d.Run("resume", "bump")
	d.Run("run", "bump")
	d.Await("job.finished", "status=ok", fmt.Sprint("rows=", 16_000-held))
	expectEachBumped(t, db, 1)
}

func TestWhatFailedIsListedByKeyAndAloneRetried(t *testing.T) {
	t.Parallel()
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	counters(db, 100)
	s := daemontest.NewSite(t, poolOf(db)+`
[job.export]
command = '''rows=$(cat); test -e fixed || case $rows in *'"id":150}'*) exit 9;; esac; echo "$rows" >> $SCHEDULD_TABLE'''
batch = { pool = "db", chunk_size = 10, tables = [{ name = "counters", columns = ["id"] }] }`)
	s.Expect(1, "run", "export")
	if got := s.Run("history", "export", "--failed"); !strings.Contains(got, "120 < id <= 150") || !strings.Contains(got, "exit code 9") {
		t.Errorf("got %s", got)
	}
	s.Serve()
	if got := s.Run("history", "export", "--failed", "--json"); !strings.Contains(got, `"failed":[{"table":"counters","key":"120 < id <= 150","rows":10`) {
		t.Errorf("got %s", got)
	}
	s.Write("fixed", "")
	s.Run("run", "export")
	if lines := strings.Count(s.Read("counters"), "\n"); lines != 100 {
		t.Errorf("%d rows were exported, want each of 100 once", lines)
	}
}

func TestALaggingReplicaHoldsABatch(t *testing.T) {
	t.Parallel()
	for _, flavor := range dbtest.SQLServers {
		t.Run(string(flavor), func(t *testing.T) {
			db := dbtest.New(t, flavor, map[dbtest.Flavor][]string{dbtest.MariaDB: {"--log-bin"}}[flavor]...).Database(t)
			replica := testkit.Must(db.StartReplica())
			t.Cleanup(replica.Close)
			delay := func(seconds int) {
				if err := replica.DelayReplica(seconds); err != nil {
					t.Fatal(err)
				}
			}
			counters(db, 20_000)
			d := daemontest.Serve(t, fmt.Sprintf("pool.copy.url = %q\n", replica.URL(""))+poolOf(db)+increment("chunk_size = 50\nmax_rate = 100\nreplicas = ['copy']"))
			awaitHold := func(reason string) {
				testkit.Eventually(t, reason, func() bool {
					b := d.Status().Jobs[0].Batch
					return strings.Contains(b.Hold, reason) && b.InFlight == 0 && strings.Contains(d.Run("why", "bump"), reason)
				})
			}
			d.Run("run", "bump", "--detach")
			awaitRows(d, 1)

			// The batch's own writes make the lag. With the rate lifted, nothing else holds it.
			delay(900)
			awaitHold("replica copy lags by")
			d.Run("throttle", "bump", "--max-rate", "0")
			held := bumped(db)
			if d.AwaitN(len(d.Events("batch.progress"))+2, "batch.progress"); bumped(db) != held {
				t.Error("rows changed while the replica lagged")
			}

			d.Run("throttle", "bump", "--max-rate", "100", "--max-lag", "1h")
			awaitRows(d, 1)
			d.Run("throttle", "bump", "--max-lag", "1s")
			awaitHold("more than max_lag of 1s")
			d.Run("throttle", "bump", "--max-rate", "0")
			delay(0)
			awaitLongPass(d)
			d.Await("job.finished", "job=bump", "status=ok", "rows=16000")
			expectEachBumped(t, db, 1)
		})
	}
}
