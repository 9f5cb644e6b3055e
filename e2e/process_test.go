package e2e

import (
	"os"
	"os/user"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/process"
)

func TestProcessGetsItsSettings(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, `
env_file = "secrets.env"
[process.p]
command  = 'echo "$SCHEDULD_PROCESS/$SCHEDULD_INSTANCE ${PWD##*/} $(umask) $A $B $C [$SECRET] ${0##*/}"; exec sleep 600'
count    = 2
dir      = "app"
shell    = "./myshell"
umask    = "027"
env_file = "app.env"
env      = { B = "from-table", C = "${SECRET}" }
`)
	site.Write("secrets.env", "SECRET=hidden\n")
	site.Write("app.env", "A=from-file\nB=overridden\n")
	site.Write("app/.keep", "")
	if err := os.Symlink("/bin/sh", site.Path("app/myshell")); err != nil {
		t.Fatal(err)
	}
	d := site.Serve()
	for _, instance := range []string{"0", "1"} {
		if got, want := d.Await("output", "instance="+instance).Text("line"), "p/"+instance+" app 0027 from-file from-table hidden [] myshell"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestProcessRunsAsItsUser(t *testing.T) {
	t.Parallel()
	procNeedRoot(t)
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Skip(err)
	}
	d := daemontest.Serve(t, `
[process.p]
command = 'echo "$(id -u) $(id -G) $USER $HOME" >/dev/stdout; exec sleep 600'
user    = "nobody"
dir     = "/"
`)
	if got, want := d.Await("output").Text("line"), nobody.Uid+" "+nobody.Gid+" nobody "+nobody.HomeDir; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProcessThatCannotStartHarmsNoOther(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("good", "")+`
[process.program]
command = "./missing"
[process.folder]
command = "true"
dir     = "missing"
[process.user]
command = "true"
user    = "no-such-user"
`)
	for _, name := range []string{"program", "folder", "user"} {
		d.Await("process.exited", "process="+name, "error~"+name+" ", "error~does not exist")
	}
	d.AwaitRunning("good", 1)
	d.ExpectError(1, "missing does not exist", "start", "program")
}

func TestCrashLoopBacksOffAndComesBackUnaided(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "[ -e flag ] || exit 1", `backoff_min = "20ms"`, `backoff_max = "100ms"`))
	exits, starts := d.AwaitN(6, "process.exited", "exit_code=1"), d.AwaitN(7, "process.started")
	for i, want := range []int{0, 20, 40, 80, 100, 100} {
		// Counted from the start before, as the delay begins a moment before the exit is logged.
		waited := starts[i+1].Time("time").Sub(starts[i].Time("time"))
		if got := exits[i].Int("restart_in_ms"); got != want || waited.Milliseconds() < int64(want) {
			t.Errorf("restart %d was due in %d ms and came after %v, want %d ms", i, got, waited, want)
		}
	}
	d.Write("flag", "")
	d.AwaitRunning("p", 1)
	if inst := d.Instances("p")[0]; inst.Restarts != len(d.Events("process.exited")) {
		t.Errorf("status counts %d restarts, and the log %d exits", inst.Restarts, len(d.Events("process.exited")))
	}
}

