package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"
)

// An Action is the work of a job.
type Action interface {
	// Do makes one attempt. Once ctx ends it stops its work, within
	// [Run.StopTimeout]. The result counts even beside an error.
	Do(ctx context.Context, run Run) (Result, error)
}

// ActionFunc makes a function an [Action].
type ActionFunc func(ctx context.Context, run Run) (Result, error)

// Do calls f.
func (f ActionFunc) Do(ctx context.Context, run Run) (Result, error) { return f(ctx, run) }

// A Trigger is what caused a run.
type Trigger string

// The values of [Trigger].
const (
	BySchedule Trigger = "schedule"
	ByHand     Trigger = "manual"
	ByAlert    Trigger = "alert"
	// ToAssist lends a hand with a run that is under way on another host. It is no run of its own.
	ToAssist Trigger = "assist"
	// ToTakeOver goes on with one whose host is gone.
	ToTakeOver Trigger = "takeover"
)

// A Run is one execution of a job.
type Run struct {
	Job, ID string
	// Slot is when it was due, or was requested.
	Slot    time.Time
	Trigger Trigger
	// Follows is the id of the run that it assists, or takes over.
	Follows string
	// Missed counts the slots before this one that passed unseen.
	Missed int
	// Attempt counts from 1.
	Attempt int
	// Event is what an alert is about, as JSON.
	Event json.RawMessage
	// Fresh asks a resumable action to start over.
	Fresh bool
	// Output is nil unless the caller that requested the run reads its output.
	Output Output
	Policy

	// WindDown is closed when the run should end at its next safe point, and
	// return [ErrInterrupted] if work is left.
	WindDown <-chan struct{}
	// Kill is closed when the run has no time left to end cleanly.
	Kill <-chan struct{}
}

// An Output streams the output of a run to the caller that requested it. Its methods
// are safe for concurrent use. They block while the caller is behind, but not after
// ctx has ended, and do not retain the bytes.
type Output interface {
	// WriteStream takes the next bytes of "stdout" or "stderr", and the lines that they complete.
	WriteStream(ctx context.Context, stream string, data, lines []byte)
	// WriteResult takes the next bytes of a JSON value that replaces [Result.Data].
	WriteResult(ctx context.Context, data []byte)
}

// A Result is what an attempt has to show. Every field is optional.
type Result struct {
	ExitCode *int
	Rows     *int64
	// Data is an answer in JSON, for whoever requested the run. It is not logged.
	Data json.RawMessage
	// Streamed reports that a complete JSON value went to [Output.WriteResult] instead of Data.
	Streamed bool
	// Note is a sentence for people, such as that nothing was left to do.
	Note string
}

// The causes for which a run is stopped.
var (
	ErrTimeout     = errors.New("timed out")
	ErrCancelled   = errors.New("cancelled")
	ErrInterrupted = errors.New("interrupted")
)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks a failure after which part of the work may have taken effect, such as a write
// whose outcome is unknown. It is retried only if the job is [Policy.Idempotent].
func Final(err error) error { return finalError{err} }

// NewRunID returns an id that is unique over hosts and restarts, and sorts by its millisecond.
func NewRunID() string {
	const randomSpan = 36 * 36 * 36 * 36 * 36 * 36 * 36 * 36
	id := strconv.AppendInt(make([]byte, 0, 20), time.Now().UnixMilli(), 36)
	// The leading 1 pads the random part, and gives way to the dash.
	dash := len(id)
	id = strconv.AppendInt(id, randomSpan+rand.Int64N(randomSpan), 36)
	id[dash] = '-'
	return string(id)
}
