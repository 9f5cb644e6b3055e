package supervisor_test

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Only one spawner at a time may adopt orphans, so these tests do not run in parallel.
func newSpawner(t *testing.T, opts supervisor.Options) *supervisor.Spawner {
	t.Helper()
	opts.AdoptOrphans = true
	opts.Warn = func(err error) { t.Error(err) }
	s := testkit.Must(supervisor.NewSpawner(opts))
	t.Cleanup(func() { s.Close(supervisor.StopOptions{}) })
	return s
}

func withEachTracking(t *testing.T, test func(*testing.T, *supervisor.Spawner)) {
	t.Run("process groups", func(t *testing.T) { test(t, newSpawner(t, supervisor.Options{NoCgroups: true})) })
	t.Run("cgroups", func(t *testing.T) { test(t, cgroupSpawner(t)) })
}

func cgroupSpawner(t *testing.T) *supervisor.Spawner {
	t.Helper()
	s := newSpawner(t, supervisor.Options{})
	if !s.UsesCgroups() {
		t.Skip("this user may not create cgroups")
	}
	return s
}

type transcript struct {
	mu    sync.Mutex
	lines []string
}

func (o *transcript) add(_ supervisor.Stream, lines []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines = append(o.lines, strings.Split(string(lines[:len(lines)-1]), "\n")...)
}

func (o *transcript) all() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.lines)
}

func (o *transcript) firstLine(t *testing.T) string {
	t.Helper()
	testkit.Eventually(t, "a line of output", func() bool { return len(o.all()) > 0 })
	return o.all()[0]
}

func (o *transcript) pid(t *testing.T) int {
	t.Helper()
	return testkit.Must(strconv.Atoi(o.firstLine(t)))
}

func script(text string) supervisor.Command {
	return supervisor.Command{Args: supervisor.ShellArgs(text, "")}
}

func start(t *testing.T, s *supervisor.Spawner, cmd supervisor.Command) (*supervisor.Child, *transcript) {
	t.Helper()
	out := &transcript{}
	child, err := s.Start(cmd, out.add)
	if err != nil {
		t.Fatal(err)
	}
	return child, out
}

func run(t *testing.T, s *supervisor.Spawner, cmd supervisor.Command) (supervisor.Exit, []string) {
	t.Helper()
	child, out := start(t, s, cmd)
	testkit.Receive(t, child.Exited())
	child.Flush()
	return child.Wait(), out.all()
}

var patiently = supervisor.StopOptions{Timeout: testkit.Patience}

func TestExitStatus(t *testing.T) {
	s := newSpawner(t, supervisor.Options{})
	for text, want := range map[string]string{"true": "exit code 0", "exit 7": "exit code 7", "kill -USR1 $$": "killed by USR1"} {
		if exit, _ := run(t, s, script(text)); exit.String() != want {
			t.Errorf("%s: %v, want %s", text, exit, want)
		}
	}
}

func TestChildGetsItsSettings(t *testing.T) {
	s := newSpawner(t, supervisor.Options{Env: []string{"PATH=/usr/bin:/bin", "KEPT=base", "BOTH=base"}})
	cmd := script(`pwd; umask; echo $KEPT $BOTH; cat`)
	cmd.Dir, cmd.Umask, cmd.Stdin = t.TempDir(), new(0o027), []byte("no newline")
	_, lines := run(t, s, cmd.WithEnv("BOTH=first", "BOTH=last"))
	if want := []string{cmd.Dir, "0027", "base last", "no newline"}; !slices.Equal(lines, want) {
		t.Errorf("got %q, want %q", lines, want)
	}
}

