package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestCommandsWithoutADaemon(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, `
timezone = "America/New_York"
job.five   = { cron = "5 5 * * *", command = "true" }
job.six    = { cron = "0 5 5 * * *", command = "true" }
job.half   = { every = "500ms", command = "true" }
job.once   = { at = 2030-01-01T00:00:00, command = "true" }
job.manual = { command = "true" }
process.web = { command = "true" }`)
	s.Write("bad.toml", "[job.a]\nevery = 5\ncomand = 'x'\n")
	const from = "--from=2026-03-07T00:00:00Z"
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"next", "five", from, "-n", "2"}, 0, "2026-03-07T05:05:00-05:00\n2026-03-08T05:05:00-04:00\n"},
		{[]string{"next", "six", from, "-n", "2"}, 0, "2026-03-07T05:05:00-05:00\n2026-03-08T05:05:00-04:00\n"},
		{[]string{"next", "half", from, "-n", "2"}, 0, "2026-03-06T19:00:00.5-05:00\n2026-03-06T19:00:01-05:00\n"},
		{[]string{"next", "--cron", "30 2 * * *", "--timezone", "America/New_York", "--from", "2026-03-08", "-n", "1"}, 0, "2026-03-08T03:00:00-04:00\n"},
		{[]string{"next", from, "--json"}, 0, `{"name":"five","schedule":"5 5 * * * America/New_York","next":["2026-03-07T05:05:00-05:00"]}`},
		{[]string{"next", "--cron", "*/90 * * * *"}, 2, "90m"},
		{[]string{"next", "--cron", "* * * * *", "--timezone", "Nowhere"}, 2, "--timezone"},
		{[]string{"next", "five", "--from", "soon"}, 2, "--from"},
		{[]string{"next", "manual"}, 1, "has no schedule"},
		{[]string{"next", "once", "--from", "2031-01-01"}, 0, "once has no slot left"},
		{[]string{"next", "web"}, 2, "web is a process"},
		{[]string{"check"}, 0, "is valid: 5 jobs and 1 process"},
		{[]string{"check", "-c", "bad.toml"}, 2, "bad.toml:3: job.a.comand: unknown key: did you mean command?"},
		{[]string{"serve", "-c", "bad.toml"}, 2, "bad.toml:2: job.a.every: must be a duration"},
		{[]string{"serve", "-c", "absent.toml"}, 2, "no such file"},
		{[]string{"status"}, 3, s.StateDir() + "/control.sock"},
		{[]string{"reload"}, 3, "no daemon"},
		{[]string{"history"}, 3, "no daemon"},
		{[]string{"stat"}, 2, "status"},
		{[]string{"stop"}, 2, "--all"},
		{[]string{"run"}, 2, "Usage: scheduld run JOB"},
		{[]string{"history", "--failed", "--status=ok"}, 2, "failed"},
		{[]string{"version"}, 0, "scheduld "},
		{[]string{"completion", "bash"}, 0, "__start_scheduld"},
		{[]string{"completion", "tcsh"}, 2, "tcsh"},
		{[]string{"completion"}, 2, "name the shell"},
		{[]string{"__complete", "run", ""}, 0, "five\nhalf\nmanual\nonce\nsix\n"},
	} {
		if r := s.Try(c.args...); r.Code != c.code || !strings.Contains(r.Stdout+r.Stderr, c.want) {
			t.Errorf("%q: got %+v, want %d and %q", c.args, r, c.code, c.want)
		}
	}
}

func TestCommandsFindTheDaemonWhileItsFileIsBroken(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, `job.a = { command = "true", env = { A = "${SECRET}" } }`)
	home := s.Path(strings.Repeat("long", 30))
	s.Env = []string{"SCHEDULD_CONFIG=", "SCHEDULD_STATE_DIR=", "XDG_STATE_HOME=" + home, "SECRET=1"}
	d := s.Serve()
	s.Env = s.Env[:3]
	s.Write(daemontest.ConfigName, "broken")
	if s.Run("run", "a"); s.Status().Daemon.PID != d.PID {
		t.Error("another daemon answered")
	}
	own := testkit.Must(filepath.Glob(home + "/scheduld/*"))
	for _, path := range append(own, testkit.Must(filepath.Glob(own[0]+"/*"))...) {
		if mode := testkit.Must(os.Stat(path)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, mode)
		}
	}
}

