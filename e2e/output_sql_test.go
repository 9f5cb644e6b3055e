package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// formatSeriesResult returns the JSON of a query for the integers 1 to rowCount.
func formatSeriesResult(rowCount int) string {
	rows := make([]string, rowCount)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"i":%d}`, i+1)
	}
	return `{"rows":[` + strings.Join(rows, ",") + `],"affected":0,"insert_id":0}`
}

func TestRunOutputContainsAllRows(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (i INT PRIMARY KEY)", "INSERT INTO t SELECT i FROM "+dbtest.Series(100_000))
		const statements = `["SELECT i FROM t WHERE i < 0", "SELECT i FROM t ORDER BY i", "SELECT i FROM t WHERE i <= 50000 ORDER BY i", "SELECT i FROM t WHERE i < 0"]`
		site := daemontest.NewSite(t, poolOf(db)+`
job.single      = { pool = "db", sql = "SELECT i FROM t ORDER BY i" }
job.transaction = { pool = "db", sql = `+statements+` }
job.parallel    = { pool = "db", sql = `+statements+`, parallel = true }
job.empty       = { pool = "db", sql = "SELECT i FROM t WHERE i < 0" }
job.small       = { pool = "db", sql = ["SELECT 1", "SELECT absent"] }
job.large       = { pool = "db", sql = ["SELECT i FROM t", "SELECT absent"] }`)
		single, empty := formatSeriesResult(100_000), formatSeriesResult(0)
		list := "[" + strings.Join([]string{empty, single, formatSeriesResult(50_000), empty}, ",") + "]\n"
		if stdout := site.Run("run", "single"); stdout != single+"\n" {
			t.Errorf("a foreground run printed %d bytes, expected %d", len(stdout), len(single)+1)
		}
		site.Serve()
		for job, expected := range map[string]string{"single": single + "\n", "transaction": list, "parallel": list, "empty": ""} {
			if stdout := site.Run("run", job); stdout != expected {
				t.Errorf("%s printed %d bytes, expected %d: %.100s", job, len(stdout), len(expected), stdout)
			}
		}
		if stdout := site.Expect(1, "run", "small").Stdout; stdout != "" {
			t.Errorf("a failed transaction printed %q", stdout)
		}
		if stdout := site.Expect(1, "run", "large").Stdout; json.Valid([]byte(stdout)) {
			t.Error("a failed transaction printed a complete JSON value")
		}
		lines := strings.Split(strings.TrimSpace(site.Run("run", "single", "--json")), "\n")
		var ended struct {
			Event string
			Data  json.RawMessage
		}
		if err := json.Unmarshal([]byte(lines[len(lines)-1]), &ended); err != nil || ended.Event != "run.ended" || string(ended.Data) != single {
			t.Errorf("the last line is %q with %d bytes of data: %v", ended.Event, len(ended.Data), err)
		}
	})
}

func TestRunOutputContainsOnlyRowsOfTheLastAttempt(t *testing.T) {
	t.Parallel()
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	db.Exec("CREATE SEQUENCE calls")
	// The first attempt divides by zero at row 40,000.
	site := daemontest.NewSite(t, poolOf(db)+`
[job.j]
pool = "db"
sql = "SELECT i FROM generate_series(1, 50000) i WHERE 1 / (nextval('calls') - 40000) < 2"
retries = 1
retry_delay = "1ms"
idempotent = true`)
	if result := site.Expect(0, "run", "j"); result.Stdout != formatSeriesResult(50_000)+"\n" || !strings.Contains(result.Stderr, "discarded") {
		t.Errorf("stdout has %d bytes; stderr is %q", len(result.Stdout), result.Stderr)
	}
}

func TestRunOutputStreamsRowsInBoundedMemory(t *testing.T) {
	t.Parallel()
	const resultSize = 128 << 20
	d := daemontest.Serve(t, `
pool.db.url = "sqlite:data.db"
job.small = { pool = "db", sql = "SELECT 1" }
job.endless = { pool = "db", sql = "WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s) SELECT hex(zeroblob(8000)) FROM s" }`)
	getPeakMemory := func(pid int) uint64 { return testkit.Must(testkit.Must(procfs.NewProc(pid)).NewStatus()).VmHWM }
	d.Run("run", "small")
	baseline := getPeakMemory(d.PID)
	cmd, reader := startWithPipe(d.Site, "run", "endless")
	testkit.Must(io.CopyN(io.Discard, reader, resultSize))
	for name, pid := range map[string]int{"daemon": d.PID, "client": cmd.Process.Pid} {
		if peak := getPeakMemory(pid); peak > baseline+resultSize/2 {
			t.Errorf("the %s used %d MiB, from a baseline of %d MiB", name, peak>>20, baseline>>20)
		}
	}
	d.Run("cancel", "endless")
	testkit.Must(io.Copy(io.Discard, reader))
	if exitCode := waitForExitCode(t, cmd); exitCode != 1 {
		t.Errorf("exit code %d after cancel", exitCode)
	}
}
