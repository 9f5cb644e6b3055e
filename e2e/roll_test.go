package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
)

// rollRelease defines three puppets.
func rollRelease(version, start string) string {
	return puppetTable("w", "count = 3", fmt.Sprintf("env = { VERSION = %q, START = %q }", version, start))
}

func rollExpectVersions(d *daemontest.Daemon, versions ...string) {
	d.T.Helper()
	for i, want := range versions {
		if got := puppetDo(d, fmt.Sprint("w/", i), puppetOrder{}).Version; got != want {
			d.T.Errorf("w/%d runs %s, want %s", i, got, want)
		}
	}
}

func TestRollReplacesOneInstanceAtATime(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, rollRelease("v1", ""))
	old := d.AwaitRunning("w", 3)
	d.Reload(rollRelease("v2", ""))
	var steps []string
	for i, inst := range d.Instances("w") {
		steps = append(steps, fmt.Sprint("process.stopping, pid=", old[i]), fmt.Sprint("process.exited, pid=", old[i]), fmt.Sprint("process.ready, pid=", inst.PID))
	}
	d.AwaitOrder(append(steps, "process.rolled")...)
	rollExpectVersions(d, "v2", "v2", "v2")
}

func TestRollHaltsAtTheFirstFailureAndGoesBack(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, rollRelease("v1", ""))
	old := d.AwaitRunning("w", 3)
	d.Write(daemontest.ConfigName, rollRelease("v2", "crash"))
	for _, command := range [][]string{{"reload"}, {"restart", "w"}, {"reload"}} {
		d.ExpectError(1, "the roll halted: w/0: exit code 1", command...)
		rollExpectVersions(d, "v1", "v1", "v1")
		if now := d.AwaitRunning("w", 3); now[1] != old[1] || now[2] != old[2] {
			t.Fatalf("%v touched the others: the pids went from %v to %v", command, old, now)
		}
	}
	d.AwaitN(3, "process.exited", "reason~going back to its earlier definition")
	procKill(t, old[1])
	d.AwaitN(2, "process.ready", "instance=1")
	rollExpectVersions(d, "v1", "v1", "v1")
	if !d.Instances("w")[1].Outdated {
		t.Error("status does not say that w/1 is outdated")
	}

	d.Reload(rollRelease("v3", ""))
	rollExpectVersions(d, "v3", "v3", "v3")
}

func TestRestartOfOneInstanceDoesNotResumeAHaltedRoll(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "", "count = 3"))
	d.AwaitRunning("p", 3)
	d.Write(daemontest.ConfigName, procService("p", "[ -e fixed ] || exit 1", "count = 3"))
	d.Expect(1, "reload")
	pids := d.AwaitRunning("p", 3)
	d.Write("fixed", "")
	d.Run("restart", "p/2")
	procExpectUntouched(d, "p", pids[:2]...)
	procExpectGone(t, pids[2])
}

func TestNewerReloadSupersedesARoll(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, start, want string
		code              int
	}{{"and succeeds", "", "v3", 0}, {"and goes back to what worked", "crash", "v1", 1}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			d := daemontest.Serve(t, rollRelease("v1", ""))
			d.AwaitRunning("w", 3)
			d.Write(daemontest.ConfigName, rollRelease("v2", "never"))
			stuck := d.Begin("reload")
			d.Await("output", "line=holding for never")

			d.Write(daemontest.ConfigName, rollRelease("v3", c.start))
			d.Expect(c.code, "reload")
			if r := testkit.Receive(t, stuck); r.Code != 1 || !strings.Contains(r.Stderr, "newer reload") {
				t.Errorf("the first reload ended with %+v", r)
			}
			rollExpectVersions(d, c.want, c.want, c.want)
		})
	}
}

func TestRollHaltsAtAnInstanceThatExitsCleanlyBeforeItIsReady(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", ""))
	d.AwaitRunning("p", 1)
	d.Write(daemontest.ConfigName, procService("p", "sleep 1; exit 0"))
	d.ExpectError(1, "never ready", "reload")
	d.AwaitRunning("p", 1)
}

func TestRollMendsAProcessInBackoff(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "exit 1", "count = 2", `backoff_min = "1h"`))
	d.AwaitStates("p", process.Backoff, process.Backoff)
	d.Reload(procService("p", "", "count = 2", `backoff_min = "1h"`))
	d.AwaitRunning("p", 2)
}

func TestRollFailsWhenItsProcessIsTakenAway(t *testing.T) {
	t.Parallel()
	for how, takeAway := range map[string]func(*daemontest.Daemon){
		"removed": func(d *daemontest.Daemon) { d.Reload(procClock) },
		"stopped": func(d *daemontest.Daemon) { d.Run("stop", "w") },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			d := daemontest.Serve(t, procClock+rollRelease("v1", ""))
			pids := d.AwaitRunning("w", 3)
			d.Write(daemontest.ConfigName, procClock+rollRelease("v2", "never"))
			stuck := d.Begin("reload")
			d.Await("output", "line=holding for never")
			takeAway(d)
			if r := testkit.Receive(t, stuck); r.Code != 1 || !strings.Contains(r.Stderr, how) {
				t.Errorf("the reload ended with %+v", r)
			}
			procExpectGone(t, pids...)
		})
	}
}

func TestNothingIsStartedDuringAShutdown(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.busy = { after = "0s", command = "sleep 300", stop_timeout = "1h" }`+"\n"+procService("p", ""))
	d.Await("job.started")
	pids := d.AwaitRunning("p", 1)
	d.Signal(syscall.SIGTERM)
	d.Await("daemon.stopping")
	for _, command := range [][]string{{"start", "p"}, {"restart", "p"}, {"scale", "p", "2"}} {
		d.ExpectError(1, "the daemon is stopping", command...)
	}
	procExpectUntouched(d, "p", pids...)
}
