package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
)

// needsChain is an app that needs a migration, which needs a database.
func needsChain(migration string, keys ...string) string {
	more := strings.Join(keys, "\n")
	return procService("app", procLingers("done"), `needs = ["migrate"]`, more) + procService("db", "", more) +
		"[process.migrate]\ncommand = '" + migration + "'\nrestart = 'never'\nneeds = ['db']\nstart_time = '1ms'\n" + more + "\n"
}

func TestNeedsOrderTheStart(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, needsChain(procUntil("migrated")))
	d.AwaitRunning("migrate", 1)
	if app := d.Instances("app")[0]; app.State != process.Waiting || app.WaitsFor != "migrate" {
		t.Errorf("during the migration, app is %+v", app)
	}
	d.Write("migrated", "")
	d.AwaitOrder("process.ready, process=db", "process.started, process=migrate", "process.exited, process=migrate", "process.started, process=app")
}

func TestNeedsReverseEveryStop(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*daemontest.Daemon){
		"shutdown": func(d *daemontest.Daemon) { d.Signal(syscall.SIGTERM) },
		"all":      func(d *daemontest.Daemon) { d.Begin("stop", "--all") },
		"by name":  func(d *daemontest.Daemon) { d.Begin("stop", "db", "app") },
		"removal":  func(d *daemontest.Daemon) { d.Write(daemontest.ConfigName, procClock); d.Begin("reload") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := daemontest.Serve(t, needsChain("true"))
			d.AwaitRunning("app", 1)
			stop(d)
			d.Await("output", "line=lingering")
			d.Write("done", "")
			d.AwaitOrder("process.exited, process=app", "process.stopping, process=db", "process.exited, process=db")
		})
	}
}

func TestStartBringsUpWhatIsNeeded(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, needsChain("test -e works", "autostart = false"))
	d.ExpectError(1, "it needs migrate", "start", "app")
	d.AwaitStates("app", process.Waiting)
	d.Write("works", "")
	d.Run("start", "app")
	d.AwaitRunning("app", 1)
	d.AwaitN(2, "process.exited", "process=migrate")
}

func TestStartFailsIfWhatIsNeededNeverBecomesReady(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("db", "sleep 1; exit 0")+procService("app", "", "needs = ['db']", "autostart = false"))
	d.ExpectError(1, "it needs db", "start", "app")
}

func TestCrashOfANeededProcessSparesThoseThatRun(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("db", "")+procService("app", "", "needs = ['db']"))
	app := d.AwaitRunning("app", 1)
	procKill(t, d.AwaitRunning("db", 1)[0])
	d.AwaitN(2, "process.ready", "process=db")
	procExpectUntouched(d, "app", app...)

	d.Run("stop", "db")
	procKill(t, app[0])
	d.AwaitStates("app", process.Waiting)
	d.Run("start", "db")
	d.AwaitRunning("app", 1)
}

func TestFailedMigrationHaltsTheRollOfWhatNeedsIt(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, needsChain("true"))
	app := d.AwaitRunning("app", 1)
	d.Write(daemontest.ConfigName, needsChain("false", "env = { VERSION = '2' }"))
	d.ExpectError(1, "app: the roll halted: it needs migrate", "reload")
	procExpectUntouched(d, "app", app...)
}

func TestRollWaitsForANeededProcessThatIsBeingMended(t *testing.T) {
	t.Parallel()
	const db = "count = 2\nbackoff_min = '1h'"
	d := daemontest.Serve(t, procService("db", "exit 1", db)+procService("app", ""))
	d.AwaitStates("db", process.Backoff, process.Backoff)
	old := d.AwaitRunning("app", 1)
	d.Reload(procService("db", "", db) + procService("app", "echo new", "needs = ['db']"))
	d.AwaitOrder("process.rolled, process=db", "output, line=new")
	procExpectGone(t, old...)
}

func TestRemovedProcessStopsOnceNothingNeedsIt(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procClock+procService("db", "")+procService("app", procLingers("done"), "needs = ['db']"))
	d.AwaitRunning("app", 1)
	d.Write(daemontest.ConfigName, procClock)
	removal := d.Begin("reload")
	d.Await("output", "line=lingering")

	d.Reload(procClock + procService("app", procLingers("done")))
	d.Await("process.exited", "process=db")
	d.Write("done", "")
	d.AwaitRunning("app", 1)
	if r := testkit.Receive(t, removal); r.Code != 0 {
		t.Errorf("the removal ended with %+v", r)
	}
}

func TestRunWithoutADaemonStartsOnlyTheWorkersThatItNeeds(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, puppetTable("w", "needs = ['migrate']", "autostart = false")+`
[process.migrate]
command = "echo migrate >>ledger"
restart = "never"
[process.unrelated]
command = "echo unrelated >>ledger"
[job.tick]
every   = "1ms"
command = "echo tick >>ledger"
[job.work]
task = "w"
data = { record = "work" }
`)
	site.Run("run", "work")
	if got := site.Read("ledger"); got != "migrate\nwork\n" {
		t.Errorf("these ran: %q", got)
	}
	site.Expect(3, "status")
}
