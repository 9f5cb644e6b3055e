package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func poolOf(db *dbtest.DB) string { return fmt.Sprintf("pool.db.url = %q\n", db.URL) }

func TestSQLJobs(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
		s := daemontest.NewSite(t, poolOf(db)+`
pool.unused.url = "${NOT_SET_ANYWHERE}"
job.one      = { pool = "db", sql = "INSERT INTO t VALUES (1), (2)" }
job.together = { pool = "db", sql = ["INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (1)"] }
job.apart    = { pool = "db", sql = ["INSERT INTO t VALUES (4)", "INSERT INTO t VALUES (1)"], parallel = true }
job.read     = { pool = "db", sql = "SELECT id FROM t ORDER BY id" }`)
		s.Run("run", "one", "--dry-run")
		if r := s.Expect(0, "run", "one"); !strings.Contains(r.Stderr, "2 rows") {
			t.Errorf("got %+v", r)
		}
		s.Expect(1, "run", "together")
		s.Expect(1, "run", "apart")
		if got := s.Run("run", "read"); !strings.Contains(got, `[{"id":1},{"id":2},{"id":4}]`) {
			t.Errorf("got %s", got)
		}
	})
}

func TestTimeoutAndCancelStopTheQueryOnTheServer(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		sleep := db.Pick("SELECT SLEEP(301)", "SELECT pg_sleep(301)", "")
		sleepers := func(want string) func() bool {
			return func() bool {
				return db.Text(db.Pick("SELECT count(*) FROM information_schema.processlist WHERE info = '", "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query = '", "")+sleep+"'") == want
			}
		}
		d := daemontest.Serve(t, poolOf(db)+fmt.Sprintf(`
pool.db.size = 1
job.short = { pool = "db", sql = %[1]q, timeout = "500ms" }
job.long  = { pool = "db", sql = %[1]q }
job.next  = { pool = "db", sql = "SELECT 1" }`, sleep))
		d.Expect(1, "run", "short")
		d.Await("job.finished", "job=short", "status=timeout")
		testkit.Eventually(t, "the query to end", sleepers("0"))

		d.Run("run", "long", "--detach")
		testkit.Eventually(t, "the query to begin", sleepers("1"))
		d.Run("run", "next", "--detach")
		testkit.Eventually(t, "a borrower to wait", func() bool { return d.Status().Pools[0].Waiting == 1 })
		if why := d.Run("why", "next"); !strings.Contains(why, "The pool db is full") || !strings.Contains(why, "held by job long") {
			t.Errorf("got %s", why)
		}
		d.Run("cancel", "long")
		testkit.Eventually(t, "the query to end", sleepers("0"))
		d.Await("job.finished", "job=next", "status=ok")
	})
}

func TestReloadKeepsAnUnchangedPool(t *testing.T) {
	t.Parallel()
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	config := poolOf(db) + "job.id = { pool = 'db', sql = 'SELECT CONNECTION_ID()' }\n"
	d := daemontest.Serve(t, config)
	first := d.Run("run", "id")
	if d.Reload(config + "job.new.command = 'true'"); d.Run("run", "id") != first {
		t.Error("the connection was replaced")
	}
	if d.Reload(config + "pool.db.size = 3"); d.Run("run", "id") == first || d.Status().Pools[0].Size != 3 {
		t.Error("the changed pool was kept")
	}
	d.Await("reload.applied", "changed=[pool.db]")
}

func TestAServerThatIsDownStopsNothingAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, "")
	s.Write(daemontest.ConfigName, fmt.Sprintf(`
pool.my.url = "mysql://app:hunter2@/shop?socket=%[1]s/none.sock"
pool.pg = { url = "postgres://app@/shop?host=%[1]s", password = "hunter2" }
job.my   = { every = "100ms", pool = "my", sql = "SELECT 1" }
job.pg   = { every = "100ms", pool = "pg", sql = "SELECT 1" }
job.fine = { every = "100ms", command = "true" }`, s.Dir))
	d := s.Serve()
	d.Await("job.finished", "job=my", "status=failed", "error~pool my")
	d.Await("job.finished", "job=pg", "status=failed", "error~pool pg")
	d.Await("job.finished", "job=fine", "status=ok")
	if all := fmt.Sprint(d.Log(), d.Run("status", "--json"), d.Run("history"), d.Run("why", "my"), d.Expect(1, "check", "--connect")); strings.Contains(all, "hunter2") {
		t.Errorf("the password shows in %s", all)
	}
}

func TestRedisJobs(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, poolOf(dbtest.Shared(t, dbtest.Redis).Database(t))+`
job.set = { pool = "db", redis = [["SET", "n", 41], ["INCR", "n"]] }
job.get = { pool = "db", redis = ["GET", "n"] }`)
	if got := s.Run("check", "--connect") + s.Run("run", "set") + s.Run("run", "get"); !strings.HasSuffix(got, "pool db answers\n[\"OK\",42]\n\"42\"\n") {
		t.Errorf("got %s", got)
	}
}

func TestAWebhookGetsTheAlertAndItsPathStaysSecret(t *testing.T) {
	t.Parallel()
	calls := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var alert struct{ Alert, Job string }
		_ = json.Unmarshal(testkit.Must(io.ReadAll(r.Body)), &alert)
		calls <- fmt.Sprint(r.Method, " ", r.Header.Get("X-Key"), " ", r.Header.Get("Content-Type"), " ", alert)
		w.WriteHeader(http.StatusGone)
	}))
	defer hook.Close()
	s := daemontest.NewSite(t, `
job.broken = { after = "0s", command = "false", on_failure = "chat" }
job.chat.http = { method = "POST", url = "${HOOK}", headers = { X-Key = "${KEY}" } }`)
	s.Env = []string{"HOOK=" + hook.URL + "/hunter2", "KEY=k"}
	d := s.Serve()
	if got := testkit.Receive(t, calls); got != "POST k application/json {failing broken}" {
		t.Errorf("got %s", got)
	}
	if d.Await("job.finished", "job=chat", "status=failed", "error~410"); strings.Contains(d.Log(), "hunter2") {
		t.Error("the log shows the URL's path")
	}
}
