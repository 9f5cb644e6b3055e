package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/supervisor"
)

func TestLongLineIsSplitAndTheLastIsKept(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "[job.j]\nafter = '1ms'\ncommand = '''head -c 1048576 /dev/zero | tr '\\0' x; printf '\\ndone' '''")
	d.AwaitOrder("output, line=done", "job.finished, status=ok")
	total := 0
	for _, e := range d.Events("output", "line~x") {
		if total += len(e.Text("line")); len(e.Text("line")) > supervisor.MaxLine {
			t.Errorf("a line has %d bytes", len(e.Text("line")))
		}
	}
	if total != 1<<20 {
		t.Errorf("%d bytes were logged, want 1 MiB", total)
	}
}

func TestOutputCannotForgeALogLine(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `[process.p]
restart = "never"
command = '''printf '\377\033[2J\r"}\n{"event":"forged"}\nlast words' >&2; kill -KILL $$'''`)
	d.Await("output", "stream=stderr", "line=\ufffd\x1b[2J\r\"}")
	d.Await("output", "line=last words")
	d.ExpectNone("forged")
}

// outputToPipe starts a daemon whose log goes to a pipe, and returns the reading end.
func outputToPipe(t *testing.T, config string) (*daemontest.Daemon, *os.File) {
	site := daemontest.NewSite(t, config)
	if err := syscall.Mkfifo(site.Path("log"), 0o600); err != nil {
		t.Fatal(err)
	}
	d := site.Launch(procWrapped(site, "sh", "-c", `exec "$@" >log`, "sh"))
	reader := testkit.Must(os.Open(site.Path("log")))
	t.Cleanup(func() { reader.Close() })
	return d, reader
}

// outputLines make 10 MiB.
const outputLines = 10_240

// outputFlood is shell that prints that many numbered lines of 1 KiB.
func outputFlood(lines int) string { return fmt.Sprintf("seq -f %%01023.0f %d", lines) }

var outputChatty = "[process.chatty]\nrestart = 'never'\ncommand = '" + procUntil("go") + "; " + outputFlood(outputLines) + "'\n"

// outputTally reads a log to its end.
func outputTally(t *testing.T, log io.Reader) (arrived, dropped int) {
	last := 0
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var e daemontest.Event
		if err := json.Unmarshal(lines.Bytes(), &e); err != nil {
			t.Errorf("%v in %.100q", err, lines.Text())
		}
		if dropped += e.Int("count"); e["event"] == "output" {
			number, _ := strconv.Atoi(e.Text("line"))
			if number <= last {
				t.Errorf("line %d came after line %d", number, last)
			}
			arrived, last = arrived+1, number
		}
	}
	return arrived, dropped
}

// outputAwaitLife shows, without the log, that timers, restarts and commands work.
func outputAwaitLife(d *daemontest.Daemon) {
	d.T.Helper()
	pid := d.AwaitRunning("p", 1)[0]
	procKill(d.T, pid)
	runs := d.Status("clock").Jobs[0].Runs
	testkit.Eventually(d.T, "a restart and a run", func() bool {
		return d.AwaitRunning("p", 1)[0] != pid && d.Status("clock").Jobs[0].Runs > runs
	})
	d.Run("reload")
}

func TestSlowLogReaderSlowsTheChildAndLosesNothing(t *testing.T) {
	t.Parallel()
	const lines = 1024
	d, reader := outputToPipe(t, "[process.chatty]\nrestart = 'never'\ncritical = true\ncommand = '"+outputFlood(lines)+"; : >printed; exit 1'")
	start := testkit.Must(io.ReadAll(io.LimitReader(iotest.OneByteReader(reader), lines*1024/4)))
	if _, err := os.Stat(d.Path("printed")); err == nil {
		t.Error("the child has finished, though only a quarter of its output was read")
	}
	if arrived, dropped := outputTally(t, io.MultiReader(strings.NewReader(string(start)), reader)); arrived != lines || dropped != 0 {
		t.Errorf("%d lines arrived and %d were dropped, of %d", arrived, dropped, lines)
	}
}

func TestStalledLogReaderLosesCountedLinesAndStopsNothing(t *testing.T) {
	t.Parallel()
	d, reader := outputToPipe(t, outputChatty+procClock+procService("p", ""))
	d.Write("go", "")
	d.AwaitStates("chatty", "finished")
	outputAwaitLife(d)
	first := testkit.Must(io.ReadAll(io.LimitReader(reader, 128<<10))) // the reader is back
	d.Signal(syscall.SIGTERM)
	if arrived, dropped := outputTally(t, io.MultiReader(strings.NewReader(string(first)), reader)); dropped == 0 || arrived+dropped != outputLines {
		t.Errorf("%d lines arrived and %d were dropped, of %d", arrived, dropped, outputLines)
	}
}

func TestStalledLogReaderDoesNotHoldUpShutdown(t *testing.T) {
	t.Parallel()
	d, reader := outputToPipe(t, "[process.chatty]\ncommand = 'yes'")
	testkit.Must(io.CopyN(io.Discard, reader, 1<<20))
	d.Stop()
}

func TestClosedStdoutStopsNothing(t *testing.T) {
	t.Parallel()
	d, reader := outputToPipe(t, outputChatty+procClock+procService("p", ""))
	reader.Close()
	d.Write("go", "")
	d.AwaitStates("chatty", "finished")
	outputAwaitLife(d)
	d.Stop()
}

func TestLogFilesTakeTheOutputAndRotate(t *testing.T) {
	t.Parallel()
	const lines = 3500
	d := daemontest.Serve(t, `
[process.p]
command        = '`+outputFlood(lines)+`; echo "error of $SCHEDULD_INSTANCE" >&2'
count          = 2
restart        = "never"
log_file       = "logs/{instance}/out.log"
error_log_file = ""
log_max_size   = "1MB"
log_keep       = 2
`)
	d.AwaitStates("p", "finished", "finished")
	for _, instance := range []string{"0", "1"} {
		d.Await("output", "line=error of "+instance)
		testkit.Eventually(t, "the last lines, in a file and two older ones", func() bool {
			files := testkit.Must(filepath.Glob(d.Path("logs/" + instance + "/*")))
			return len(files) == 3 && strings.HasSuffix(d.Read("logs/"+instance+"/out.log"), fmt.Sprintln(lines))
		})
	}
	d.ExpectNone("output", "stream=stdout")
}

func TestReloadReopensALogFileThatWasMoved(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "[job.j]\ncommand = 'echo out; echo err >&2'\nlog_file = 'j.log'\nlog_rotate = false")
	d.Run("run", "j")
	if err := os.Rename(d.Path("j.log"), d.Path("j.log.1")); err != nil {
		t.Fatal(err)
	}
	d.Run("reload")
	d.Run("run", "j")
	for _, name := range []string{"j.log", "j.log.1"} {
		if got := slices.Sorted(strings.FieldsSeq(d.Read(name))); !slices.Equal(got, []string{"err", "out"}) {
			t.Errorf("%s holds %q", name, got)
		}
	}
}
