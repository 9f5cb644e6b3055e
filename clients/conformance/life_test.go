package conformance

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestOutsideScheduldAClientSaysSo(t *testing.T) {
	forEachClient(t, func(c client) {
		file, err := os.Open(os.DevNull)
		if err != nil {
			c.Fatal(err)
		}
		defer file.Close()
		for _, start := range []struct {
			env   []string
			files []*os.File
			want  string
		}{
			{nil, nil, "not started by scheduld"},
			{[]string{"SCHEDULD_INSTANCE=0"}, nil, "descriptor 3 is not scheduld's channel"},
			{[]string{"SCHEDULD_INSTANCE=0"}, []*os.File{file}, "descriptor 3 is not scheduld's channel"},
		} {
			cmd := exec.Command(c.command[0], c.command[1:]...)
			cmd.Env, cmd.ExtraFiles = append(os.Environ(), start.env...), start.files
			if said, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(said), start.want) {
				c.Errorf("got %v and %q, want a failure with %q", err, said, start.want)
			}
		}
	})
}

func TestChildrenDoNotInheritTheChannel(t *testing.T) {
	forEachClient(t, func(c client) {
		c.serve(1).expect("w", do("shell", "! ls -l /proc/$$/fd | grep -v ' [012] -> ' | grep socket:"), `true`)
	}, "go", "node", "python") // PHP cannot close a descriptor that it inherits
}

func (s site) terminate() {
	s.T.Helper()
	if err := syscall.Kill(s.Await("process.ready").Int("pid"), syscall.SIGTERM); err != nil {
		s.T.Fatal(err)
	}
}

func TestAStopLetsATaskAndTheCleanUpFinish(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1, "lingering")
		wait := s.start(inTurn(do("await", "gate"), do("echo", "done")), "task", "w")
		s.awaitLine("awaiting gate")
		s.Signal(syscall.SIGTERM)
		s.Await("process.stopping")
		s.Write("gate", "")
		s.expectJSON(s.succeeded(wait()), `[null, "done"]`)

		s.awaitLine("awaiting exit")
		s.terminate() // in case the daemon's own is late
		s.Write("exit", "")
		s.awaitLine("cleaned up")
	})
}

func TestAStopLetsMessagesFinishAndFailsTheirCalls(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1)
		s.tellFirst(inTurn(do("await", "gate"), do("print", "first"), doTo("task", "w", nil)))
		s.tellFirst(do("print", "second"))
		s.awaitLine("awaiting gate")
		s.Signal(syscall.SIGTERM)
		s.Await("process.stopping")
		s.terminate()
		s.Write("gate", "")
		s.Wait()
		var lines []string
		for _, e := range s.Events("output", "stream=stdout") {
			lines = append(lines, e.Text("line"))
		}
		s.expectJSON(string(toJSON(lines)), `["awaiting gate", "first", "second", "cleaned up"]`)
		s.Await("output", "line~the message handler failed")
	})
}

func TestTermFromOutsideEndsTheRunLoop(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1)
		s.expect("w", do("echo", 1), `1`)
		s.terminate()
		s.awaitLine("cleaned up")
		s.Await("process.exited", "exit_code=0")
	})
}

func TestAWorkerStuckInATaskDiesOnTerm(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1)
		// Its stop_timeout is longer than the test's patience, so KILL cannot be what ends it.
		if r := s.start(do("spin", nil), "task", "--timeout", "1s", "w")(); r.Code != 1 {
			c.Fatalf("got %+v, want a timeout", r)
		}
		s.Await("process.exited", "signal~TERM")
		s.expect("w", do("echo", 1), `1`)
	})
}
