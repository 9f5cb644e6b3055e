package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// childrenOf includes zombies.
func childrenOf(parent int) (children []procfs.Proc) {
	for _, proc := range testkit.Must(procfs.AllProcs()) {
		if stat, err := proc.Stat(); err == nil && stat.PPID == parent {
			children = append(children, proc)
		}
	}
	return children
}

// childrenGuard returns the pid of a daemon's guard, or 0.
func childrenGuard(d *daemontest.Daemon) int {
	for _, child := range childrenOf(d.PID) {
		if args, _ := child.CmdLine(); strings.Contains(strings.Join(args, " "), "# guard") {
			return child.PID
		}
	}
	return 0
}

func childrenHaveCgroups(child int) bool {
	cgroupOf := func(pid int) string { return string(testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid)))) }
	return cgroupOf(child) != cgroupOf(os.Getpid())
}

// childrenWithEachTracking runs a test as we are, and as a user who may not create cgroups.
func childrenWithEachTracking(t *testing.T, config string, test func(*testing.T, func() *daemontest.Daemon)) {
	t.Run("as we are", func(t *testing.T) {
		t.Parallel()
		test(t, daemontest.NewSite(t, config).Serve)
	})
	t.Run("without cgroups", func(t *testing.T) {
		t.Parallel()
		procNeedRoot(t)
		const nobody = 65534
		site := daemontest.NewSite(t, config)
		if err := os.Chown(site.Dir, nobody, nobody); err != nil {
			t.Skip(err)
		}
		test(t, func() *daemontest.Daemon {
			cmd := site.Command("serve")
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			d := site.Launch(cmd)
			if childrenHaveCgroups(d.Await("process.started").Int("pid")) {
				t.Skip("even this user may create cgroups")
			}
			return d
		})
	})
}

func TestExitIsTakenFromTheProcessAndNotFromAPipe(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procClock+`
[job.leaves]
after   = "1ms"
command = 'sleep 600 & echo "leftover $!"; exit 0'
[job.mute]
after   = "1ms"
command = 'echo muting; exec >&- 2>&-; `+procUntil("done")+`'
`)
	d.Await("job.finished", "job=leaves", "status=ok")
	d.Await("output", "line=muting")
	procAwaitTicks(d, 2)
	d.ExpectNone("job.finished", "job=mute")
	d.Write("done", "")
	d.Await("job.finished", "job=mute", "status=ok")

	leftover := procPrinted(d, "leftover")
	d.Stop()
	procExpectGone(t, leftover)
}

func TestWhatAJobLeavesKeepsRunningAndLogging(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "[job.j]\nevery = '200ms'\ncommand = '("+procUntil("wake")+"; echo still here) &'")
	first := d.AwaitN(3, "job.finished", "status=ok")[0]
	d.Write("wake", "")
	d.Await("output", "line=still here", "run="+first.Text("run"))
}

func TestWhatAProcessLeavesIsGoneBeforeItsReplacement(t *testing.T) {
	t.Parallel()
	config := procService("p", `[ -e child ] && kill -0 $(cat child) 2>&- && echo overlap
trap '' TERM; sleep 600 & echo $! >child; trap - TERM`, `stop_timeout = "200ms"`)
	childrenWithEachTracking(t, config, func(t *testing.T, serve func() *daemontest.Daemon) {
		d := serve()
		shell := d.AwaitRunning("p", 1)[0]
		var child int
		testkit.Must(fmt.Sscan(d.Read("child"), &child))
		procKill(t, shell)
		d.AwaitN(2, "process.started")
		procExpectGone(t, child)
		d.AwaitN(2, "process.ready")
		d.ExpectNone("output", "line=overlap")
	})
}

func TestStopWaitsForTheTreeAfterItsMainProcess(t *testing.T) {
	t.Parallel()
	config := procService("p", "("+procLingers("done")+"; : >armed; while :; do sleep 0.02; done) &\n"+procUntil("armed"), `stop_timeout = "1m"`)
	childrenWithEachTracking(t, config, func(t *testing.T, serve func() *daemontest.Daemon) {
		d := serve()
		main := d.AwaitRunning("p", 1)[0]
		stopped := d.Begin("stop", "p")
		d.Await("output", "line=lingering")
		testkit.Eventually(t, "the main process to end", func() bool { return !testkit.Alive(main) })
		d.AwaitStates("p", "stopping")
		d.Write("done", "")
		if r := testkit.Receive(t, stopped); r.Code != 0 {
			t.Errorf("stop ended with %+v", r)
		}
		d.Await("process.exited", "reason=stopped on request")
	})
}

func childrenExpectToDieWithTheDaemon(d *daemontest.Daemon, pids ...int) {
	d.T.Helper()
	const promised = 2 * time.Second
	d.Kill()
	killed, lastSeen := time.Now(), time.Now()
	testkit.Eventually(d.T, "the children to die", func() bool {
		now := time.Now()
		alive := slices.ContainsFunc(pids, testkit.Alive)
		if alive {
			lastSeen = now
		}
		return !alive
	})
	if outlived := lastSeen.Sub(killed); outlived > promised {
		d.T.Errorf("a child outlived the daemon by %v", outlived)
	}
}

