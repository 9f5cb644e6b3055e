package event

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/supervisor"
)

// DaemonReady says that schedules are armed and commands are taken.
type DaemonReady struct {
	routine
	PID             int
	Version, Config string
	Jobs, Processes int
}

func (DaemonReady) Kind() string { return "daemon.ready" }

func (d DaemonReady) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddInt("pid", d.PID)
	enc.AddString("version", d.Version)
	enc.AddString("config", d.Config)
	enc.AddInt("jobs", d.Jobs)
	enc.AddInt("processes", d.Processes)
	return nil
}

func (d DaemonReady) String() string {
	return fmt.Sprintf("pid %d, version %s, %s from %s", d.PID, d.Version, Inventory(d.Jobs, d.Processes), d.Config)
}

// Inventory says "1 job and 2 processes".
func Inventory(jobs, processes int) string {
	return english.Plural(jobs, "job", "") + " and " + english.Plural(processes, "process", "")
}

// ReloadApplied is a reload that took effect. Missing lists the workers that did not acknowledge it.
type ReloadApplied struct {
	Generation int      `json:"generation"`
	Added      []string `json:"added"`
	Changed    []string `json:"changed"`
	Removed    []string `json:"removed"`
	Acked      []string `json:"acked"`
	Missing    []string `json:"missing"`
}

func (ReloadApplied) Kind() string { return "reload.applied" }

func (d ReloadApplied) Level() zapcore.Level {
	if len(d.Missing) > 0 {
		return zapcore.WarnLevel
	}
	return zapcore.InfoLevel
}

func (d ReloadApplied) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddInt("generation", d.Generation)
	addNames(enc, "added", d.Added)
	addNames(enc, "changed", d.Changed)
	addNames(enc, "removed", d.Removed)
	addNames(enc, "acked", d.Acked)
	addNames(enc, "missing", d.Missing)
	return nil
}

func (d ReloadApplied) String() string {
	const shown = 10
	parts := []string{fmt.Sprintf("generation %d", d.Generation)}
	list := func(verb string, names []string) {
		if len(names) > shown {
			names = append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
		}
		if len(names) > 0 {
			parts = append(parts, verb+" "+strings.Join(names, ", "))
		}
	}
	list("added", d.Added)
	list("changed", d.Changed)
	list("removed", d.Removed)
	if len(parts) == 1 {
		parts = append(parts, "nothing changed")
	}
	list("acknowledged by", d.Acked)
	list("not acknowledged by", d.Missing)
	return strings.Join(parts, "; ")
}

// A Notice is an event that has only words to say: in the field "message", or
// from the level of a warning up, in "error".
type Notice struct {
	kind    string
	level   zapcore.Level
	Message string
	// File is the name of the file that news of the store is about.
	File string
}

// The kinds of [Notice] that other parts of the daemon look for.
const (
	ReloadRejected   = "reload.rejected"
	ProcessRolled    = "process.rolled"
	RollHalted       = "process.halted"
	ProcessRecovered = "process.recovered"
	JobOverdue       = "job.overdue"
	ClusterLost      = "cluster.lost"
	ClusterJoined    = "cluster.joined"
	StoreFailed      = "store.failed"
	StoreDamaged     = "store.damaged"
	StoreRecovered   = "store.recovered"
)

// Info returns a notice of something routine.
func Info(kind, format string, args ...any) Notice {
	return Notice{kind: kind, level: zapcore.InfoLevel, Message: fmt.Sprintf(format, args...)}
}

// Warning returns a notice of trouble that the daemon works around.
func Warning(kind string, err error) Notice {
	return Notice{kind: kind, level: zapcore.WarnLevel, Message: err.Error()}
}

// Failure returns a notice of something that was not done.
func Failure(kind string, err error) Notice {
	return Notice{kind: kind, level: zapcore.ErrorLevel, Message: err.Error()}
}

func (d Notice) Kind() string         { return d.kind }
func (d Notice) Level() zapcore.Level { return d.level }
func (d Notice) String() string       { return strings.ReplaceAll(d.Message, "\n", "; ") }

func (d Notice) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	if d.level >= zapcore.WarnLevel {
		addText(enc, "error", d.Message)
	} else {
		addText(enc, "message", d.Message)
	}
	return nil
}

// Output is one line of a child.
type Output struct {
	routine
	Stream supervisor.Stream
	Line   string
}

func (Output) Kind() string     { return "output" }
func (d Output) String() string { return d.Line }

// MarshalLogObject writes the line last, so that a log can encode the rest once for many lines.
func (d Output) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddString("stream", string(d.Stream))
	enc.AddString("line", d.Line)
	return nil
}

// LogDropped counts the lines that a log has lost.
type LogDropped struct {
	warning
	Count int
}

func (LogDropped) Kind() string { return "log.dropped" }

func (d LogDropped) String() string {
	return fmt.Sprintf("%d lines were lost, as the log's reader did not take them", d.Count)
}

func (d LogDropped) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddInt("count", d.Count)
	return nil
}
