package event

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/supervisor"
)

// Jobs is the [jobs.Observer] that emits to a bus.
type Jobs struct{ Bus *Bus }

// OfRun returns the source of a run's events.
func OfRun(run jobs.Run) Source { return Source{Job: run.Job, Run: run.ID} }

// Started implements [jobs.Observer].
func (j Jobs) Started(run jobs.Run, late time.Duration) {
	if run.Trigger == jobs.ToAssist {
		j.Bus.emit(OfRun(run), Info("batch.joined", "working on run %s of another host", run.Follows), run.Quiet)
		return
	}
	j.Bus.emit(OfRun(run), JobStarted{Run: run, Late: late}, run.Quiet)
}

// Retrying implements [jobs.Observer].
func (j Jobs) Retrying(run jobs.Run, err error, wait time.Duration) {
	j.Bus.Emit(OfRun(run), JobRetrying{Run: run, Err: clip(err), Wait: wait})
}

// Finished implements [jobs.Observer].
func (j Jobs) Finished(run jobs.Run, outcome jobs.Outcome) {
	outcome.Data, outcome.Err = nil, clip(outcome.Err) // sinks keep events, and these may be large
	finished := JobFinished{Run: run, Outcome: outcome}
	var detail Detail = finished
	if run.Trigger == jobs.ToAssist {
		detail = Notice{kind: "batch.left", level: min(finished.Level(), zapcore.WarnLevel), Message: finished.String()}
	}
	j.Bus.emit(OfRun(run), detail, run.Quiet && outcome.Status == jobs.OK)
}

// maxError is the most bytes of a run's error that an event holds. A worker may send megabytes.
const maxError = 16 << 10

func clip(err error) error {
	if err == nil || len(err.Error()) <= maxError {
		return err
	}
	text := err.Error()
	return fmt.Errorf("%s… (%s in all)", strings.ToValidUTF8(text[:maxError], ""), humanize.IBytes(uint64(len(text))))
}

// Skipped implements [jobs.Observer].
func (j Jobs) Skipped(run jobs.Run, reason string) {
	j.Bus.Emit(Source{Job: run.Job}, JobSkipped{Slot: run.Slot, Reason: reason})
}

// Chunks returns the function that passes the output of run to the sinks.
func (j Jobs) Chunks(run jobs.Run) supervisor.ChunkFunc { return j.Bus.Chunks(OfRun(run)) }

// JobStarted is the start of a run.
type JobStarted struct {
	routine
	Run  jobs.Run
	Late time.Duration
}

func (JobStarted) Kind() string { return "job.started" }

func (d JobStarted) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	addSlot(enc, d.Run.Slot)
	enc.AddFloat64("late_ms", Milliseconds(d.Late))
	enc.AddString("trigger", string(d.Run.Trigger))
	addCount(enc, "missed", d.Run.Missed)
	return nil
}

func (d JobStarted) String() string {
	text := "run " + d.Run.ID
	switch {
	case d.Run.Trigger != jobs.BySchedule:
		text += " (" + string(d.Run.Trigger) + ")"
	case d.Late >= time.Second:
		text += ", " + duration.Rough(d.Late) + " late"
	}
	if d.Run.Missed > 0 {
		text += fmt.Sprintf(", after %d missed slots", d.Run.Missed)
	}
	return text
}

// JobRetrying is a failed attempt that is not the last.
type JobRetrying struct {
	warning
	Run  jobs.Run
	Err  error
	Wait time.Duration
}

func (JobRetrying) Kind() string { return "job.retrying" }

func (d JobRetrying) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddInt("attempt", d.Run.Attempt)
	enc.AddString("error", d.Err.Error())
	enc.AddFloat64("retry_in_ms", Milliseconds(d.Wait))
	return nil
}

func (d JobRetrying) String() string {
	return fmt.Sprintf("attempt %d of %d: %v; next in %s", d.Run.Attempt, d.Run.Retries+1, d.Err, duration.Rough(d.Wait))
}

// JobFinished is the end of a run.
type JobFinished struct {
	Run jobs.Run
	jobs.Outcome
}

func (JobFinished) Kind() string { return "job.finished" }

func (d JobFinished) Level() zapcore.Level {
	switch d.Status {
	case jobs.OK:
		return zapcore.InfoLevel
	case jobs.Cancelled, jobs.Interrupted:
		return zapcore.WarnLevel
	default:
		return zapcore.ErrorLevel
	}
}

func (d JobFinished) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	addSlot(enc, d.Run.Slot)
	enc.AddString("status", string(d.Status))
	enc.AddFloat64("duration_ms", Milliseconds(d.Duration))
	if d.Attempts > 1 {
		enc.AddInt("attempts", d.Attempts)
	}
	if d.ExitCode != nil {
		enc.AddInt("exit_code", *d.ExitCode)
	}
	if d.Rows != nil {
		enc.AddInt64("rows", *d.Rows)
	}
	if d.Err != nil {
		enc.AddString("error", d.Err.Error())
	}
	addText(enc, "note", d.Note)
	return nil
}

func (d JobFinished) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s in %s", d.Status, duration.Rough(d.Duration))
	if d.Rows != nil {
		text.WriteString(", " + CountRows(*d.Rows))
	}
	if d.Attempts > 1 {
		fmt.Fprintf(&text, ", at attempt %d", d.Attempts)
	}
	if d.Err != nil {
		fmt.Fprintf(&text, ": %v", d.Err)
	}
	if d.Note != "" {
		fmt.Fprintf(&text, ": %s", d.Note)
	}
	return text.String()
}

// JobSkipped is a slot, or a request, that led to no run.
type JobSkipped struct {
	warning
	Slot   time.Time
	Reason string
}

func (JobSkipped) Kind() string     { return "job.skipped" }
func (d JobSkipped) String() string { return d.Reason }

func (d JobSkipped) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	addSlot(enc, d.Slot)
	enc.AddString("reason", d.Reason)
	return nil
}
