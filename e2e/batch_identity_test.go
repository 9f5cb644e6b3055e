package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestBatchResumesFromAnotherRelease(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		counters(db, 5000)
		throttled := poolOf(db) + increment("max_rate = 200")
		killed := daemontest.Serve(t, throttled)
		killed.Run("run", "bump", "--detach")
		awaitRows(killed, 1)
		if r := daemontest.NewSite(t, throttled).Expect(1, "run", "bump"); !strings.Contains(r.Stderr, "another run is working on this batch: job bump on") {
			t.Errorf("stderr = %q, expected the name of the running job", r.Stderr)
		}
		killed.Kill()

		renamed := daemontest.NewSite(t, strings.ReplaceAll(throttled, "job.bump", "job.renamed"))
		run := renamed.Launch(renamed.Command("run", "renamed"))
		before := bumped(db)
		testkit.Eventually(t, "the pass to resume", func() bool { return bumped(db) > before })
		if run.Signal(syscall.SIGINT); run.Wait() != 130 {
			t.Fatalf("exit status %d: %s", run.Wait(), run.Stderr())
		}

		last := poolOf(db) + increment("")
		if db.Flavor != dbtest.SQLite {
			last = "cluster.pool = 'db'\n" + last
		}
		daemontest.NewSite(t, last).Run("run", "bump")
		if r := daemontest.NewSite(t, throttled).Expect(0, "run", "bump"); !strings.Contains(r.Stderr, "already completed") {
			t.Errorf("stderr = %q, expected a completed pass", r.Stderr)
		}
		expectEachBumped(t, db, 1)
	})
}

func TestBatchIsNotJoinedFromAnotherDatabase(t *testing.T) {
	t.Parallel()
	for name, cell := range map[string]string{
		"sql":     `sql = "DELETE FROM {table} WHERE {chunk}"`,
		"command": `command = "cat > $SHARED/rows-$NODE"`,
	} {
		t.Run(name, func(t *testing.T) {
			dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, staging *dbtest.DB) {
				production, coordination := staging.Database(t), staging.Database(t)
				counters(staging, 1000)
				counters(production, 1000)
				f := newFleetOnPool(t, "coordination", fmt.Sprintf(`
pool.coordination.url = %q
[job.purge]
%s
batch = { pool = "db", max_rate = 100, tables = [{ name = "counters" }] }`, coordination.URL, cell), func(host string) string {
					if host == "c" {
						return production.URL
					}
					return staging.URL
				})
				f.hosts["a"].Run("run", "purge", "--detach")
				f.hosts["c"].Await("batch.left", "error~pool db reaches another database")
				f.hosts["a"].Run("cancel", "purge")
				if r := f.hosts["c"].Expect(1, "run", "purge"); !strings.Contains(r.Stderr, "--fresh") {
					t.Errorf("stderr = %q, expected a rejection", r.Stderr)
				}
				f.hosts["b"].Run("throttle", "purge", "0")
				f.hosts["b"].Run("run", "purge")
				if count := production.Text("SELECT count(*) FROM counters"); count != "1000" || f.shared.Read("rows-c") != "" {
					t.Errorf("production has %s rows, and its host handled %q", count, f.shared.Read("rows-c"))
				}
			})
		})
	}
}

func TestBatchesWithOneIdentityNeedAnID(t *testing.T) {
	t.Parallel()
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	counters(db, 10)
	second := strings.ReplaceAll(increment(""), "job.bump", "job.second")
	s := daemontest.NewSite(t, poolOf(db)+increment("")+second)
	if r := s.Expect(2, "check"); !strings.Contains(r.Stderr, "same batch as job bump") {
		t.Errorf("stderr = %q, expected a duplicate batch", r.Stderr)
	}
	s.Write(daemontest.ConfigName, poolOf(db)+increment("")+second+"id = 'second'")
	s.Run("run", "bump")
	s.Run("run", "second")
	expectEachBumped(t, db, 2)
}

func TestArchiveIsCheckedByCheckConnect(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		counters(db, 10)
		db.Exec("CREATE TABLE archive (id BIGINT PRIMARY KEY, n INT)", "INSERT INTO archive VALUES (6, 99)")
		s := daemontest.NewSite(t, "")
		configure := func(sql, tableKeys, batchKeys string) {
			s.Write(daemontest.ConfigName, poolOf(db)+fmt.Sprintf(`job.move = { pool = "db", sql = %q, batch = { delete_source = true, %s tables = [{ %s name = "counters" }] } }`,
				sql, batchKeys, tableKeys))
		}
		const positional, named, discard = "INSERT INTO archive VALUES {rows}", "INSERT INTO archive ({columns}) VALUES {rows}", `discard_columns = "kind",`
		for _, c := range []struct{ sql, tableKeys, expected string }{
			{positional, discard, "verify = false"},
			{named, `columns = ["id", "n"],`, "would lose the values of kind"},
		} {
			configure(c.sql, c.tableKeys, "")
			for _, args := range [][]string{{"check", "--connect"}, {"run", "move"}} {
				if r := s.Expect(1, args...); !strings.Contains(r.Stderr, c.expected) {
					t.Errorf("%v: stderr = %q, expected %q", args, r.Stderr, c.expected)
				}
			}
		}
		configure(positional, discard, "verify = false,")
		s.Run("check", "--connect")

		configure(named, discard, "")
		s.Expect(1, "run", "move")
		if failed := s.Run("history", "move", "--failed"); !strings.Contains(failed, "id = 6") || db.Text("SELECT id FROM counters") != "6" {
			t.Errorf("failed rows: %s; left in the source: %s", failed, db.Text("SELECT id FROM counters"))
		}
	})
}
