package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
)

// rawWorkerScript speaks the protocol without progress reports. It reads ahead of
// its handler, dies on TERM, and fails on any op that it does not know.
const rawWorkerScript = `
import collections, json, os, sys, time
channel = open(3, "rb")
queue = collections.deque()
def send(**fields): os.write(3, json.dumps(fields).encode() + b"\n")
def query():
    send(op="query", id=1, pool="db", sql="SELECT 1")
    while (line := json.loads(channel.readline()))["op"] != "reply": queue.append(line)
send(op="ready")
while line := queue.popleft() if queue else json.loads(channel.readline() or "null"):
    assert line["op"] in ("message", "task"), line
    data = line["data"]
    while "gate" in data and not os.path.exists(data["gate"]): time.sleep(0.005)
    time.sleep(data.get("sleep", 0))
    if data.get("query"): query()
    if "index" in data: print("handled", data["index"], flush=True)
    if line["op"] == "task": send(op="reply", id=line["id"])
`

// serveRawWorker starts the raw worker as w, and a puppet as sender.
func serveRawWorker(t *testing.T, keys string) *daemontest.Daemon {
	site := daemontest.NewSite(t, puppetTable("sender")+fmt.Sprintf(
		"[pool.db]\nurl = 'sqlite:test.db'\n[process.w]\nworker = true\npools = ['db']\ncommand = [%q, 'worker.py']\n%s", testkit.Program(t, "python3", "python3"), keys))
	site.Write("worker.py", rawWorkerScript)
	d := site.Serve()
	d.AwaitN(2, "process.ready")
	return d
}

func buildSendLines(count int, fields string) (lines []string) {
	for index := range count {
		lines = append(lines, fmt.Sprintf(`{"op":"send","to":"w/0","data":{"index":%d,%s}}`, index, fields))
	}
	return lines
}

func TestWorkerWithoutProgressReportsFinishesItsMessages(t *testing.T) {
	t.Parallel()
	const messageCount = 200
	for name, fields := range map[string]string{"with queries": `"gate":"gate","query":true`, "without requests": `"gate":"gate","sleep":0.015`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := serveRawWorker(t, `stop_timeout = "1m"`)
			puppetSay(d, "sender", buildSendLines(messageCount, fields)...)
			d.Begin("restart", "w")
			d.Await("process.stopping")
			d.Write("gate", "")
			for index, e := range d.AwaitN(messageCount, "output", "line~handled") {
				if e.Text("line") != fmt.Sprint("handled ", index) {
					t.Fatalf("line %d is %q", index, e.Text("line"))
				}
			}
			d.Await("process.exited", "exit_code=0")
			d.ExpectNone("worker.problem")
		})
	}
}

func TestWorkerWithoutProgressReportsHasItsLossesCounted(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"stop_timeout": {"stop", "w"}, "crash": {"signal", "w", "KILL"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := serveRawWorker(t, `stop_timeout = "200ms"`)
			puppetSay(d, "sender", buildSendLines(20, `"gate":"never"`)...)
			d.Run(args...)
			d.Await("worker.problem", "process=w", "count=20", "error~up to 20 messages")
		})
	}
}

func TestWorkerSuccessorGetsMessagesThatWereNeverWritten(t *testing.T) {
	t.Parallel()
	const messageCount = 100
	d := serveRawWorker(t, "")
	d.Run("send", "w/0", `{"gate": "never"}`)
	puppetDo(d, "sender", puppetOrder{Say: buildSendLines(messageCount, `"padding":"PAD"`), Pad: 20_000})
	d.Run("signal", "w", "KILL")
	lostCount := d.Await("worker.problem", "process=w").Int("count") - 1
	if lostCount > messageCount/2 {
		t.Fatalf("%d of %d messages were lost", lostCount, messageCount)
	}
	for offset, e := range d.AwaitN(messageCount-lostCount, "output", "line~handled") {
		if e.Text("line") != fmt.Sprint("handled ", lostCount+offset) {
			t.Fatalf("line %d is %q, after %d lost messages", offset, e.Text("line"), lostCount)
		}
	}
}

func TestWorkerBacklogOfTimeoutsCausesNoRestart(t *testing.T) {
	t.Parallel()
	const taskCount = 60
	d := serveRawWorker(t, "")
	var lines []string
	for id := range taskCount {
		// The deadlines are 20 ms apart and the work takes 50 ms, so tasks keep starting just before theirs.
		lines = append(lines, fmt.Sprintf(`{"op":"task","id":%d,"to":"w","timeout":"%dms","data":{"sleep":0.05}}`, id, 1000+20*id))
	}
	puppetSay(d, "sender", lines...)
	replies := d.AwaitN(taskCount, "output", `line~"op":"reply"`)
	timeoutCount := len(d.Events("output", `line~"code":"`+ipc.CodeTimeout))
	if timeoutCount == 0 || timeoutCount == len(replies) {
		t.Errorf("%d of %d tasks timed out", timeoutCount, len(replies))
	}
	d.Run("task", "w", "{}")
	d.ExpectNone("process.stopping")
}

func TestWorkerSiblingOutlivesTimeoutAndStopTimeout(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procClock+puppetTable("w", "env = { CONCURRENCY = 8 }", `stop_timeout = "100ms"`))
	sibling := puppetHold(d, "w", "done")
	d.ExpectError(1, "timed out", "task", "--timeout", "100ms", "w", `{"hold": "never"}`)
	procAwaitTicks(d, 3)
	pid := puppetDo(d, "w", puppetOrder{}).PID
	d.Write("done", "")
	if err := testkit.Receive(t, sibling); err != nil {
		t.Errorf("the sibling failed: %v", err)
	}
	d.Await("process.exited", fmt.Sprint("pid=", pid), "reason~timed out")
}

func TestWorkerFinishesItsLastTaskUnderMaxTasksUnlessStopped(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procClock+puppetTable("w", "max_tasks = 1", `stop_timeout = "100ms"`))
	lastTask := puppetHold(d, "w", "done")
	procAwaitTicks(d, 3)
	d.Write("done", "")
	if err := testkit.Receive(t, lastTask); err != nil {
		t.Errorf("the last task failed: %v", err)
	}
	lastTask = puppetHold(d, "w", "never")
	d.Run("stop", "w")
	if err := testkit.Receive(t, lastTask); err == nil || !strings.Contains(err.Error(), "ended before it answered") {
		t.Errorf("the task ended with %v", err)
	}
}
