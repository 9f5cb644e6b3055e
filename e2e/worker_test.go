package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
)

func TestCommandsReachWorkers(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "count = 2")+puppetTable("other"))
	d.Run("send", "w/1", "plain text")
	d.Await("output", "process=w", "instance=1", `line=got {"op":"message","from":"@control","data":"plain text"}`)

	var answer puppetAnswer
	if out := d.Run("task", "w/1", `{"record": "x"}`); json.Unmarshal([]byte(out), &answer) != nil || answer.Instance != "1" || answer.Record != "x" {
		t.Errorf("task printed %q", out)
	}
	d.ExpectError(1, "out of paper", "task", "w", `{"fail": "out of paper"}`)

	var acks ipc.Acks
	if d.RunJSON(&acks, "broadcast", "--to", "w", "1"); !slices.Equal(acks.Acked, []string{"w/0", "w/1"}) {
		t.Errorf("the broadcast to w got %+v", acks)
	}
	puppetDo(d, "w/0", puppetOrder{Deaf: true, Hold: "never"})
	d.ExpectError(1, "w/0", "broadcast", "--timeout", "200ms", "2")
	d.Await("output", "process=other", `line~"data":2`)
}

func TestWorkersReachEachOther(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "count = 3"))
	puppetSay(d, "w/0",
		`{"op":"send","to":"w/1","data":"hello","unknown":true}`,
		`{"op":"task","id":1,"to":"w/2","data":{"record":"passed on"}}`,
		`{"op":"broadcast","id":2,"data":"news"}`,
		`{"op":"task","id":3,"to":"w/0"}`)
	d.Await("output", "instance=1", `line=got {"op":"message","from":"w/0","data":"hello"}`)
	d.Await("output", "instance=0", `line~"id":1,`, `line~"Instance":"2"`, "line~passed on")
	d.Await("output", "instance=0", `line~"id":2,"data":{"acked":["w/1","w/2"],"missing":[]}`)
	d.Await("output", "instance=0", `line~"id":3,`, "line~"+ipc.CodeWouldDeadlock)
}

func TestJobTickGoesToOneWorkerAndItsBroadcastToAll(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "count = 3")+`
[job.tick]
every = "20ms"
task  = "w"
data  = { record = "tick" }
[job.news]
broadcast = "w"
data      = "news"
`)
	d.Run("run", "news")
	d.AwaitN(3, "output", `line~"from":"news","data":"news"`)
	d.AwaitN(10, "job.finished", "job=tick", "status=ok")
	d.Stop()
	if done, runs := strings.Count(d.Read("ledger"), "tick"), len(d.Events("job.started", "job=tick")); done != runs {
		t.Errorf("%d runs made %d tasks", runs, done)
	}
}

func TestWorkerOutputBetweenRepliesIsLogged(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w"))
	if puppetDo(d, "w", puppetOrder{}) != puppetDo(d, "w", puppetOrder{Print: "hello"}) {
		t.Error("the two replies differ")
	}
	d.Await("output", "process=w", "stream=stdout", "line=hello")
}

func TestEveryStopOfAWorkerDrainsItFirst(t *testing.T) {
	t.Parallel()
	command := func(args ...string) func(*daemontest.Daemon) { return func(d *daemontest.Daemon) { d.Begin(args...) } }
	reload := func(config string) func(*daemontest.Daemon) {
		return func(d *daemontest.Daemon) { d.Write(daemontest.ConfigName, config); d.Signal(syscall.SIGHUP) }
	}
	order := func(line string) func(*daemontest.Daemon) {
		return func(d *daemontest.Daemon) { d.Begin("task", "--timeout", "1s", "w", line) }
	}
	for reason, c := range map[string]struct {
		keys string
		stop func(*daemontest.Daemon)
	}{
		"stopped on request":      {"", command("stop", "w")},
		"restarted on request":    {"", command("restart", "w")},
		"scaled down":             {"", command("scale", "w", "0")},
		"replaced after a reload": {"", reload(puppetTable("w"))},
		"removed":                 {"", reload(procClock)},
		"shutting down":           {"", func(d *daemontest.Daemon) { d.Signal(syscall.SIGTERM) }},
		"max_tasks":               {"max_tasks = 2", order("{}")},
		"max_age":                 {`max_age = "1s"`, func(*daemontest.Daemon) {}},
		"max_memory":              {`max_memory = "1KB"`, func(*daemontest.Daemon) {}},
		"unhealthy": {
			`health = { command = "test ! -e sick", interval = "100ms", timeout = "1s" }`,
			func(d *daemontest.Daemon) { d.Write("sick", "") },
		},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			d := daemontest.Serve(t, puppetTable("w", "env = { CONCURRENCY = 2 }", `stop_timeout = "1m"`, c.keys))
			outcome := puppetHold(d, "w", "done")
			c.stop(d)
			d.Await("process.stopping", "reason~"+reason)
			d.Write("done", "")
			if err := testkit.Receive(t, outcome); err != nil {
				t.Errorf("the task was cut short: %v", err)
			}
			d.Await("process.exited", "reason~"+reason)
		})
	}
}

