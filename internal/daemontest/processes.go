package daemontest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
)

// Client reaches the daemon without the cost of starting a command.
func (s *Site) Client() *control.Client { return control.NewClient(s.StateDir()) }

// Instances returns those of a process, or none if no daemon knows it.
func (s *Site) Instances(name string) []control.InstanceStatus {
	status, _ := control.Status.Call(s.T.Context(), s.Client(), control.StatusRequest{Names: []string{name}})
	return status.Processes
}

// AwaitStates waits until a process has exactly these instances, and returns their pids.
func (s *Site) AwaitStates(name string, states ...process.State) (pids []int) {
	s.T.Helper()
	testkit.Eventually(s.T, fmt.Sprintf("%s to be %v", name, states), func() bool {
		pids = nil
		return slices.EqualFunc(s.Instances(name), states, func(inst control.InstanceStatus, state process.State) bool {
			pids = append(pids, inst.PID)
			return inst.State == state && state.Alive() == (inst.PID != 0)
		})
	})
	return pids
}

// AwaitRunning waits until a process has count instances, all ready, and returns their pids.
func (s *Site) AwaitRunning(name string, count int) []int {
	s.T.Helper()
	return s.AwaitStates(name, slices.Repeat([]process.State{process.Running}, count)...)
}

// ExpectError runs scheduld, which must exit with that code and say that on stderr.
func (s *Site) ExpectError(code int, says string, args ...string) {
	s.T.Helper()
	if r := s.Expect(code, args...); !strings.Contains(r.Stderr, says) {
		s.T.Errorf("scheduld %q said %q, want %q in it", args, r.Stderr, says)
	}
}

// Begin runs scheduld in the background, and yields how it ended.
func (s *Site) Begin(args ...string) <-chan Result {
	s.T.Helper()
	var stdout, stderr strings.Builder
	cmd := s.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	result := make(chan Result, 1)
	go func() {
		_ = cmd.Wait() // the code tells
		result <- Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}()
	return result
}