func TestSlowCrashIsALoopAndASlowCleanExitIsNot(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
[process.crashes]
command    = "sleep 1; exit 1"
start_time = "1ms"
[process.leaves]
command    = "sleep 1"
start_time = "1ms"
`)
	if second := d.AwaitN(2, "process.exited", "process=crashes")[1]; second.Int("restart_in_ms") != 100 || !strings.Contains(second.Text("reason"), "crash loop") {
		t.Errorf("the second crash is %v", second)
	}
	if second := d.AwaitN(2, "process.exited", "process=leaves")[1]; second.Text("restart_in_ms") != "0" || second.Int("failures") != 0 {
		t.Errorf("the second clean exit is %v", second)
	}
}

func TestRestartKeyChoosesWhichExitsAreFinal(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
[process.listed]
command       = "[ -e again ] && exit 3; : >again; exit 1"
restart       = "on-failure"
ok_exit_codes = [3]
[process.once]
command = "true"
restart = "never"
[process.broken]
command = "false"
restart = "never"
[process.limited]
command      = "false"
max_restarts = 2
backoff_min  = "1ms"
`)
	for name, want := range map[string]struct {
		state    process.State
		restarts int
	}{"listed": {process.Finished, 1}, "once": {process.Finished, 0}, "broken": {process.Failed, 0}, "limited": {process.Failed, 2}} {
		d.AwaitStates(name, want.state)
		if got := d.Instances(name)[0].Restarts; got != want.restarts {
			t.Errorf("%s restarted %d times, want %d", name, got, want.restarts)
		}
	}
	d.Await("process.exited", "process=limited", "level=error", "reason~giving up")
	d.Run("start", "once")
	d.AwaitN(2, "process.exited", "process=once")
}

func TestCriticalProcessThatGivesUpEndsTheDaemon(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("other", "")+procService("vital", "", "critical = true", "max_restarts = 1"))
	other := d.AwaitRunning("other", 1)
	d.AwaitRunning("vital", 1)
	d.Run("stop", "vital")
	d.Run("start", "vital")
	for n := 2; n <= 3; n++ {
		procKill(t, d.AwaitN(n, "process.ready", "process=vital")[n-1].Int("pid"))
	}
	if code := d.Wait(); code != 1 {
		t.Errorf("the daemon exited %d, want 1", code)
	}
	d.Await("daemon.stopped", "error~vital/0")
	procExpectGone(t, other...)
}

func TestStartAndStopActOnProcessesAndInstances(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "", "count = 2", "autostart = false"))
	d.AwaitStates("p", process.Stopped, process.Stopped)
	d.Run("start", "p")
	d.AwaitN(2, "process.ready")
	pids := d.AwaitRunning("p", 2)
	d.Run("start", "p")
	d.Run("stop", "p/1")
	procExpectGone(t, pids[1])

	d.Run("reload")
	d.AwaitStates("p", process.Running, process.Stopped)
	d.Run("start", "p/1")
	d.Run("restart", "p/1")
	procExpectUntouched(d, "p", pids[0])
	d.AwaitN(4, "process.ready")

	d.Run("stop", "--all")
	d.AwaitStates("p", process.Stopped, process.Stopped)
	d.Run("restart", "p")
	d.AwaitRunning("p", 2)
	d.ExpectNone("", "level=warn")
}

func TestProcessCommandsExitByWhatWentWrong(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, procService("idle", "", "autostart = false")+puppetTable("w", "autostart = false")+procService("bad", "exit 7", "autostart = false"))
	for _, command := range []string{"start w", "stop w", "restart w", "scale w 1", "signal w HUP", "send w/0 x", "task w x", "broadcast x", "reload"} {
		site.ExpectError(3, site.StateDir(), strings.Fields(command)...)
	}
	site.Serve()
	for _, c := range []struct {
		command string
		code    int
		says    string
	}{
		{"start", 2, "--all"},
		{"start nobody", 2, "nobody"},
		{"stop idle/1", 2, "no idle/1"},
		{"restart idle/x", 2, "no idle/x"},
		{"scale idle many", 2, "whole number"},
		{"scale idle 10001", 2, "from 0 to"},
		{"scale idle/0 2", 2, "one instance"},
		{"signal idle NOPE", 2, "unknown signal"},
		{"send w x", 2, "not an instance"},
		{"task idle x", 2, "worker = true"},
		{"task w x --timeout 5", 2, "timeout"},
		{"broadcast --to nobody x", 2, "nobody"},
		{"signal idle HUP", 1, "not running"},
		{"send w/0 x", 1, "not running"},
		{"task w x", 1, "not running"},
		{"broadcast x", 1, "no worker"},
		{"start bad", 1, "exit code 7"},
		{"restart bad", 1, "exit code 7"},
		{"scale bad 2", 1, "bad/1"},
	} {
		site.ExpectError(c.code, c.says, strings.Fields(c.command)...)
	}
}

