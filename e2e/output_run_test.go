package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// forEachRunMode runs test against a daemon, and with d set to nil for a foreground run.
func forEachRunMode(t *testing.T, config string, test func(t *testing.T, site *daemontest.Site, d *daemontest.Daemon)) {
	t.Run("foreground", func(t *testing.T) {
		t.Parallel()
		test(t, daemontest.NewSite(t, config), nil)
	})
	t.Run("daemon", func(t *testing.T) {
		t.Parallel()
		d := daemontest.Serve(t, config)
		test(t, d.Site, d)
	})
}

// generateBinaryData returns random bytes, CRLF, a 1 MiB line and no final newline.
func generateBinaryData() string {
	data := make([]byte, 2<<20)
	testkit.Must(rand.NewChaCha8([32]byte{}).Read(data))
	return string(data) + "\r\n\n\x1b[31m" + strings.Repeat("é", 512<<10) + "\r\nend\xe2"
}

// startWithPipe starts scheduld with a pipe as its stdout, and returns the read end.
func startWithPipe(site *daemontest.Site, args ...string) (*exec.Cmd, *os.File) {
	reader, writer, err := os.Pipe()
	if err != nil {
		site.T.Fatal(err)
	}
	defer writer.Close()
	site.T.Cleanup(func() { reader.Close() })
	cmd := site.Command(args...)
	cmd.Stdout = writer
	if err := cmd.Start(); err != nil {
		site.T.Fatal(err)
	}
	return cmd, reader
}

// startOnTerminal starts scheduld in a session with a new terminal, and returns the master side.
func startOnTerminal(site *daemontest.Site, args ...string) (*exec.Cmd, *os.File) {
	master := testkit.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	site.T.Cleanup(func() { master.Close() })
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		site.T.Fatal(err)
	}
	slavePath := fmt.Sprint("/dev/pts/", testkit.Must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)))
	slave := testkit.Must(os.OpenFile(slavePath, os.O_RDWR|unix.O_NOCTTY, 0))
	defer slave.Close()
	cmd := site.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		site.T.Fatal(err)
	}
	return cmd, master
}

func waitForExitCode(t *testing.T, cmd *exec.Cmd) int {
	t.Helper()
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	_ = testkit.Receive(t, exited) // the exit code reports a failure
	return cmd.ProcessState.ExitCode()
}

func TestRunOutputIsByteExact(t *testing.T) {
	t.Parallel()
	data := generateBinaryData()
	forEachRunMode(t, `
job.plain  = { command = "cat data; head -c 1000 data >&2" }
job.logged = { command = "cat data", log_file = "j.log" }
job.slow   = { command = "printf a; sleep 0.7; printf 'b\\r'" }`, func(t *testing.T, site *daemontest.Site, _ *daemontest.Daemon) {
		site.Write("data", data)
		if result := site.Expect(0, "run", "plain"); result.Stdout != data || !strings.Contains(result.Stderr, data[:1000]+"\nplain: ok") {
			t.Errorf("stdout has %d bytes, expected %d; stderr is %q", len(result.Stdout), len(data), result.Stderr)
		}
		requireSiteScript(site, "scheduld run logged >copy")
		if site.Read("copy") != data || site.Read("j.log") != data+"\n" {
			t.Errorf("the copy has %d bytes and log_file %d, expected %d", len(site.Read("copy")), len(site.Read("j.log")), len(data))
		}
		if stdout := site.Run("run", "slow"); stdout != "ab\r" {
			t.Errorf("stdout is %q", stdout)
		}
	})
}

