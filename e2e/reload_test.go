package e2e

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/process"
)

func TestUnchangedReloadDisturbsNoRunSlotOrProcess(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "")+`
[job.long]
after   = "1ms"
command = "`+procUntil("done")+`"
[job.often]
every   = "250ms"
command = "true"
overlap = "allow"
`)
	pids := d.AwaitRunning("p", 1)
	d.Await("job.started", "job=long")
	for len(d.Events("job.started", "job=often")) < 6 {
		d.Run("reload")
	}
	d.Write("done", "")
	d.Await("job.finished", "job=long", "status=ok")
	procExpectUntouched(d, "p", pids...)

	var slots []time.Time
	for _, run := range d.Events("job.started", "job=often") {
		slots = append(slots, run.Time("slot"))
	}
	slices.SortFunc(slots, time.Time.Compare)
	// A machine that stalls for a whole period misses a slot, and says so.
	due := int(slots[len(slots)-1].Sub(slots[0])/(250*time.Millisecond)) + 1
	if missed := d.Status("often").Jobs[0].Missed; len(slots)+missed < due || len(slices.CompactFunc(slices.Clone(slots), time.Time.Equal)) < len(slots) {
		t.Errorf("a slot was lost or doubled: %v, and %d missed", slots, missed)
	}
	if runs := len(d.Events("job.started", "job=long")); runs != 1 {
		t.Errorf("the one-shot ran %d times", runs)
	}
}

func TestReloadReadsTheSameFileFromAnyFolder(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, procService("p", ""))
	d := site.Launch(site.Command("serve", "-c", daemontest.ConfigName))
	pids := d.AwaitRunning("p", 1)
	d.Write(daemontest.ConfigName, procService("p", "")+procClock)
	d.Write("elsewhere/"+daemontest.ConfigName, "not TOML")
	reload := site.Command("reload", "-c", daemontest.ConfigName)
	reload.Dir = site.Path("elsewhere")
	if out, err := reload.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	if err := os.Remove(site.Path(daemontest.ConfigName)); err != nil {
		t.Fatal(err)
	}
	d.ExpectError(2, daemontest.ConfigName, "reload")
	procAwaitTicks(d, 2)
	procExpectUntouched(d, "p", pids...)
}

func TestRejectedReloadTouchesNothing(t *testing.T) {
	t.Parallel()
	const first, second = "[process.a]\nstart_time = '1ms'\ncommand = 'sleep 600'\n", "[process.b]\nstart_time = '1ms'\ncommand = 'sleep 600'\n"
	config := first + "# the second one\n" + second
	d := daemontest.Serve(t, config)
	a, b := d.AwaitRunning("a", 1), d.AwaitRunning("b", 1)
	rejections := 0
	for _, text := range []string{
		"", " \n", "# only a comment\n", "\x00\x00\x00\x00",
		config[:len(config)-5], first + "# the sec", first + "[process.b]\n",
		strings.Replace(config, "600", "601", 1) + "cuont = 2\n",
		config + "needs = ['b']\n",
	} {
		d.Write(daemontest.ConfigName, text)
		d.ExpectError(2, "nothing has changed", "reload")
		d.Signal(syscall.SIGHUP)
		rejections += 2
		d.AwaitN(rejections, "reload.rejected", "error~"+daemontest.ConfigName)
	}
	procExpectUntouched(d, "a", a...)
	procExpectUntouched(d, "b", b...)

	d.Write(daemontest.ConfigName, "")
	d.Run("reload", "--force")
	d.Await("reload.applied", "generation=2", "removed=[a b]")
	procExpectGone(t, a[0], b[0])
}

func TestReloadIsAcknowledgedByTheWorkersThatStay(t *testing.T) {
	t.Parallel()
	const mute = "[process.mute]\nworker = true\ncommand = '''echo '{\"op\":\"ready\"}' >&3; read -r line <&3; exit 1'''\nrestart = 'never'\n"
	d := daemontest.Serve(t, mute+puppetTable("stays", "count = 2")+puppetTable("changes")+puppetTable("goes"))
	d.AwaitN(5, "process.ready")
	stays := d.AwaitRunning("stays", 2)
	d.Write(daemontest.ConfigName, mute+puppetTable("stays", "count = 2")+puppetTable("changes", "umask = '077'")+puppetTable("comes"))
	d.Signal(syscall.SIGHUP)
	d.Await("reload.applied", "generation=2", "added=[comes]", "changed=[changes]", "removed=[goes]", "acked=[stays/0 stays/1]", "missing=[mute/0]")
	d.AwaitN(2, "output", "process=stays", `line~"op":"reload"`, `line~"generation":2`)
	d.Await("process.rolled", "process=changes")
	d.Await("process.exited", "process=goes")
	puppetDo(d, "comes", puppetOrder{})
	procExpectUntouched(d, "stays", stays...)
}

func TestReloadSignalWaitsForAnInstanceThatIsStarting(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "[ $SCHEDULD_INSTANCE = 0 ] || "+procUntil("go")+"; trap 'echo reread' HUP", "count = 2", `reload_signal = "HUP"`))
	pids := d.AwaitStates("p", process.Running, process.Starting)
	d.Run("reload")
	d.Await("output", "instance=0", "line=reread")
	d.Write("go", "")
	d.Await("output", "instance=1", "line=reread")
	d.AwaitN(2, "process.signal", "message~HUP")
	procExpectUntouched(d, "p", pids...)
}

func TestReloadDuringARestartReachesTheOtherInstances(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, puppetTable("w", "count = 2"))
	d.AwaitRunning("w", 2)
	puppetHold(d, "w/1", "never")
	d.Begin("restart", "w")
	d.Await("process.stopping", "instance=1")
	var reply control.ReloadReply
	if d.RunJSON(&reply, "reload", "--no-wait"); !slices.Equal(reply.Acked, []string{"w/0"}) {
		t.Errorf("w/0 started before the reload, which ended with %+v", reply)
	}
}

func TestReloadAppliesARestartPolicyWithoutARoll(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", ""))
	pids := d.AwaitRunning("p", 1)
	d.Reload(procService("p", "", `restart = "never"`))
	procExpectUntouched(d, "p", pids...)
	procKill(t, pids[0])
	d.AwaitStates("p", process.Failed)
}

func TestReloadTurnsAProcessIntoAWorkerAndBack(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "", "count = 2"))
	d.AwaitRunning("p", 2)
	d.Reload(puppetTable("p", "count = 2"))
	puppetDo(d, "p/1", puppetOrder{})
	d.Reload(procService("p", "", "count = 2"))
	d.ExpectError(2, "worker = true", "task", "p", "x")
}

func TestReloadOfAnEnvFileRollsItsProcess(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, puppetTable("w", `env_file = "app.env"`))
	site.Write("app.env", "VERSION=1\n")
	d := site.Serve()
	d.Write("app.env", "VERSION=2\n")
	d.Run("reload")
	if got := puppetDo(d, "w", puppetOrder{}).Version; got != "2" {
		t.Errorf("the worker has VERSION=%s", got)
	}
}