func TestChangingTheCountLeavesOtherInstancesAlone(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "", "count = 2"))
	first := d.AwaitRunning("p", 2)
	d.Run("scale", "p", "4")
	d.Run("reload") // a count set by hand holds until the file's changes
	scaled := d.AwaitRunning("p", 4)
	procExpectUntouched(d, "p", first...)

	d.Reload(procService("p", "", "count = 3"))
	procExpectGone(t, scaled[3])
	procExpectUntouched(d, "p", scaled[:3]...)
	d.Run("scale", "p", "1")
	procExpectGone(t, scaled[1:]...)
	procExpectUntouched(d, "p", first[0])
	d.Run("scale", "p", "0")
	procExpectGone(t, first...)
}

func TestScalingDownForgetsInstancesThatHaveNoProcess(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "[process.p]\ncommand = 'false'\ncount = 3\nrestart = 'never'")
	d.AwaitStates("p", process.Failed, process.Failed, process.Failed)
	d.Run("scale", "p", "1")
	if left := d.Instances("p"); len(left) != 1 {
		t.Errorf("status shows %+v, want one instance", left)
	}
}

func TestSignalReachesTheMainProcessOfItsTargets(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "trap 'echo one' USR1; trap 'echo all' USR2", "count = 2"))
	pids := d.AwaitRunning("p", 2)
	d.Run("signal", "p/1", "USR1")
	d.Run("signal", "sigusr2", "p")
	d.AwaitN(2, "output", "line=all")
	d.Await("output", "line=one", "instance=1")
	d.ExpectNone("output", "line=one", "instance=0")
	procExpectUntouched(d, "p", pids...)
}

func TestStopKeysChooseTheSignalAndWhoGetsIt(t *testing.T) {
	t.Parallel()
	const helper = `(trap 'echo helper got it; exit' USR1; trap 'exit' USR2; : >$SCHEDULD_PROCESS; while :; do sleep 0.02; done) &
trap 'echo main got it; kill -USR2 0' USR1; trap exit USR2; `
	setUp := helper + procUntil("$SCHEDULD_PROCESS")
	d := daemontest.Serve(t, procService("main", setUp, `stop_signal = "USR1"`, `stop_target = "main"`)+procService("group", setUp, `stop_signal = "USR1"`))
	d.AwaitRunning("main", 1)
	d.AwaitRunning("group", 1)
	d.Run("stop", "--all")
	d.Stop()
	d.AwaitN(2, "output", "line=main got it")
	d.Await("output", "process=group", "line=helper got it")
	d.ExpectNone("output", "process=main", "line=helper got it")
}

func TestStopTimeoutEndsInKill(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", `trap '' TERM; sleep 600 & echo "child $!"`, `stop_timeout = "100ms"`))
	pids := append(d.AwaitRunning("p", 1), procPrinted(d, "child"))
	d.Run("stop", "p")
	procExpectGone(t, pids...)
	d.Await("process.exited", "signal=KILL", "reason~stop timeout")
}

func TestSwappingALinkDeploys(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, "")
	site.Env = []string{"SCHEDULD_CONFIG=" + site.Path("current/app.toml")}
	deploy := func(release, more string) {
		site.Write(release+"/version", release+"\n")
		site.Write(release+"/app.toml", procService("p", "cat version", "count = 2", "restart_on_reload = true")+more)
		if os.Symlink(release, site.Path("next")) != nil || os.Rename(site.Path("next"), site.Path("current")) != nil {
			t.Fatal("cannot swap the link")
		}
	}
	deploy("v1", "")
	d := site.Serve()
	old := d.AwaitRunning("p", 2)
	deploy("v2", procClock)
	d.Run("reload")
	d.AwaitN(2, "output", "line=v2")
	procAwaitTicks(d, 1)
	procExpectGone(t, old...)
}