func TestDrainThatOutlastsTheStopTimeoutFailsItsTask(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", `stop_timeout = "100ms"`))
	outcome := puppetHold(d, "w", "never")
	d.Run("stop", "w")
	if err := testkit.Receive(t, outcome); err == nil || !strings.Contains(err.Error(), "w/0 ended before it answered") {
		t.Errorf("the task ended with %v", err)
	}
}

func TestTaskThatTimesOutReplacesItsWorker(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w")+"[job.stuck]\ntask = 'w'\ndata = { hold = 'never' }\ntimeout = '300ms'")
	before := puppetDo(d, "w", puppetOrder{}).PID
	d.Expect(1, "run", "stuck")
	d.Await("job.finished", "status=timeout")
	if puppetDo(d, "w", puppetOrder{}).PID == before {
		t.Error("the same worker took the next task")
	}
	d.Await("process.exited", fmt.Sprint("pid=", before), "reason~timed out", "failures=")
}

func TestWorkerThatClosesItsChannelIsReplaced(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "[process.w]\nworker = true\ncommand = '''echo '{\"op\":\"ready\"}' >&3; exec sleep 600 3>&-'''")
	d.Await("process.exited", "reason=closed its channel", "restart_in_ms=0")
}

func TestWorkerTimersFireUntilClearedAndDieWithTheirWorker(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procClock+puppetTable("w"))
	puppetSay(d, "w", `{"op":"tick","id":1,"every":"10ms","data":"a"}`, `{"op":"tick","id":2,"every":"10ms"}`, `{"op":"after","id":3,"delay":"10ms"}`)
	d.AwaitN(3, "output", `line~"timer":1,"slot"`, `line~"data":"a"`)
	d.Await("output", `line~"timer":3,`)
	puppetSay(d, "w", `{"op":"clear","id":4,"timer":1}`)
	d.Await("output", `line=got {"op":"reply","id":4}`)
	firings := func(timer int) int { return len(d.Events("output", fmt.Sprintf(`line~"timer":%d,`, timer))) }
	d.AwaitN(firings(2)+2, "output", `line~"timer":2,`)
	cleared := firings(1)
	d.AwaitN(firings(2)+5, "output", `line~"timer":2,`)

	d.Run("restart", "w")
	procAwaitTicks(d, 1)
	inherited := firings(2)
	procAwaitTicks(d, 2)
	if firings(1) != cleared || firings(2) != inherited || firings(3) != 1 {
		t.Errorf("the timers fired %d, %d and %d times, want %d, %d and 1", firings(1), firings(2), firings(3), cleared, inherited)
	}
}

func TestTicksForAWorkerThatIsBehindAreMergedAndCounted(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procClock+puppetTable("w"))
	puppetDo(d, "w", puppetOrder{Deaf: true, Say: []string{`{"op":"tick","id":1,"every":"1ms"}`}, Hold: "wake"})
	procAwaitTicks(d, 4)
	d.Write("wake", "")
	var second struct{ Missed int }
	line := d.AwaitN(2, "output", `line~"op":"timer"`)[1].Text("line")
	if json.Unmarshal([]byte(strings.TrimPrefix(line, "got ")), &second) != nil || second.Missed == 0 {
		t.Errorf("the second firing counts no missed slots: %s", line)
	}
}

func TestBadLinesHarmNoOtherWorker(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "count = 2"))
	pids := d.AwaitRunning("w", 2)
	puppetSay(d, "w/1", "PHP Warning: \x1b[31m oops")
	d.Await("worker.problem", "process=w", "instance=1", "error~PHP Warning")

	for id, c := range []struct {
		fields, code string
		pad          int
	}{
		{`"op":"dance"`, ipc.CodeUnknownOp, 0},
		{`"op":"send","to":"nobody/0"`, ipc.CodeUnknownAddress, 0},
		{`"op":"task","to":"w/2"`, ipc.CodeUnknownAddress, 0},
		{`"op":"send","to":"w/0","data":{]`, ipc.CodeBadMessage, 0},
		{`"op":"tick","every":5`, ipc.CodeBadMessage, 0},
		{`"op":"tick","every":"0s"`, ipc.CodeBadMessage, 0},
		{`"op":"send","to":"w/0","data":"PAD"`, ipc.CodeTooLarge, ipc.MaxLine},
	} {
		puppetDo(d, "w/1", puppetOrder{Say: []string{fmt.Sprintf(`{"id":%d,%s}`, id, c.fields)}, Pad: c.pad})
		d.Await("output", "instance=1", fmt.Sprintf(`line~"id":%d,"error":{"code":%q`, id, c.code))
	}
	procExpectUntouched(d, "w", pids...)
	d.ExpectNone("output", "instance=0")
}

