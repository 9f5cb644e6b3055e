package e2e

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestSlotsAreAlignedAndNeverEarly(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
[job.tick]
every = "200ms"
offset = "50ms"
command = "echo $SCHEDULD_JOB $SCHEDULD_RUN $SCHEDULD_SLOT"`)
	var last time.Time
	for _, e := range d.AwaitN(5, "job.started") {
		slot := e.Time("slot")
		if slot.UnixNano()%200e6 != 50e6 || e.Time("time").Before(slot) || !slot.After(last) {
			t.Errorf("%v follows %v", e, last)
		}
		last = slot
		d.Await("output", "run="+e.Text("run"), "stream=stdout", "line=tick "+e.Text("run")+" "+e.Text("slot"))
		d.Await("job.finished", "run="+e.Text("run"), "status=ok", "exit_code=0")
	}
}

func TestCommandKeys(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, `
env_file = "secrets.env"
[job.show]
command = '''cat; echo " $(basename "$PWD") $A $B [$HIDDEN] $(umask) $(date +%Y | wc -c)"'''
dir = "sub"
env = { B = "${HIDDEN}" }
env_file = "sub/.env"
umask = "027"
stdin = "in"
[job.direct]
command = ["echo", "$A; %Y", "*"]`)
	s.Write("secrets.env", "HIDDEN=secret")
	s.Write("sub/.env", "A=from-file\nB=overridden")
	for job, want := range map[string]string{"show": "in sub from-file secret [] 0027 5\n", "direct": "$A; %Y *\n"} {
		if got := s.Run("run", job); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatIsMissingFailsOnlyItsOwnJob(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.program = { every = "100ms", command = "no-such-program --flag" }
job.folder  = { every = "100ms", command = "true", dir = "absent" }
job.user    = { every = "100ms", command = "true", user = "no-such-user" }
job.fine    = { every = "100ms", command = "true" }`)
	warnings := d.Expect(0, "check").Stderr
	for job, cause := range map[string]string{"program": `"no-such-program" is not in PATH`, "folder": "absent does not exist", "user": "no-such-user"} {
		d.Await("config.warning", "job="+job, "error~"+cause)
		if d.Await("job.finished", "job="+job, "status=failed", "error~"+cause); !strings.Contains(warnings, cause) {
			t.Errorf("check does not warn of %s: %s", cause, warnings)
		}
	}
	d.AwaitN(3, "job.finished", "job=fine", "status=ok")
}

func TestRetriesAndQuiet(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.third  = { after = "0s", command = "echo >> tries; test $(wc -l < tries) = 3", retries = 5, retry_delay = "10ms" }
job.hushed = { every = "20ms", command = "test ! -e broken", quiet = true }`)
	d.Await("job.finished", "job=third", "status=ok", "attempts=3")
	d.Await("job.retrying", "job=third", "attempt=2", "retry_in_ms=20", "error=exit code 1")
	testkit.Eventually(t, "quiet runs", func() bool { return d.Status("hushed").Jobs[0].Runs > 2 })
	d.Write("broken", "")
	d.Await("job.finished", "job=hushed", "status=failed")
	if loud := append(d.Events("job.started", "job=hushed"), d.Events("job.finished", "job=hushed", "status=ok")...); len(loud) > 0 {
		t.Errorf("a quiet job logged %v", loud)
	}
}

func TestTimeoutEndsTheWholeTreeAndFiringResumes(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
[job.stuck]
every = "100ms"
timeout = "1s"
stop_timeout = "100ms"
command = "test -e once && exit; touch once; trap '' TERM; sleep 300 & echo $!; wait"`)
	child := d.Await("output", "job=stuck")
	run := child.Text("run")
	d.Await("job.skipped", "reason~run "+run+" is still going after ")
	d.Await("job.finished", "run="+run, "status=timeout", "error=timed out after 1s; killed after its stop timeout")
	if testkit.Alive(atoi(child.Text("line"))) {
		t.Error("the grandchild lives on")
	}
	d.Await("job.finished", "status=ok")
}

