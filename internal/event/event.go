// Package event is the one stream of what the daemon does. The log, the
// history, the metrics, the alerts and the page all hang on its [Bus].
package event

import (
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap/zapcore"
)

// An Event is one thing that happened.
type Event struct {
	Time time.Time
	Source
	Detail
	// Quiet keeps it out of the daemon's log.
	Quiet bool
}

// A Detail is the part of an event that depends on its kind. It marshals as the
// fields of a JSON line, and prints as the words of a text line.
type Detail interface {
	Kind() string
	Level() zapcore.Level
	zapcore.ObjectMarshaler
	fmt.Stringer
}

// A Source is the job or the instance that an event is about. The zero value is the daemon.
type Source struct {
	Job, Run string
	Process  string
	// Instance is [AllInstances] for a process as a whole.
	Instance int
}

// AllInstances stands for no instance in particular.
const AllInstances = -1

// Name returns the name of the job or process.
func (s Source) Name() string { return s.Job + s.Process }

// Label returns the name of the job, the process or the instance.
func (s Source) Label() string {
	if s.Process == "" || s.Instance == AllInstances {
		return s.Name()
	}
	return s.Process + "/" + strconv.Itoa(s.Instance)
}

// MarshalLogObject writes every field but the time, the level and the kind.
func (e Event) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	addText(enc, "job", e.Job)
	addText(enc, "run", e.Run)
	addText(enc, "process", e.Process)
	if e.Process != "" && e.Instance != AllInstances {
		enc.AddInt("instance", e.Instance)
	}
	return e.Detail.MarshalLogObject(enc)
}

func addText(enc zapcore.ObjectEncoder, key, text string) {
	if text != "" {
		enc.AddString(key, text)
	}
}

func addCount(enc zapcore.ObjectEncoder, key string, n int) {
	if n != 0 {
		enc.AddInt(key, n)
	}
}

func addSlot(enc zapcore.ObjectEncoder, slot time.Time) {
	enc.AddString("slot", slot.Format(time.RFC3339Nano))
}

// Milliseconds returns d as the fields that end in "_ms" hold it: to the microsecond.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func addNames(enc zapcore.ObjectEncoder, key string, names []string) {
	_ = enc.AddArray(key, zapcore.ArrayMarshalerFunc(func(list zapcore.ArrayEncoder) error {
		for _, name := range names {
			list.AppendString(name)
		}
		return nil
	}))
}

// A detail embeds one of these for its level.
type (
	routine struct{}
	warning struct{}
)

func (routine) Level() zapcore.Level { return zapcore.InfoLevel }
func (warning) Level() zapcore.Level { return zapcore.WarnLevel }
