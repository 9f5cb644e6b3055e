package daemontest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
)

// A Daemon is a running "scheduld serve". It is stopped with its test.
type Daemon struct {
	*Site
	PID int

	cmd    *exec.Cmd
	stderr bytes.Buffer
	exited chan struct{}

	mu     sync.Mutex
	lines  []string
	events []Event
}

// Serve starts a daemon in a new site, and waits until it is ready.
func Serve(t testing.TB, config string) *Daemon {
	t.Helper()
	return NewSite(t, config).Serve()
}

// Serve starts a daemon, and waits until it is ready.
func (s *Site) Serve() *Daemon {
	s.T.Helper()
	d := s.Launch(s.Command("serve"))
	d.Await("daemon.ready")
	return d
}

// Launch starts a command whose stdout is a daemon's JSON log.
func (s *Site) Launch(cmd *exec.Cmd) *Daemon {
	s.T.Helper()
	d := &Daemon{Site: s, cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = &d.stderr
	lines := bufio.NewScanner(testkit.Must(cmd.StdoutPipe()))
	lines.Buffer(nil, ipc.MaxLine)
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	d.PID = cmd.Process.Pid
	go func() {
		defer close(d.exited)
		for lines.Scan() {
			e := Event{"event": "not JSON"}
			_ = json.Unmarshal(lines.Bytes(), &e)
			d.mu.Lock()
			d.lines, d.events = append(d.lines, lines.Text()), append(d.events, e)
			d.mu.Unlock()
		}
		_ = cmd.Wait() // Wait has the code
	}()
	s.T.Cleanup(d.cleanUp)
	return d
}

func (d *Daemon) cleanUp() {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		d.Signal(sig)
	}
	select {
	case <-d.exited:
	case <-time.After(testkit.Patience):
		d.Signal(syscall.SIGQUIT)
		<-d.exited
	}
	if said := d.stderr.String(); strings.Contains(said, "goroutine ") || strings.Contains(said, "DATA RACE") || len(d.Events("not JSON")) > 0 {
		d.T.Error("the daemon crashed, hung, raced or wrote a line that is not JSON")
	}
	if d.T.Failed() {
		d.T.Logf("the end of the daemon's log:\n%s\n%s", strings.Join(d.lines[max(0, len(d.lines)-60):], "\n"), &d.stderr)
	}
}

// Signal does nothing once the daemon has ended.
func (d *Daemon) Signal(sig syscall.Signal) { _ = d.cmd.Process.Signal(sig) }

// Wait returns the exit code, or -1 after a signal. The whole log has then been read.
func (d *Daemon) Wait() int {
	d.T.Helper()
	testkit.Receive(d.T, d.exited)
	return d.cmd.ProcessState.ExitCode()
}

// Stop sends TERM, and expects a clean exit.
func (d *Daemon) Stop() {
	d.T.Helper()
	if d.Signal(syscall.SIGTERM); d.Wait() != 0 {
		d.T.Fatalf("the daemon exited %d", d.Wait())
	}
}

// Kill sends KILL, and waits.
func (d *Daemon) Kill() {
	d.T.Helper()
	d.Signal(syscall.SIGKILL)
	d.Wait()
}

// Reload replaces the configuration, and expects the reload to succeed.
func (d *Daemon) Reload(config string) {
	d.T.Helper()
	d.Write(ConfigName, config)
	d.Run("reload")
}

// Log returns the log so far.
func (d *Daemon) Log() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.lines, "\n")
}

// An Event is a line of the log.
type Event map[string]any

// Text returns a field as it would be printed, or nothing if it is absent.
func (e Event) Text(field string) string {
	switch value := e[field].(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

// Int returns a number, or 0 if it is absent.
func (e Event) Int(field string) int {
	number, _ := e[field].(float64)
	return int(number)
}

// Time returns a time, or the zero one if it is absent.
func (e Event) Time(field string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, e.Text(field))
	return t
}

func (e Event) matches(kind string, conditions []string) bool {
	for _, condition := range conditions {
		i := strings.IndexAny(condition, "=~")
		if got, want := e.Text(condition[:i]), condition[i+1:]; got != want && (condition[i] == '=' || !strings.Contains(got, want)) {
			return false
		}
	}
	return kind == "" || e["event"] == kind
}

// Events returns those so far of a kind, or of any for "", that meet every
// condition: "field=value", or "field~part".
func (d *Daemon) Events(kind string, conditions ...string) (found []Event) {
	d.mu.Lock()
	events := d.events
	d.mu.Unlock()
	for _, e := range events {
		if e.matches(kind, conditions) {
			found = append(found, e)
		}
	}
	return found
}

// AwaitN waits for the first n of [Daemon.Events].
func (d *Daemon) AwaitN(n int, kind string, conditions ...string) (found []Event) {
	d.T.Helper()
	testkit.Eventually(d.T, fmt.Sprintf("%d of %s %q", n, kind, conditions), func() bool {
		found = d.Events(kind, conditions...)
		return len(found) >= n
	})
	return found[:n]
}

// Await waits for the first of [Daemon.Events].
func (d *Daemon) Await(kind string, conditions ...string) Event {
	d.T.Helper()
	return d.AwaitN(1, kind, conditions...)[0]
}

// AwaitOrder waits for the first event of each step, and expects them in that
// order. A step is a kind and its conditions, joined by ", ".
func (d *Daemon) AwaitOrder(steps ...string) {
	d.T.Helper()
	previous := -1
	for i, step := range steps {
		parts := strings.Split(step, ", ")
		d.Await(parts[0], parts[1:]...)
		position := slices.IndexFunc(d.Events(""), func(e Event) bool { return e.matches(parts[0], parts[1:]) })
		if position <= previous {
			d.T.Fatalf("%q came before %q", step, steps[i-1])
		}
		previous = position
	}
}

// ExpectNone fails the test if there are any of [Daemon.Events].
func (d *Daemon) ExpectNone(kind string, conditions ...string) {
	d.T.Helper()
	if found := d.Events(kind, conditions...); len(found) > 0 {
		d.T.Errorf("the log has %d of %s %q, such as %v", len(found), kind, conditions, found[0])
	}
}