func TestKillingTheDaemonLeavesNothingAlive(t *testing.T) {
	t.Parallel()
	config := procService("p", `trap '' TERM HUP; sleep 600 & echo "grandchild $!"`, `stop_timeout = "1ms"`) +
		"[job.j]\nafter = '1ms'\ncommand = 'sleep 600 & echo \"leftover $!\"'"
	childrenWithEachTracking(t, config, func(t *testing.T, serve func() *daemontest.Daemon) {
		d := serve()
		pids := append(d.AwaitRunning("p", 1), procPrinted(d, "grandchild"), procPrinted(d, "leftover"))
		childrenExpectToDieWithTheDaemon(d, pids...)

		// The next daemon takes over the state folder, and replaces a guard that is killed.
		d = serve()
		pids = append(d.AwaitRunning("p", 1), procPrinted(d, "grandchild"), procPrinted(d, "leftover"))
		guard := childrenGuard(d)
		procKill(t, guard)
		testkit.Eventually(t, "a new guard", func() bool { return !slices.Contains([]int{0, guard}, childrenGuard(d)) })
		childrenExpectToDieWithTheDaemon(d, pids...)
	})
}

func TestCgroupCatchesWhatLeftItsGroupWhenTheDaemonIsKilled(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "setsid", "util-linux")
	d := daemontest.Serve(t, procService("p", procUntil("flee")+`; setsid sh -c 'echo "fugitive $$"; exec sleep 600' &`))
	if !childrenHaveCgroups(d.Await("process.started").Int("pid")) {
		t.Skip("this user may not create cgroups")
	}
	d.Write("flee", "")
	childrenExpectToDieWithTheDaemon(d, procPrinted(d, "fugitive"))
}

func TestSecondDaemonOnAStateFolderIsRefused(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, procService("p", "echo started >>starts"))
	pids := d.AwaitRunning("p", 1)
	d.ExpectError(1, fmt.Sprint("in use by another scheduld, pid ", d.PID), "serve")
	procExpectUntouched(d, "p", pids...)
	if starts := d.Read("starts"); starts != "started\n" {
		t.Errorf("the process has noted %q", starts)
	}
}

const childrenOrphanage = `
[job.orphans]
command = 'for n in 1 2 3 4 5 6 7 8; do (true &); (sleep 0.05 &); done; exit 3'
`

func childrenExpectOrphansReaped(d *daemontest.Daemon, daemon, others int) {
	d.T.Helper()
	for range 3 {
		d.Expect(1, "run", "orphans")
	}
	d.AwaitN(3, "job.finished", "exit_code=3")
	testkit.Eventually(d.T, "every orphan to be reaped", func() bool { return len(childrenOf(daemon)) == others })
}

func TestOrphansLeaveNoZombies(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, childrenOrphanage)
	childrenExpectOrphansReaped(d, d.PID, 1) // the guard
}

func TestAsPID1OrphansLeaveNoZombiesAndTermStops(t *testing.T) {
	t.Parallel()
	unshare := []string{testkit.Program(t, "unshare", "util-linux"), "--pid", "--fork", "--kill-child"}
	if out, err := exec.Command(unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this user may not create a PID namespace: %s", out)
	}
	site := daemontest.NewSite(t, childrenOrphanage)
	d := site.Launch(procWrapped(site, unshare...))
	defer d.Signal(syscall.SIGKILL) // unshare ignores the others
	d.Await("daemon.ready", "pid=1")
	daemon := childrenOf(d.PID)[0].PID
	childrenExpectOrphansReaped(d, daemon, 0)
	if err := syscall.Kill(daemon, syscall.SIGTERM); err != nil || d.Wait() != 0 {
		t.Errorf("TERM gave %v, and exit code %d", err, d.Wait())
	}
}

func TestChildrenInheritNoStrayDescriptorOrIgnoredSignal(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, "[process.plain]\ncommand = 'sleep 600'\nstart_time = '1ms'\n[process.worker]\nworker = true\ncommand = 'sleep 600'")
	d := site.Launch(procWrapped(site, "sh", "-c", `trap '' HUP INT; exec "$@" 3</dev/null 7</dev/null`, "sh"))
	for name, want := range map[string]int{"plain": 3, "worker": 4} {
		pid := d.Await("process.started", "process="+name).Int("pid")
		testkit.Eventually(t, fmt.Sprintf("%s to have %d descriptors", name, want), func() bool {
			return testkit.Must(testkit.Must(procfs.NewProc(pid)).FileDescriptorsLen()) == want
		})
		d.Run("signal", name, "HUP")
		d.Await("process.exited", "process="+name, "signal=HUP")
	}
}