func TestRunOutputSurvivesPausedReader(t *testing.T) {
	t.Parallel()
	const lineCount = 4096
	config := "job.j = { command = '" + outputFlood(lineCount) + "; : >printed', log_file = '/dev/null', overlap = 'allow' }"
	d, foreground := daemontest.Serve(t, config), daemontest.NewSite(t, config)
	expected := testkit.Must(exec.Command("sh", "-c", outputFlood(lineCount)).Output())
	daemonCmd, daemonReader := startWithPipe(d.Site, "run", "j")
	jsonCmd, jsonReader := startWithPipe(d.Site, "run", "j", "--json")
	foregroundCmd, foregroundReader := startWithPipe(foreground, "run", "j")
	d.AwaitN(2, "job.started")

	time.Sleep(7 * time.Second) // the pause under test, which exceeds the stall timeout of the log
	if _, err := os.Stat(d.Path("printed")); err == nil {
		t.Error("the job finished without backpressure from the reader")
	}
	for cmd, reader := range map[*exec.Cmd]*os.File{daemonCmd: daemonReader, foregroundCmd: foregroundReader} {
		if stdout := testkit.Must(io.ReadAll(reader)); !bytes.Equal(stdout, expected) || waitForExitCode(t, cmd) != 0 {
			t.Errorf("stdout has %d bytes, expected %d; %v", len(stdout), len(expected), cmd.ProcessState)
		}
	}
	if arrived, dropped := outputTally(t, jsonReader); arrived != lineCount || dropped != 0 || waitForExitCode(t, jsonCmd) != 0 {
		t.Errorf("with --json, %d lines arrived and %d were dropped", arrived, dropped)
	}
}

func TestRunOutputContainsOnlyTheLastAttempt(t *testing.T) {
	t.Parallel()
	data := generateBinaryData()
	forEachRunMode(t, `
[job.j]
command = "if rm fail 2>/dev/null; then printf broken; cat data; exit 1; fi; cat data"
retries = 2
retry_delay = "1ms"
log_file = "/dev/null"
[job.failing]
command = "echo >>attempts; wc -l <attempts; exit 1"
retries = 1
retry_delay = "1ms"`, func(t *testing.T, site *daemontest.Site, _ *daemontest.Daemon) {
		site.Write("data", data)
		for _, script := range []string{
			"{ echo head; TMPDIR=/absent scheduld run j; } >copy",
			"echo head >copy; scheduld run j >>copy",
			"{ echo head; scheduld run j; } | cat >copy",
		} {
			site.Write("fail", "")
			exitCode, stderr := runSiteScript(site, script)
			if content := site.Read("copy"); exitCode != 0 || content != "head\n"+data || !strings.Contains(stderr, "discarded 3.0 MiB of stdout") {
				t.Errorf("%q: exit code %d, %d bytes, stderr %q", script, exitCode, len(content), stderr)
			}
		}
		if stdout := site.Expect(1, "run", "failing").Stdout; stdout != "2\n" {
			t.Errorf("stdout of a failed run is %q", stdout)
		}
		if _, transcript := runSiteScript(site, "scheduld run failing 2>&1"); !strings.Contains(transcript, "3\nfailing: exit code 1; trying again\n4\n") {
			t.Errorf("the transcript is %q", transcript)
		}
	})
}

func TestRunOutputWriteFailureExitsNonZero(t *testing.T) {
	t.Parallel()
	forEachRunMode(t, `
pool.db.url = "sqlite:data.db"
job.short   = { command = "printf x", overlap = "allow" }
job.stderr  = { command = "echo x >&2" }
job.retried = { command = "echo x", retries = 1 }
job.query   = { pool = "db", sql = "SELECT 1" }
job.long    = { command = "seq 300000; until [ -e go ]; do sleep 0.02; done", log_file = "/dev/null" }`, func(t *testing.T, site *daemontest.Site, d *daemontest.Daemon) {
		for _, arguments := range []string{"short", "short --json", "retried", "query"} {
			if exitCode, stderr := runSiteScript(site, "scheduld run "+arguments+" >/dev/full"); exitCode != 1 || !strings.Contains(stderr, "no space left on device") {
				t.Errorf("run %s: exit code %d, stderr %q", arguments, exitCode, stderr)
			}
		}
		if exitCode, _ := runSiteScript(site, "scheduld run stderr 2>/dev/full"); exitCode != 1 {
			t.Errorf("exit code %d for a full stderr", exitCode)
		}
		cmd, reader := startWithPipe(site, "run", "long")
		testkit.Must(reader.Read(make([]byte, 1)))
		reader.Close()
		if exitCode := waitForExitCode(t, cmd); exitCode != 1 {
			t.Errorf("exit code %d for a closed pipe", exitCode)
		}
		if d != nil {
			site.Write("go", "")
			d.Await("job.finished", "job=long", "status=ok")
		} else if history := site.Run("history", "long"); !strings.Contains(history, "interrupted") {
			t.Errorf("the history is %s", history)
		}
	})
}

