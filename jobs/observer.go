package jobs

import (
	"errors"
	"time"
)

// An Observer hears what jobs do. Its methods must not block.
type Observer interface {
	// Started is told how long after its time the run began.
	Started(run Run, late time.Duration)
	Retrying(run Run, err error, wait time.Duration)
	Finished(run Run, outcome Outcome)
	Skipped(run Run, reason string)
}

type deafObserver struct{}

func (deafObserver) Started(Run, time.Duration)         {}
func (deafObserver) Retrying(Run, error, time.Duration) {}
func (deafObserver) Finished(Run, Outcome)              {}
func (deafObserver) Skipped(Run, string)                {}

// A Status is how a run ended.
type Status string

// The values of [Status].
const (
	OK          Status = "ok"
	Failed      Status = "failed"
	TimedOut    Status = "timeout"
	Cancelled   Status = "cancelled"
	Interrupted Status = "interrupted"
	Skipped     Status = "skipped"
)

// Endings are the statuses of runs that started.
var Endings = [...]Status{OK, Failed, TimedOut, Cancelled, Interrupted}

func statusOf(err error) Status {
	switch {
	case err == nil:
		return OK
	case errors.Is(err, ErrTimeout):
		return TimedOut
	case errors.Is(err, ErrCancelled):
		return Cancelled
	case errors.Is(err, ErrInterrupted):
		return Interrupted
	}
	return Failed
}

// An Outcome is the end of a run.
type Outcome struct {
	Status   Status
	Started  time.Time
	Duration time.Duration
	Attempts int
	Result
	// Err says why the status is not [OK].
	Err error
}
