package e2e

import (
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
)

func TestPoolRetriesDoNotRepeatPartialWrite(t *testing.T) {
	t.Parallel()
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	db.Exec("CREATE TABLE calls (job TEXT)", "CREATE TABLE counters (id INT PRIMARY KEY, n TINYINT) ENGINE=MyISAM", "INSERT INTO counters VALUES (1, 0), (2, 127)",
		"CREATE PROCEDURE p(job TEXT, seconds INT) BEGIN INSERT INTO calls VALUES (job); DO SLEEP(seconds); SIGNAL SQLSTATE '45000'; END")
	s := daemontest.NewSite(t, poolOf(db)+`
job.fails      = { pool = "db", retries = 2, retry_delay = "1ms", sql = "CALL p('fails', 0)" }
job.slow       = { pool = "db", retries = 2, retry_delay = "1ms", sql = "CALL p('slow', 900)", timeout = "1s" }
job.idempotent = { pool = "db", retries = 2, retry_delay = "1ms", sql = "CALL p('idempotent', 0)", idempotent = true }
job.myisam     = { pool = "db", retries = 2, retry_delay = "1ms", sql = "UPDATE counters SET n = n + 1 ORDER BY id" }
job.optimize   = { pool = "db", sql = "OPTIMIZE TABLE nosuch" }`)
	for _, job := range []string{"fails", "slow", "idempotent", "myisam", "optimize"} {
		s.Expect(1, "run", job)
	}
	if got := db.Text("SELECT job, COUNT(*) FROM calls GROUP BY job ORDER BY job"); got != "fails 1,idempotent 3,slow 1" {
		t.Errorf("got the calls %s", got)
	}
	if got := db.Text("SELECT n FROM counters ORDER BY id"); got != "1,127" {
		t.Errorf("got the counters %s", got)
	}
}
