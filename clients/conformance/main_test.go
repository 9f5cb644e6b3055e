package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "worker" {
		daemontest.Main(m)
	} else if err := runGoWorker(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A client is one language's worker, in one test.
type client struct {
	*testing.T
	language string
	command  []string
}

// forEachClient runs test for those languages, or for all.
func forEachClient(t *testing.T, test func(client), languages ...string) {
	t.Parallel()
	if languages == nil {
		languages = []string{"go", "node", "php", "python"}
	}
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			test(client{t, language, commandOf(t, language)})
		})
	}
}

func commandOf(t *testing.T, language string) []string {
	path := func(name string) string { return testkit.Must(filepath.Abs(name)) }
	switch language {
	case "node":
		return []string{testkit.Program(t, "node", "nodejs"), path("testdata/worker.mjs")}
	case "php":
		return []string{testkit.Program(t, "php", "php-cli"), "-n", "-d", "display_errors=stderr", "-d", "memory_limit=-1", path("testdata/worker.php")}
	case "python":
		return []string{"env", "PYTHONPATH=" + path("../python"), testkit.Program(t, "python3", "python3"), "-B", path("testdata/worker.py")}
	}
	return []string{testkit.Must(os.Executable()), "worker"}
}

// config declares the process w. More of its keys may follow.
func (c client) config(count int, modes ...string) string {
	return fmt.Sprintf("[process.w]\nworker = true\nstop_timeout = \"2m\"\ncount = %d\ncommand = %s\n", count, toJSON(append(c.command, modes...)))
}

// A site is a daemon whose workers are ready.
type site struct{ *daemontest.Daemon }

func (c client) serve(count int, modes ...string) site {
	return c.serveConfig(count, c.config(count, modes...))
}

func (c client) serveConfig(count int, config string) site {
	c.Helper()
	s := site{daemontest.Serve(c.T, config)}
	s.AwaitN(count, "process.ready")
	return s
}

// A step is something for a worker to do.
type step struct {
	Do      string          `json:"do"`
	To      string          `json:"to,omitempty"`
	Value   json.RawMessage `json:"value"`
	Count   int             `json:"count"`
	Seconds float64         `json:"seconds,omitempty"`
	SQL     string          `json:"sql,omitempty"`
	Args    []any           `json:"args,omitempty"`
	Steps   []step          `json:"steps,omitempty"`
}

// A firing is what a worker notes of a tick.
type firing struct {
	Slot   time.Time `json:"slot"`
	Missed int       `json:"missed"`
}

func do(what string, value any) step       { return step{Do: what, Value: toJSON(value)} }
func doTo(what, to string, value any) step { return step{Do: what, To: to, Value: toJSON(value)} }
func inTurn(steps ...step) step            { return step{Do: "steps", Steps: steps} }
func atOnce(steps ...step) step            { return step{Do: "parallel", Steps: steps} }

func toJSON(value any) json.RawMessage { return testkit.Must(json.Marshal(value)) }

// start runs scheduld with a step on its stdin, and returns a function that waits for it.
func (s site) start(work step, args ...string) (wait func() daemontest.Result) {
	s.T.Helper()
	var stdout, stderr strings.Builder
	cmd := s.Command(append(args, "-")...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(toJSON(work)), &stdout, &stderr
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	return func() daemontest.Result {
		_ = cmd.Wait() // the code tells
		return daemontest.Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
	}
}

func (s site) succeeded(r daemontest.Result) string {
	s.T.Helper()
	if r.Code != 0 {
		s.T.Fatalf("scheduld exited %d: %s", r.Code, r.Stderr)
	}
	return r.Stdout
}

// tellFirst sends a message to w/0.
func (s site) tellFirst(work step) {
	s.T.Helper()
	s.succeeded(s.start(work, "send", "w/0")())
}

// ask returns a task's answer.
func (s site) ask(to string, work step) string {
	s.T.Helper()
	return s.succeeded(s.start(work, "task", to)())
}

func (s site) expect(to string, work step, want string) {
	s.T.Helper()
	s.expectJSON(s.ask(to, work), want)
}

// expectJSON compares numbers by their digits.
func (s site) expectJSON(got, want string) {
	s.T.Helper()
	if !reflect.DeepEqual(decode[any](got), decode[any](want)) {
		s.T.Errorf("got %.1000s, want %.1000s", got, want)
	}
}

func decode[T any](text string) (value T) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		panic(fmt.Sprintf("%v in %.1000q", err, text))
	}
	return value
}

func (s site) expectFailure(to string, work step, text string) {
	s.T.Helper()
	if r := s.start(work, "task", to)(); r.Code != 1 || !strings.Contains(r.Stderr, text) {
		s.T.Errorf("%s exited %d with %.1000q, want an error with %q", work.Do, r.Code, r.Stderr, text)
	}
}

func (s site) awaitLine(line string) {
	s.T.Helper()
	s.Await("output", "line="+line)
}

// stopWithoutTrouble checks that no worker was replaced, and that nothing was dropped.
func (s site) stopWithoutTrouble() {
	s.T.Helper()
	for _, p := range s.Status().Processes {
		if p.Restarts > 0 {
			s.T.Errorf("a worker was restarted: %+v", p)
		}
	}
	s.Stop()
	if trouble := append(s.Events("", "level=warn"), s.Events("", "level=error")...); len(trouble) > 0 {
		s.T.Errorf("the log has trouble: %v", trouble)
	}
}
