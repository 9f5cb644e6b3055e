// Package logs writes events and children's output as lines, to a reader that
// may be slow, stuck or gone.
package logs

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/supervisor"
)

// Settings may change while a log is in use.
type Settings struct {
	Format Format
	Level  zapcore.Level
	// Only selects sources. Without it, all are logged.
	Only func(event.Source) bool
	Pace Pace
}

// Pace says what a reader that is behind does to a child.
type Pace int

// The values of [Pace].
const (
	// SlowUnlessStalled loses lines only once the reader has taken nothing for seconds.
	SlowUnlessStalled Pace = iota
	// NeverSlow loses lines instead.
	NeverSlow
)

// A Log is an [event.OutputSink]. Events never wait for its reader. Output
// does, so that nothing is lost, unless the reader has stalled.
type Log struct {
	settings atomic.Pointer[Settings]
	queue    *queue
	turn     sync.Mutex
}

// New starts a log that writes to w.
func New(w io.Writer, settings Settings) *Log {
	l := &Log{}
	l.Configure(settings)
	l.queue = startQueue(w, func(count int) []byte {
		return l.settings.Load().Format.Append(nil, event.Event{Time: time.Now(), Detail: event.LogDropped{Count: count}})
	})
	return l
}

// Configure applies to the lines from now on.
func (l *Log) Configure(settings Settings) { l.settings.Store(&settings) }

func (s *Settings) wants(source event.Source, level zapcore.Level) bool {
	return level >= s.Level && (s.Only == nil || s.Only(source))
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// Event implements [event.Sink].
func (l *Log) Event(e event.Event) {
	if s := l.settings.Load(); s.wants(e.Source, e.Level()) && !e.Quiet {
		buf := scratch.Get().(*[]byte)
		defer scratch.Put(buf)
		*buf = s.Format.Append((*buf)[:0], e)
		l.queue.add(*buf, maxQueued)
	}
}

// Output implements [event.OutputSink]. The level does not apply to output,
// which would be lost without a trace.
func (l *Log) Output(source event.Source, stream supervisor.Stream, lines []byte) {
	s := l.settings.Load()
	if !s.wants(source, s.Level) {
		return
	}
	if s.Pace != NeverSlow {
		// Children take turns, so that a crowd of them cannot overfill the queue.
		l.turn.Lock()
		defer l.turn.Unlock()
		if !l.queue.awaitBelow(outputRoom) {
			l.queue.add(lines, 0) // which counts them as dropped
			return
		}
	}
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	*buf = s.Format.AppendOutput((*buf)[:0], time.Now(), source, stream, lines)
	l.queue.add(*buf, maxQueued/2) // the rest is kept for events
}

// Dropped returns how many lines were lost so far.
func (l *Log) Dropped() int64 { return l.queue.totalDropped.Load() }

// Close writes what is queued, for as long as the reader keeps taking it.
func (l *Log) Close() { l.queue.close() }

// Finish is like [Log.Close], but waits out a stalled reader, until writing to it fails.
func (l *Log) Finish() {
	l.queue.close()
	<-l.queue.done
}