func TestRunOutputBlockedReaderDoesNotBlockStopping(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.limited = { command = "yes", log_file = "/dev/null", timeout = "300ms" }
job.endless = { command = "yes", log_file = "/dev/null", stop_timeout = "100ms" }`)
	cmd, reader := startWithPipe(d.Site, "run", "limited")
	d.Await("job.finished", "job=limited", "status=timeout")
	testkit.Must(io.Copy(io.Discard, reader))
	if exitCode := waitForExitCode(t, cmd); exitCode != 1 {
		t.Errorf("exit code %d after a timeout", exitCode)
	}

	cmd, reader = startWithPipe(d.Site, "run", "endless")
	testkit.Must(io.CopyN(io.Discard, reader, 1<<20))
	_ = cmd.Process.Signal(syscall.SIGINT)
	d.Await("job.finished", "job=endless", "status=interrupted")
	_ = cmd.Process.Signal(syscall.SIGINT)
	if exitCode := waitForExitCode(t, cmd); exitCode != 130 {
		t.Errorf("exit code %d after two signals", exitCode)
	}

	startWithPipe(d.Site, "run", "endless")
	d.AwaitN(2, "job.started", "job=endless")
	d.Stop()
}

func TestRunOutputLostTerminalDoesNotStopDaemonRun(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.closed = { command = "echo started; until [ -e go ]; do sleep 0.02; done; seq 300000", log_file = "/dev/null" }
job.frozen = { command = "`+outputFlood(4096)+`", log_file = "/dev/null" }`)
	frozenCmd, frozenTerminal := startOnTerminal(d.Site, "run", "frozen")
	cmd, terminal := startOnTerminal(d.Site, "run", "closed")
	testkit.Must(terminal.Read(make([]byte, 1)))
	terminal.Close()
	waitForExitCode(t, cmd)
	d.Write("go", "")
	d.Await("job.finished", "job=closed", "status=ok")

	d.Await("job.finished", "job=frozen", "status=ok")
	screen, _ := io.ReadAll(frozenTerminal) // ends with EIO
	if exitCode := waitForExitCode(t, frozenCmd); exitCode != 1 || !bytes.Contains(screen, []byte("lines were dropped")) {
		t.Errorf("exit code %d; the terminal ends with %q", exitCode, screen[max(0, len(screen)-200):])
	}
}

func TestRunOutputIsPrintableOnTerminal(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, `
pool.db.url = "sqlite:data.db"
job.command = { command = 'printf "\033[2Jtext"' }
job.query   = { pool = "db", sql = "WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s LIMIT 30000) SELECT i FROM s" }`)
	_, terminal := startOnTerminal(site, "run", "command")
	if screen, _ := io.ReadAll(terminal); !bytes.Contains(screen, []byte(`\x1b[2Jtext`+"\r\n")) {
		t.Errorf("the terminal shows %q", screen)
	}
	_, terminal = startOnTerminal(site, "run", "query")
	screen, _ := io.ReadAll(terminal) // ends with EIO
	var expected bytes.Buffer
	if err := json.Indent(&expected, []byte(site.Run("run", "query")), "", "  "); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(strings.ReplaceAll(string(screen), "\r", ""), expected.String()) {
		t.Errorf("the terminal shows %d bytes, expected %d: %.300q", len(screen), expected.Len(), screen)
	}
}

func TestCommandsExitNonZeroIfStdoutIsFull(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.j = { cron = "@yearly", command = "echo x", overlap = "allow" }`)
	d.Run("run", "j")
	for _, arguments := range []string{
		"--help", "schema", "completion bash", "status", "status --json", "next j", "history", "history --json", "logs", "run j --detach",
		"version", "why j", "check", "reload",
	} {
		if exitCode, stderr := runSiteScript(d.Site, "scheduld "+arguments+" >/dev/full"); exitCode != 1 || !strings.Contains(stderr, "no space left on device") {
			t.Errorf("%s: exit code %d, stderr %q", arguments, exitCode, stderr)
		}
	}
}