func TestOnlyTheCallersOwnWrongAddressIsBadUsage(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
process.plain.command = "sleep 300"
[process.w]
worker  = true
command = '''
echo '{"op":"ready"}' >&3
while read -r task <&3; do
  id=${task#*'"id":'}
  echo '{"op":"reply","id":'${id%%,*}',"error":{"code":"unknown_address","message":"passed on"}}' >&3
done'''`)
	for to, code := range map[string]int{"w": 1, "w/0": 1, "w/1": 2, "plain": 2, "nobody": 2} {
		if r := d.Expect(code, "task", to, "{}"); strings.Contains(r.Stderr, "passed on") != (code == 1) {
			t.Errorf("%s: got %+v", to, r)
		}
	}
}

// The units do not restart after status 2, and the watchdog ends a daemon with ABRT.
func TestACrashDoesNotExitAsABadConfigurationDoes(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, `job.abort = { after = "0s", command = "kill -ABRT $PPID" }`)
	if r := s.Try("serve"); r.Code != -1 || !strings.Contains(r.Stderr, "SIGABRT") {
		t.Errorf("got the status %d, and %.200s", r.Code, r.Stderr)
	}
}

func TestStatusPutsTroubleFirstAndKeepsTextPlain(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.a-fine   = { after = "0s", command = "true" }
job.z-broken = { after = "0s", command = ["./\u001b[2Jabsent"] }
process.a-up      = { command = "sleep 300" }
process.z-crashed = { command = "false", max_restarts = 0 }`)
	d.AwaitN(2, "job.finished")
	d.Await("process.exited")
	table := d.Run("status")
	_, table, found := strings.Cut(table, "FAILING: z-crashed/0, z-broken\n")
	if !found || strings.Index(table, "z-broken") > strings.Index(table, "a-fine") || strings.Index(table, "z-crashed") > strings.Index(table, "a-up") || strings.Contains(table, "\x1b") {
		t.Errorf("got\n%s", table)
	}
}

func TestLogsShowsRecentLinesThenFollows(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.a = { command = 'printf "one\n\033[2Jtwo\n"' }
job.b = { command = "echo other" }`)
	d.Run("run", "a")
	d.Run("run", "b")
	if got := d.Run("logs", "a"); !strings.Contains(got, "a: one\n") || !strings.Contains(got, `a: \x1b[2Jtwo`) || strings.Contains(got, "other") {
		t.Errorf("got\n%s", got)
	}
	if got := d.Run("logs", "-n", "2"); strings.Count(got, "\n") != 2 || !strings.Contains(got, "other") {
		t.Errorf("got\n%s", got)
	}
	d.Expect(2, "logs", "c")

	follower := d.Launch(d.Command("logs", "-f", "b", "--json"))
	follower.Await("job.finished")
	d.Run("run", "a")
	d.Run("run", "b")
	follower.AwaitN(2, "job.finished")
	d.Stop()
	if code, lines := follower.Wait(), follower.Events("output"); code != 0 || len(lines) != 2 {
		t.Errorf("exit status %d, with %v", code, lines)
	}
}

func TestWhy(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.blocked = { every = "100ms", command = "echo working; sleep 300", stop_timeout = "1s" }
job.broken  = { after = "0s", command = "echo no such table >&2; exit 3" }
job.paused  = { cron = "@yearly", command = "true" }
job.starved = { after = "0s", task = "mute" }
process.db   = { command = "echo cannot bind >&2; exit 1", backoff_min = "1h" }
process.app  = { command = "sleep 300", needs = "db" }
process.mute = { command = "sleep 300", worker = true, start_timeout = "1h" }`)
	d.Env = []string{"SUDO_USER=ops"}
	d.Run("pause", "paused", "--reason", "moving servers")
	blocker := d.Await("output", "job=blocked").Text("run")
	d.Await("job.skipped", "job=blocked")
	d.Await("job.finished", "job=broken")
	d.Await("process.exited", "process=db", "failures=2")
	for name, wants := range map[string][]string{
		"blocked": {"Run " + blocker + " has been going for ", `It blocks new runs, as overlap is "skip"`, "| working", "It skipped "},
		"broken":  {"ended as failed: exit code 3.", "| no such table", "It has no slot left"},
		"paused":  {"paused was paused by ops on ", ": moving servers.", "has not run yet", "Its next slot is in "},
		"starved": {"No worker of mute is ready, and 1 task waits"},
		"db":      {"db/0 has failed 2 times in a row, and starts again in ", "exit code 1 after ", "| cannot bind"},
		"app/0":   {"for db, which it needs"},
		"mute":    {`is ready once it sends {"op":"ready"}`},
	} {
		got := d.Run("why", name)
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("why %s lacks %q:\n%s", name, want, got)
			}
		}
	}
	for _, command := range []string{"why", "status"} {
		d.Run(command, "app/0")
		d.ExpectError(2, "there is no instance app/7", command, "app/7")
		d.ExpectError(2, "there is no instance broken/0", command, "broken/0")
	}
}
