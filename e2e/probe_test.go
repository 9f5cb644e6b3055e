package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestPlainProcessIsReadyAfterItsStartTime(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "[process.p]\ncommand = 'sleep 600'\nstart_time = '200ms'")
	if took := d.Await("process.ready").Time("time").Sub(d.Await("process.started").Time("time")); took.Milliseconds() < 200 {
		t.Errorf("it was ready after %v", took)
	}
}

func TestHTTPProbeAsksForEachInstance(t *testing.T) {
	t.Parallel()
	var secondIsUp atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/0" && !secondIsUp.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	d := daemontest.Serve(t, fmt.Sprintf("[process.p]\ncommand = 'sleep 600'\ncount = 2\nready = { http = '%s/{instance}', interval = '20ms' }", server.URL))
	d.AwaitStates("p", process.Running, process.Starting)
	secondIsUp.Store(true)
	d.AwaitRunning("p", 2)
}

func TestTCPProbeFollowsItsPort(t *testing.T) {
	t.Parallel()
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	d := daemontest.Serve(t, fmt.Sprintf(`
[process.p]
command = "sleep 600"
ready   = { tcp = "%[1]s" }
health  = { tcp = "%[1]s", interval = "100ms", timeout = "1s" }
`, listener.Addr()))
	d.AwaitRunning("p", 1)
	listener.Close()
	d.Await("process.exited", "reason~unhealthy for 1s", "reason~connection refused", "failures=1")
}

func TestProcessThatIsNotReadyInTimeIsReplaced(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
[process.probed]
command = "sleep 600"
ready   = { command = "echo no database; false", interval = "200ms", timeout = "2s" }
[process.hung]
command = "sleep 600"
ready   = { command = "echo $$ >probe; exec sleep 600", timeout = "2s" }
restart = "never"
[process.silent]
command       = "sleep 600"
worker        = true
start_timeout = "50ms"
max_restarts  = 1
`)
	d.Await("process.exited", "process=probed", "reason~not ready within 2s", "reason~no database", "restart_in_ms=0")
	d.Await("process.exited", "process=hung", "reason~no answer")
	d.AwaitN(2, "process.exited", "process=silent", "reason~on descriptor 3 within 50ms")
	d.ExpectNone("process.ready")
	var probe int
	testkit.Must(fmt.Sscan(d.Read("probe"), &probe))
	testkit.Eventually(t, "the end of the probe that hung", func() bool { return !testkit.Alive(probe) })
}

func TestHealthProbeForgivesABriefFailure(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "", `health = { command = "if [ -e sick ]; then : >failed; false; else : >passed; fi", interval = "20ms" }`))
	pids := d.AwaitRunning("p", 1)
	appears := func(file string) {
		testkit.Eventually(t, file, func() bool { return os.Remove(d.Path(file)) == nil })
	}
	d.Write("sick", "")
	appears("failed")
	_ = os.Remove(d.Path("passed"))
	appears("sick")
	appears("passed")
	procExpectUntouched(d, "p", pids...)
}

func TestMaxMemoryCountsTheTreeAndTowardsBackoff(t *testing.T) {
	t.Parallel()
	// Every other life crashes. In the rest, no one process passes the limit, but three do.
	d := daemontest.Serve(t, procService("p", `if [ -e crash ]; then rm crash; exit 1; fi; : >crash
for hog in 1 2 3; do dd if=/dev/zero bs=12M count=1 2>&- | sleep 600 & done`, `max_memory = "30MB"`)+procService("lean", "", `max_memory = "30MB"`))
	exits := d.AwaitN(3, "process.exited", "process=p")
	for i, exit := range exits {
		if exit.Int("failures") != i+1 {
			t.Errorf("exit %d is %v", i+1, exit)
		}
	}
	d.Await("process.exited", "reason~over its max_memory", "failures=3", "restart_in_ms=200")
	d.ExpectNone("process.exited", "process=lean")
}

func TestMaxAgeReplacesOneAtATimeAndIsNoFailure(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "", "count = 3", `max_age = "100ms"`))
	for instance := range 3 {
		d.AwaitN(2, "process.exited", fmt.Sprint("instance=", instance), "reason=reached max_age", "failures=")
	}
	var away []string
	for _, e := range d.Events("", "process=p") {
		switch e["event"] {
		case "process.stopping":
			if away = append(away, e.Text("instance")); len(away) > 1 {
				t.Fatalf("the instances %v were away at once", away)
			}
		case "process.ready":
			away = slices.DeleteFunc(away, func(instance string) bool { return instance == e.Text("instance") })
		}
	}
}

func TestMaxTasksIsExactAndEachLifeCountsAsReady(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "max_tasks = 2"))
	tasksByPID := map[int]int{}
	for range 10 {
		tasksByPID[puppetDo(d, "w", puppetOrder{}).PID]++
	}
	for pid, tasks := range tasksByPID {
		if tasks != 2 {
			t.Errorf("pid %d did %d tasks, want 2", pid, tasks)
		}
		d.AwaitOrder(fmt.Sprint("process.ready, pid=", pid), fmt.Sprint("process.exited, reason=reached max_tasks, pid=", pid))
	}
}
