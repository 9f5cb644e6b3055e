package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestShutdownEndsRunsBeforeProcesses(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, webTable("127.0.0.1:0", webToken)+procService("p", "trap 'printf goodbye; exit' TERM")+puppetTable("w")+`
[job.idle]
command = "true"
[job.j]
after        = "1ms"
task         = "w"
data         = { hold = "done" }
stop_timeout = "1m"
`)
	pids := append(d.AwaitRunning("p", 1), d.AwaitRunning("w", 1)...)
	d.Await("output", "line=holding for done")
	if d.Status().Daemon.Stopping {
		t.Error("it is stopping before any signal")
	}
	d.Signal(syscall.SIGINT)
	d.Await("daemon.stopping")
	procExpectUntouched(d, "p", pids[0])
	d.ExpectError(1, "stopping", "reload")
	for _, text := range []string{d.Run("status"), d.Run("why", "j"), d.Run("why", "idle"), webVisit(d, 1).bearing(webToken).get(http.StatusOK, "").body} {
		if !strings.Contains(text, "The daemon is stopping") {
			t.Errorf("this does not tell of the shutdown:\n%s", text)
		}
	}
	if !d.Status().Daemon.Stopping {
		t.Error("status --json does not tell of the shutdown")
	}

	d.Write("done", "")
	if code := d.Wait(); code != 0 {
		t.Errorf("the daemon exited %d", code)
	}
	d.AwaitOrder("job.finished, status=ok", "process.stopping", "output, line=goodbye", "daemon.stopped")
	procExpectGone(t, pids...)
	d.Expect(3, "status")
}

func TestSecondSignalKillsWhatIsLeft(t *testing.T) {
	t.Parallel()
	const stubborn = `stop_timeout = "1h"`
	processes := procService("db", "trap '' TERM; sleep 600 &", stubborn) + procService("app", procLingers("never"), stubborn, "needs = ['db']") + puppetTable("w", stubborn)
	for name, c := range map[string]struct{ job, stuckAt string }{
		"while processes stop": {"", "process.stopping"},
		"while a run goes on":  {"[job.j]\nafter = '1ms'\ncommand = 'trap \"\" TERM; sleep 600'\n" + stubborn, "daemon.stopping"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := daemontest.Serve(t, processes+c.job)
			pids := append(d.AwaitRunning("db", 1), d.AwaitRunning("app", 1)...)
			held := puppetHold(d, "w", "never")
			d.Signal(syscall.SIGTERM)
			d.Await(c.stuckAt)
			d.Signal(syscall.SIGTERM)
			d.Wait()
			d.AwaitOrder("daemon.killing", "daemon.stopped")
			d.ExpectNone("process.exited", "reason~failed")
			d.ExpectNone("process.exited", "level=error")
			procExpectGone(t, pids...)
			if testkit.Receive(t, held) == nil {
				t.Error("a task that was killed has succeeded")
			}
		})
	}
}

func TestShutdownWaitsForNoBackoffStartOrRoll(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("loop", "exit 1", `backoff_min = "1h"`)+procService("waits", "", "needs = ['loop']")+
		puppetTable("slow", "env = { START = 'never' }", `start_timeout = "1h"`))
	d.AwaitStates("loop", "backoff")
	d.Await("output", "line=holding for never")
	restart := d.Begin("restart", "slow")
	d.AwaitN(2, "output", "line=holding for never")
	d.Stop()
	if r := testkit.Receive(t, restart); r.Code != 1 {
		t.Errorf("restart ended with %+v", r)
	}
	d.ExpectNone("process.started", "process=waits")
}