// workerFlood has a worker send more than the daemon keeps for one that does not read.
func workerFlood(to string) puppetOrder {
	const size = 128 << 10
	return puppetOrder{Say: []string{`{"op":"send","to":"` + to + `","data":"PAD"}`}, Pad: size, Repeat: (ipc.MaxBacklog + 2<<20) / size}
}

func TestDeafWorkerHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procClock+puppetTable("w", "count = 2"))
	puppetDo(d, "w/1", puppetOrder{Deaf: true, Hold: "never"})
	puppetDo(d, "w/0", workerFlood("w/1"))
	d.Await("worker.problem", "code="+ipc.CodeQueueFull, "error~w/1 is not reading")
	d.ExpectError(1, "not reading", "send", "w/1", "x")
	procAwaitTicks(d, 1)
	d.Run("restart", "w/1")
	d.Await("worker.problem", "instance=1", "error~unread")
	puppetDo(d, "w/1", puppetOrder{})
}

func TestWorkersThatFloodEachOtherDoNotDeadlock(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "count = 2"))
	pids := d.AwaitRunning("w", 2)
	for from, to := range map[string]string{"w/0": "w/1", "w/1": "w/0"} {
		order := workerFlood(to)
		order.Deaf, order.Hold = true, "both-have-written"
		puppetDo(d, from, order)
	}
	d.AwaitN(2, "output", "line~holding")
	d.Write("both-have-written", "")
	for i, pid := range pids {
		if got := puppetDo(d, fmt.Sprint("w/", i), puppetOrder{}).PID; got != pid {
			t.Errorf("w/%d was replaced", i)
		}
	}
}

// workerStream keeps tasks in flight while disturb runs, and returns how each ended and how often it was begun.
func workerStream(d *daemontest.Daemon, disturb func()) (outcomes map[string]error, begun map[string]int) {
	var (
		mu      sync.Mutex
		senders sync.WaitGroup
		over    atomic.Bool
	)
	outcomes, begun = map[string]error{}, map[string]int{}
	for sender := range 4 {
		senders.Go(func() {
			for n := 0; !over.Load(); n++ {
				name := fmt.Sprintf("%d.%d", sender, n)
				answer, err := puppetTry(d, "w", puppetOrder{Record: name})
				if err == nil && answer.Record != name {
					d.T.Errorf("task %s got the answer to %s", name, answer.Record)
				}
				mu.Lock()
				outcomes[name] = err
				mu.Unlock()
			}
		})
	}
	func() {
		defer senders.Wait()
		defer over.Store(true)
		disturb()
	}()
	for name := range strings.FieldsSeq(d.Read("ledger")) {
		begun[name]++
	}
	if len(begun) == 0 {
		d.T.Fatal("no task was begun")
	}
	return outcomes, begun
}

func TestHundredRollsLoseAndRepeatNoTask(t *testing.T) {
	t.Parallel()
	release := func(n int) string {
		return puppetTable("w", "count = 2", fmt.Sprintf("env = { CONCURRENCY = 2, VERSION = %d }", n))
	}
	d := daemontest.Serve(t, release(0))
	d.AwaitRunning("w", 2)
	outcomes, begun := workerStream(d, func() {
		for n := 1; n <= 50; n++ {
			testkit.Must(control.Restart.Call(t.Context(), d.Client(), control.Targets{Names: []string{"w"}}))
			d.Write(daemontest.ConfigName, release(n))
			if reply := testkit.Must(control.Reload.Call(t.Context(), d.Client(), control.ReloadRequest{})); reply.Error != "" {
				t.Fatal(reply.Error)
			}
		}
	})
	d.AwaitN(100, "process.rolled")
	for name, err := range outcomes {
		if err != nil || begun[name] != 1 {
			t.Fatalf("task %s was begun %d times, and ended with %v", name, begun[name], err)
		}
	}
}

func TestEveryTaskGetsOneAnswerWhileWorkersAreKilled(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "count = 3", `backoff_min = "1ms"`, `backoff_max = "1ms"`, "env = { CONCURRENCY = 2 }"))
	random := rand.New(rand.NewPCG(1, 2))
	outcomes, begun := workerStream(d, func() {
		lives := [3]int{1, 1, 1}
		for kill := range 40 {
			victim := random.IntN(len(lives))
			pid := d.AwaitN(lives[victim], "process.ready", fmt.Sprint("instance=", victim))[lives[victim]-1].Int("pid")
			held := puppetHold(d, fmt.Sprint("w/", victim), fmt.Sprint("never-", kill))
			procKill(t, pid)
			if lives[victim]++; testkit.Receive(t, held) == nil {
				t.Error("a task that never ended has succeeded")
			}
		}
	})
	for name, err := range outcomes {
		died := err != nil && strings.Contains(err.Error(), "ended before it answered")
		if begun[name] > 1 || !died && (err != nil || begun[name] == 0) {
			t.Fatalf("task %s was begun %d times, and ended with %v", name, begun[name], err)
		}
	}
	if load := d.Status("w").Workers[0]; load.Running+load.Queued > 0 {
		t.Errorf("tasks are left: %+v", load)
	}
}