func TestRunExitsByItsResult(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, `
job.good = { command = "echo out; echo err >&2; printf unfinished" }
job.bad  = { command = "exit 7" }
job.many = { command = "seq 100000" }
job.tick = { every = "1ms", command = "touch ticked" }`)
	check := func() {
		if r := s.Expect(0, "run", "good"); r.Stdout != "out\nunfinished" || !strings.Contains(r.Stderr, "err\ngood: ok in") {
			t.Errorf("got %+v", r)
		}
		if r := s.Expect(1, "run", "bad"); !strings.Contains(r.Stderr, "exit code 7") {
			t.Errorf("got %+v", r)
		}
		if lines := strings.Count(s.Run("run", "many"), "\n"); lines != 100_000 {
			t.Errorf("got %d lines", lines)
		}
		if r := s.Expect(2, "run", "god"); !strings.Contains(r.Stderr, "did you mean good?") {
			t.Errorf("got %+v", r)
		}
	}
	check()
	if _, err := os.Stat(s.Path("ticked")); err == nil || !strings.Contains(s.Expect(0, "run", "good").Stderr, "in the foreground") {
		t.Error("a run in the foreground fired a schedule, or did not say where it ran")
	}
	s.Expect(3, "run", "good", "--detach")

	d := s.Serve()
	check()
	d.Await("job.finished", "job=good", "run="+strings.TrimSpace(s.Run("run", "good", "--detach")))
}

func TestCtrlCStopsARunAndASecondKills(t *testing.T) {
	t.Parallel()
	for _, withDaemon := range []bool{false, true} {
		s := daemontest.NewSite(t, `job.slow = { stop_timeout = "1h", command = "trap 'echo heard' TERM; echo $$; while :; do sleep 0.05; done 2>&-" }`)
		if withDaemon {
			s.Serve()
		}
		run := s.Launch(s.Command("run", "slow", "--json"))
		pid := atoi(run.Await("output").Text("line"))
		if r := s.Expect(1, "run", "slow"); !strings.Contains(r.Stderr, "is still going") {
			t.Errorf("a second run got %+v", r)
		}
		run.Signal(syscall.SIGINT)
		run.Await("output", "line=heard")
		run.Signal(syscall.SIGINT)
		if code := run.Wait(); code != 130 || testkit.Alive(pid) {
			t.Errorf("exit status %d; alive: %v", code, testkit.Alive(pid))
		}
		run.Await("job.finished", "status=interrupted")
	}
}

func TestCancelAndReplace(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.slow = { command = "sleep 300", overlap = "replace" }`)
	first, second := strings.TrimSpace(d.Run("run", "slow", "-d")), strings.TrimSpace(d.Run("run", "slow", "-d"))
	d.Await("job.finished", "run="+first, "status=cancelled", "error~replaced by run "+second)
	d.Await("job.started", "run="+second)
	d.Run("cancel", "slow")
	d.Await("job.finished", "run="+second, "status=cancelled")
	d.Expect(1, "cancel", "slow")
}

func TestRunSaysWhyAJobTakesNoRequests(t *testing.T) {
	t.Parallel()
	const kept = `
job.idle = { command = "true" }
job.busy = { after = "0s", command = "sleep 300", stop_timeout = "1h" }`
	d := daemontest.Serve(t, `job.gone = { after = "0s", command = "sleep 300" }`+kept)
	d.AwaitN(2, "job.started")
	d.Reload(kept)
	d.ExpectError(2, `there is no job named "gone"`, "run", "gone")

	d.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "the end of the schedules", func() bool { return len(d.Status().Jobs) == 1 })
	d.ExpectError(1, "the daemon is stopping", "run", "idle")
	d.ExpectError(1, "the daemon is stopping", "run", "busy")
	d.ExpectError(1, "the daemon is stopping", "pause", "idle")
}

func atoi(text string) int { return testkit.Must(strconv.Atoi(text)) }