func TestNoChildGetsAnothersUmask(t *testing.T) {
	s := newSpawner(t, supervisor.Options{ThreadsLast: true})
	_, ours := run(t, s, script("umask"))
	var starts sync.WaitGroup
	for i := range 100 {
		starts.Go(func() {
			cmd, want := script("umask"), ours
			if i%2 == 0 {
				cmd.Umask, want = new(0o123), []string{"0123"}
			}
			if _, got := run(t, s, cmd); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
	starts.Wait()
}

func TestChildRunsAsAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	nobody := testkit.Must(user.Lookup("nobody"))
	s := newSpawner(t, supervisor.Options{})
	for name, want := range map[string]string{
		"nobody":      nobody.Uid + " " + nobody.Gid + " " + nobody.HomeDir,
		"54321:54322": "54321 54322 /",
	} {
		cmd := script(`echo $(id -u) $(id -G) $HOME >/dev/stdout`)
		cmd.User, cmd.Dir = name, "/"
		if _, lines := run(t, s, cmd); !slices.Equal(lines, []string{want}) {
			t.Errorf("%s: got %q, want %q", name, lines, want)
		}
	}
}

func TestStartErrorsNameTheCauseAndLeakNothing(t *testing.T) {
	s, dir := newSpawner(t, supervisor.Options{NoCgroups: true}), t.TempDir()
	write(t, dir+"/plain", "echo", 0o644)
	write(t, dir+"/windows", "#!/bin/sh\r\necho", 0o755)
	before := len(testkit.Must(os.ReadDir("/proc/self/fd")))
	for want, cmd := range map[string]supervisor.Command{
		`"no-such-program" is not in PATH`:   {Args: []string{"no-such-program"}},
		"write ./windows":                    {Args: []string{"windows"}, Dir: dir},
		dir + "/absent does not exist":       {Args: []string{"./absent"}, Dir: dir},
		"chmod +x":                           {Args: []string{dir + "/plain"}},
		"Windows line ending":                {Args: []string{dir + "/windows"}},
		"folder " + dir + "/gone does not":   {Args: []string{"true"}, Dir: dir + "/gone"},
		`user "no-such-user" does not exist`: {Args: []string{"true"}, User: "no-such-user"},
		"empty":                              {},
	} {
		if _, err := s.Start(cmd, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if after := len(testkit.Must(os.ReadDir("/proc/self/fd"))); after != before {
		t.Errorf("open descriptors went from %d to %d", before, after)
	}
}

func write(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
}

func TestLinksAreFollowedAtEachStart(t *testing.T) {
	s, dir := newSpawner(t, supervisor.Options{}), t.TempDir()
	cmd := supervisor.Command{Args: []string{"./version"}, Dir: dir + "/current"}
	for _, release := range []string{"one", "two"} {
		write(t, dir+"/"+release+"/version", "echo "+release, 0o755) // and with no #! line
		if err := errors.Join(os.Symlink(release, dir+"/next"), os.Rename(dir+"/next", cmd.Dir)); err != nil {
			t.Fatal(err)
		}
		if _, lines := run(t, s, cmd); !slices.Equal(lines, []string{release}) {
			t.Errorf("got %q, want %s", lines, release)
		}
	}
}

func TestExitComesFromTheProcessNotFromItsPipes(t *testing.T) {
	withEachTracking(t, func(t *testing.T, s *supervisor.Spawner) {
		exit, lines := run(t, s, script("sleep 300 & printf $!"))
		if !exit.Success() || !testkit.Alive(testkit.Must(strconv.Atoi(lines[0]))) {
			t.Errorf("%v, and the process in the background is gone", exit)
		}

		child, out := start(t, s, script("printf closing; exec >&- 2>&-; sleep 300"))
		out.firstLine(t) // an unfinished line is delivered when the pipe ends
		if err := child.Signal(0); err != nil {
			t.Errorf("closed pipes were taken for an exit: %v", err)
		}
	})
}

func TestLongLinesAreSplitBetweenCharacters(t *testing.T) {
	s, long := newSpawner(t, supervisor.Options{}), strings.Repeat("€", 1<<20/3)
	_, lines := run(t, s, supervisor.Command{Args: []string{"cat"}, Stdin: []byte(long + "\ndone")})
	for _, line := range lines {
		if len(line) > supervisor.MaxLine || !utf8.ValidString(line) {
			t.Errorf("a line of %d bytes; valid: %v", len(line), utf8.ValidString(line))
		}
	}
	if last := len(lines) - 1; lines[last] != "done" || strings.Join(lines[:last], "") != long {
		t.Error("the text changed")
	}
}

func TestStopGivesTheWholeTreeItsTime(t *testing.T) {
	withEachTracking(t, func(t *testing.T, s *supervisor.Spawner) {
		child, out := start(t, s, script(`(trap 'sleep 0.1; echo tidied; exit' TERM; echo up; while :; do sleep 0.01; done) 2>/dev/null & wait`))
		out.firstLine(t)
		err := child.Stop(patiently)
		child.Flush()
		if err != nil || !slices.Contains(out.all(), "tidied") {
			t.Errorf("stop: %v; output: %q", err, out.all())
		}
	})
}

func TestStopKillsWhatIgnoresTheSignal(t *testing.T) {
	withEachTracking(t, func(t *testing.T, s *supervisor.Spawner) {
		child, out := start(t, s, script(`trap '' TERM; sleep 300 & echo $!; wait`))
		grandchild := out.pid(t)
		if err := child.Stop(supervisor.StopOptions{Timeout: 20 * time.Millisecond}); !errors.Is(err, supervisor.ErrKilled) {
			t.Errorf("stop: %v", err)
		}
		testkit.Eventually(t, "the grandchild to be reaped", func() bool { return syscall.Kill(grandchild, 0) != nil })
		if exit, _ := run(t, s, script("true")); !exit.Success() {
			t.Errorf("the next child: %v", exit)
		}
	})
}

func TestStopWakesAStoppedProcess(t *testing.T) {
	child, out := start(t, newSpawner(t, supervisor.Options{}), script(`trap 'exit 3' TERM; echo up; while :; do sleep 0.01; done`))
	out.firstLine(t)
	if err := errors.Join(child.Signal(syscall.SIGSTOP), child.Stop(patiently)); err != nil || child.Wait().Code != 3 {
		t.Errorf("%v, %v", err, child.Wait())
	}
}

func TestMainOnlySparesTheOthersTheSignal(t *testing.T) {
	withEachTracking(t, func(t *testing.T, s *supervisor.Spawner) {
		child, out := start(t, s, script(`trap 'kill -USR2 $!; wait $!; echo $?; exit' TERM; sleep 300 & echo up; wait`))
		out.firstLine(t)
		if err := child.Stop(supervisor.StopOptions{MainOnly: true, Timeout: testkit.Patience}); err != nil {
			t.Error(err)
		}
		child.Flush()
		if killedByUSR2 := strconv.Itoa(128 + int(syscall.SIGUSR2)); !slices.Contains(out.all(), killedByUSR2) {
			t.Errorf("output: %q", out.all())
		}
	})
}

func TestACgroupCatchesWhatLeavesTheGroup(t *testing.T) {
	child, out := start(t, cgroupSpawner(t), script(`setsid sh -c 'echo $$; exec sleep 300' & exit`))
	escaped := out.pid(t)
	if err := child.Stop(patiently); err != nil {
		t.Error(err)
	}
	testkit.Eventually(t, "its end", func() bool { return !testkit.Alive(escaped) })
}

func TestCloseStopsLeftoversAndRefusesStarts(t *testing.T) {
	s := testkit.Must(supervisor.NewSpawner(supervisor.Options{AdoptOrphans: true}))
	_, out := start(t, s, script("sleep 300 & echo $!"))
	leftover := out.pid(t)
	s.Close(patiently)
	testkit.Eventually(t, "its end", func() bool { return !testkit.Alive(leftover) })
	if _, err := s.Start(script("true"), nil); !errors.Is(err, supervisor.ErrClosed) {
		t.Errorf("start after close: %v", err)
	}
}

func TestManyChildrenTakeNoThreadsAndKeepTheirStatus(t *testing.T) {
	s := newSpawner(t, supervisor.Options{})
	threads := pprof.Lookup("threadcreate").Count()
	for range 100 {
		start(t, s, script("sleep 300"))
	}
	if added := pprof.Lookup("threadcreate").Count() - threads; added > 30 {
		t.Errorf("100 children took %d threads", added)
	}
	var quick []*supervisor.Child
	for code := range 100 {
		child, _ := start(t, s, script("true & exit "+strconv.Itoa(code)))
		quick = append(quick, child)
	}
	for code, child := range quick {
		if exit := child.Wait(); exit.Code != code {
			t.Errorf("child %d: %v", code, exit)
		}
	}
}

func TestMemoryCountsTheWholeTree(t *testing.T) {
	withEachTracking(t, func(t *testing.T, s *supervisor.Spawner) {
		child, out := start(t, s, script(`(x=$(head -c 20000000 /dev/zero | tr '\0' x); echo up; sleep 300; :) & wait`))
		out.firstLine(t)
		if used, over := child.MemoryOver(15 << 20); !over {
			t.Errorf("counted %d bytes", used)
		}
		if used, over := child.MemoryOver(1 << 30); over {
			t.Errorf("counted %d bytes", used)
		}
	})
}
