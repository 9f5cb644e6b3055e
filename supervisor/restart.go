package supervisor

import (
	"fmt"
	"slices"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

// Restart says which exits lead to a new start.
type Restart string

// The values of [Restart].
const (
	RestartAlways    Restart = "always"
	RestartOnFailure Restart = "on-failure"
	RestartNever     Restart = "never"
)

const (
	// StableAfter is how long a process must live for its past failures to be forgotten.
	StableAfter = time.Minute
	// MinUptime is how long it must live for a clean exit not to count as a crash loop.
	MinUptime = time.Second
)

// A RestartPolicy decides what follows the end of a process.
type RestartPolicy struct {
	When        Restart
	OKExitCodes []int
	// The first restart is immediate. Later ones wait BackoffMin, doubled each time up to BackoffMax.
	BackoffMin, BackoffMax time.Duration
	// MaxRestarts limits restarts after failures in a row. Negative means no limit.
	MaxRestarts int
}

// DefaultRestartPolicy restarts after every exit, and never gives up.
func DefaultRestartPolicy() RestartPolicy {
	return RestartPolicy{
		When: RestartAlways, OKExitCodes: []int{0},
		BackoffMin: 100 * time.Millisecond, BackoffMax: 30 * time.Second,
		MaxRestarts: -1,
	}
}

// An Ending is the end of a process that nobody asked to stop.
type Ending struct {
	Exit   Exit
	Uptime time.Duration
	// Fault says what was wrong if the exit does not: it could not be started,
	// or was stopped for ill health.
	Fault string
}

// Next is what a [Verdict] calls for.
type Next int

// The values of [Next].
const (
	StartAgain Next = iota
	Finished        // it did its work
	GiveUp
)

// A Verdict is a decision, with its reason in words.
type Verdict struct {
	Next  Next
	Delay time.Duration
	// Failures is the count to pass to the next decision.
	Failures int
	// Failed reports whether this ending was counted as one.
	Failed bool
	Reason string
}

// Decide judges an ending that follows that many failures. It reads no clock and does no I/O.
func (p RestartPolicy) Decide(failures int, end Ending) Verdict {
	if end.Uptime >= StableAfter {
		failures = 0
	}
	clean := end.Fault == "" && end.Exit.Signal == 0 && slices.Contains(p.OKExitCodes, end.Exit.Code)
	reason := end.Fault
	switch {
	case clean && p.When != RestartAlways:
		return Verdict{Next: Finished, Reason: "finished"}
	case clean && end.Uptime >= MinUptime:
		return Verdict{Next: StartAgain, Failures: failures, Reason: "exited cleanly"}
	case clean:
		reason = fmt.Sprintf("exited within %v of its start", MinUptime)
	case reason == "":
		reason = "failed"
	}

	verdict := Verdict{Next: StartAgain, Failures: failures + 1, Failed: true, Reason: reason}
	switch {
	case p.When == RestartNever:
		verdict.Next, verdict.Reason = GiveUp, reason+`; restart is "never"`
	case p.MaxRestarts >= 0 && failures >= p.MaxRestarts:
		verdict.Next, verdict.Reason = GiveUp, fmt.Sprintf("%s; giving up at max_restarts = %d", reason, p.MaxRestarts)
	case failures > 0:
		verdict.Delay = backoff.Doubling{First: p.BackoffMin, Max: p.BackoffMax}.Delay(failures - 1)
		verdict.Reason = fmt.Sprintf("%s; crash loop, %d failures in a row", reason, verdict.Failures)
	}
	return verdict
}
