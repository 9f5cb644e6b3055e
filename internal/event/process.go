package event

import (
	"fmt"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/supervisor"
)

// PID is the detail of events that have no other.
type PID int

func (PID) Level() zapcore.Level { return zapcore.InfoLevel }
func (p PID) String() string     { return fmt.Sprintf("pid %d", p) }

func (p PID) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddInt("pid", int(p))
	return nil
}

// ProcessStarted is the start of an instance.
type ProcessStarted struct{ PID }

func (ProcessStarted) Kind() string { return "process.started" }

// ProcessReady says that an instance can do its work.
type ProcessReady struct{ PID }

func (ProcessReady) Kind() string { return "process.ready" }

// ProcessStable says that an instance which had failed has now lived for [supervisor.StableAfter].
type ProcessStable struct{ PID }

func (ProcessStable) Kind() string { return "process.stable" }

// ProcessStopping says why the daemon is stopping an instance.
type ProcessStopping struct {
	PID
	Reason string
}

func (ProcessStopping) Kind() string     { return "process.stopping" }
func (d ProcessStopping) String() string { return d.PID.String() + ": " + d.Reason }

func (d ProcessStopping) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddInt("pid", int(d.PID))
	enc.AddString("reason", d.Reason)
	return nil
}

// ProcessExited is the end of an instance, or its failure to start.
type ProcessExited struct {
	// PID is 0 if it could not be started, and Err says why.
	PID    int
	Err    error
	Exit   supervisor.Exit
	Uptime time.Duration
	Reason string
	// Failures counts failures in a row. It is 0 if this exit was none.
	Failures int
	// RestartIn is nil if it stays down.
	RestartIn *time.Duration
	GaveUp    bool
}

func (ProcessExited) Kind() string { return "process.exited" }

func (d ProcessExited) Level() zapcore.Level {
	switch {
	case d.GaveUp || d.Err != nil || d.Failures > 1:
		return zapcore.ErrorLevel
	case d.Failures > 0:
		return zapcore.WarnLevel
	}
	return zapcore.InfoLevel
}

func (d ProcessExited) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	addCount(enc, "pid", d.PID)
	switch {
	case d.Err != nil:
		enc.AddString("error", d.Err.Error())
	case d.Exit.Signal != 0:
		enc.AddString("signal", supervisor.SignalName(d.Exit.Signal))
	default:
		enc.AddInt("exit_code", d.Exit.Code)
	}
	enc.AddString("reason", d.Reason)
	enc.AddFloat64("uptime_ms", Milliseconds(d.Uptime))
	addCount(enc, "failures", d.Failures)
	if d.RestartIn != nil {
		enc.AddFloat64("restart_in_ms", Milliseconds(*d.RestartIn))
	}
	return nil
}

// Cause says how it ended and why, but not what follows.
func (d ProcessExited) Cause() string {
	if d.Err != nil {
		return d.Reason
	}
	return fmt.Sprintf("%s after %s: %s", d.Exit, duration.Rough(d.Uptime), d.Reason)
}

func (d ProcessExited) String() string {
	switch {
	case d.RestartIn == nil:
		return d.Cause()
	case *d.RestartIn == 0:
		return d.Cause() + "; starting again"
	}
	return d.Cause() + "; starting again in " + duration.Rough(*d.RestartIn)
}

// WorkerProblem is trouble on a worker's channel that no reply could tell of.
type WorkerProblem struct {
	warning
	ipc.Problem
}

// Problem emits what a hub reports.
func (b *Bus) Problem(p ipc.Problem) {
	b.Emit(Source{Process: p.Worker.Process, Instance: p.Worker.Instance}, WorkerProblem{Problem: p})
}

func (WorkerProblem) Kind() string { return "worker.problem" }

func (d WorkerProblem) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddString("code", d.Err.Code)
	enc.AddString("error", d.Err.Message)
	enc.AddInt("count", d.Count)
	return nil
}

func (d WorkerProblem) String() string {
	if d.Count > 1 && !d.IsTotal {
		return fmt.Sprintf("%v (%d times)", d.Err, d.Count)
	}
	return d.Err.Message
}
