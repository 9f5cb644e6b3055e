package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestPoolCallRunsNoHandler(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveWithPool(dbtest.Shared(c.T, dbtest.Redis).Database(c.T).URL)
		for _, poolCall := range []step{redis("PING"), atOnce(redis("PING"), redis("PING"))} {
			gate := fmt.Sprint("gate-", poolCall.Do)
			wait := s.start(inTurn(do("note", "task began"), do("await", gate), poolCall, do("note", "task ended")), "task", "w")
			s.awaitLine("awaiting " + gate)
			s.tellFirst(do("note", "message"))
			s.Write(gate, "")
			s.succeeded(wait())
		}
		s.expect("w", notes, `["task began", "task ended", "message", "task began", "task ended", "message"]`)
	}, "php", "python")
}

func TestForkedChildNeverUsesTheChannel(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1)
		failureStatus := map[string]string{"php": "255", "python": "1"}[c.language]
		s.expect("w", do("fork", do("throw", "in the child")), failureStatus)
		s.expect("w", do("fork", do("echo", "from the child")), `0`)
		s.expect("w", do("fork", doTo("send", "w/0", do("print", "sent by the child"))), failureStatus)
		s.Await("output", "line~a forked child cannot use the channel")

		// The messages that are queued at the fork are in the child's memory too.
		s.ask("w", inTurn(
			doTo("send", "w/0", do("fork", do("throw", "in the child"))), doTo("send", "w/0", do("fork", do("echo", nil))),
			doTo("send", "w/0", do("after", do("fork", do("echo", nil)))), doTo("send", "w/0", do("print", "queued"))))
		s.awaitLine("queued")
		text := strings.Repeat("x", 15<<20)
		s.expect("w", do("echo", text), `"`+text+`"`)
		s.stopWithoutTrouble()
		s.ExpectNone("output", "line=sent by the child")
		for _, line := range []string{"queued", "cleaned up"} {
			if count := len(s.Events("output", "line="+line)); count != 1 {
				c.Errorf("%q was printed %d times, expected once", line, count)
			}
		}
	}, "php", "python")
}

func TestConnectWithManyOpenFiles(t *testing.T) {
	forEachClient(t, func(c client) {
		s := site{daemontest.Serve(c.T, strings.Replace(c.config(1, "many-files"), "command = [", `command = ["prlimit", "--nofile=2048", `, 1))}
		if c.language == "php" {
			s.Await("output", "stream=stderr", "line~call Worker::connect() before opening")
			s.Await("process.exited", "exit_code=255")
			return
		}
		s.expect("w", do("echo", 1), `1`)
	})
}

func TestRowHandlerFailsOnlyItsRow(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(1, c.config(1, "rows")+`
[pool.db]
url = "sqlite:test.db"
[job.seed]
pool = "db"
sql = ["CREATE TABLE items (id INTEGER PRIMARY KEY, do TEXT, value TEXT)", """INSERT INTO items VALUES
  (1, 'note', 'first'), (2, 'throw', 'bad row'), (3, 'note', 'third'), (4, 'refuse', 'rejected row'), (5, 'note', 'fifth')"""]
[job.process]
task  = "w"
data  = { label = "job field" }
batch = { pool = "db", tables = [{ name = "items" }], concurrency = 1 }
`)
		s.Run("run", "seed")
		s.Expect(1, "run", "process")
		s.expect("w", notes, `["first", "third", "fifth"]`)
		s.awaitLine("row of items with job field")
		failures := s.Run("history", "process", "--failed")
		for _, expected := range []string{"id = 2", "bad row", "id = 4", "rejected row"} {
			if !strings.Contains(failures, expected) {
				c.Errorf("%q is missing from:\n%s", expected, failures)
			}
		}

		// Error texts are truncated, so that the reply fits in a line.
		const rowCount = 1100
		row := string(toJSON(step{Do: "throw-long", Count: 20_000}))
		data := `{"table": "items", "label": "", "rows": [` + strings.Repeat(row+",", rowCount-1) + row + `]}`
		cmd := s.Command("task", "w", "-")
		cmd.Stdin = strings.NewReader(data)
		if reply := decode[struct{ Failed []struct{ Index int } }](string(testkit.Must(cmd.Output()))); len(reply.Failed) != rowCount || reply.Failed[7].Index != 7 {
			c.Errorf("%d rows failed, expected %d", len(reply.Failed), rowCount)
		}
	})
}
