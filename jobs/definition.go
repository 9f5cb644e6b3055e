package jobs

import (
	"time"

	"github.com/scheduld/scheduld/scheduler"
)

// A Definition describes a job. It must not change once it has been applied.
type Definition struct {
	Name string
	// A job has a Schedule, or runs once After it was added, or else only on request.
	Schedule scheduler.Schedule
	After    *time.Duration
	Action   Action
	Policy
}

// A Policy says how a job's runs begin and end. The zero value is usable.
type Policy struct {
	Overlap Overlap
	// Timeout limits each attempt. Zero means no limit.
	Timeout time.Duration
	// StopTimeout is how long a run may go on once a shutdown has begun, and how
	// long an action may take to end once it has been stopped.
	StopTimeout time.Duration
	// Retries follow a failure or a timeout, after a RetryDelay that doubles.
	Retries    int
	RetryDelay time.Duration
	// Idempotent declares the action safe to repeat, so Retries also follow a [Final] error.
	Idempotent bool
	// Jitter delays each slot by a random time up to this.
	Jitter time.Duration
	// CatchUp runs the latest slot that has passed since [Past.LastSlot].
	CatchUp bool
	// Remember asks the [Gate] to store each slot before it runs.
	Remember bool
	// Shared leaves Overlap to the [Gate], which knows of other hosts' runs.
	Shared bool
	// Quiet asks the [Observer] to keep successes to itself.
	Quiet bool
	// Resumable says that the action heeds [Run.WindDown], so that an
	// interruption can wait for it.
	Resumable bool
}

// Past is what a job brings along from an earlier life of the program.
type Past struct {
	LastSlot time.Time
	// Pause says who paused it, if anyone did.
	Pause string
}
