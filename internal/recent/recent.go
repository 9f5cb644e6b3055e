// Package recent keeps the last events and output of each job and process in memory.
package recent

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/supervisor"
)

// All names share totalBytes evenly, within these bounds for each, so a chatty one pushes out only its own lines.
const (
	totalBytes         = 16 << 20
	minBytes, maxBytes = 2 << 10, 128 << 10
	// itemBytes is about what an event takes.
	itemBytes = 400
	// lastWordsBytes is how much is kept of the stderr of an instance's last life.
	lastWordsBytes = 2 << 10
)

// Recent is an [event.OutputSink]. The zero value is ready.
type Recent struct {
	rings sync.Map // name to *ring
	share atomic.Int64
	// troubles has the latest news of each part of the daemon that is in trouble.
	troubles sync.Map
}

type ring struct {
	mu    sync.Mutex
	items []item
	bytes int
	spare []byte // the buffer of the lines that went last, for the next
	// By instance: the stderr of the life under way, and of the one before.
	stderr, lastWords map[int][]byte
}

// An item is an event, or with no detail some lines.
type item struct {
	event.Event
	stream supervisor.Stream
	lines  []byte
	size   int // beyond itemBytes
}

// Configure forgets the names that are not defined, of which there are that many.
func (r *Recent) Configure(names int, defined func(name string) bool) {
	r.share.Store(int64(totalBytes / max(names, 1)))
	for name := range r.rings.Range {
		if name != "" && !defined(name.(string)) {
			r.rings.Delete(name)
		}
	}
}

func (r *Recent) limit() int { return min(max(int(r.share.Load()), minBytes), maxBytes) }

// lock returns the ring of a name, locked.
func (r *Recent) lock(name string) *ring {
	found, ok := r.rings.Load(name)
	if !ok {
		found, _ = r.rings.LoadOrStore(name, &ring{})
	}
	found.(*ring).mu.Lock()
	return found.(*ring)
}

func (g *ring) add(it item, limit int) {
	g.items, g.bytes = append(g.items, it), g.bytes+itemBytes+it.size
	for g.bytes > limit && len(g.items) > 1 {
		if g.bytes -= itemBytes + g.items[0].size; g.items[0].lines != nil {
			g.spare = g.items[0].lines
		}
		g.items[0], g.items = item{}, g.items[1:]
	}
}

// Event implements [event.Sink].
func (r *Recent) Event(e event.Event) {
	if e.Quiet {
		return
	}
	if part, inTrouble := e.Concern(); inTrouble {
		r.troubles.Store(part, e)
	} else if part != "" {
		r.troubles.Delete(part)
	}
	it := item{Event: e}
	if e.Level() >= zapcore.WarnLevel { // only errors are of any length
		it.size = len(e.String())
	}
	g := r.lock(e.Name())
	defer g.mu.Unlock()
	g.add(it, r.limit())
	if _, ok := e.Detail.(event.ProcessExited); ok && g.stderr != nil {
		g.lastWords[e.Instance], g.stderr[e.Instance] = g.stderr[e.Instance], nil
	}
}

// Troubles returns what is wrong with the daemon itself, oldest first.
func (r *Recent) Troubles() (troubles []event.Event) {
	for _, e := range r.troubles.Range {
		troubles = append(troubles, e.(event.Event))
	}
	slices.SortFunc(troubles, func(a, b event.Event) int { return a.Time.Compare(b.Time) })
	return troubles
}

// Output implements [event.OutputSink].
func (r *Recent) Output(source event.Source, stream supervisor.Stream, lines []byte) {
	limit := r.limit()
	g := r.lock(source.Name())
	defer g.mu.Unlock()
	kept, buffer := lastLines(lines, limit/4), []byte(nil)
	if cap(g.spare) <= 2*len(kept) { // a flood then makes no garbage
		buffer = g.spare[:0]
	}
	g.spare, buffer = nil, append(buffer, kept...)
	g.add(item{event.Event{Time: time.Now(), Source: source}, stream, buffer, cap(buffer)}, limit)

	if stream == supervisor.Stderr && source.Process != "" {
		if g.stderr == nil {
			g.stderr, g.lastWords = map[int][]byte{}, map[int][]byte{}
		}
		g.stderr[source.Instance] = appendTail(g.stderr[source.Instance], lines, lastWordsBytes)
	}
}

// LastWords returns the end of a run's output, or of what an instance wrote to stderr before it last exited.
func (r *Recent) LastWords(source event.Source) string {
	g := r.lock(source.Name())
	defer g.mu.Unlock()
	if source.Process != "" {
		return string(g.lastWords[source.Instance])
	}
	tail := Tail{Limit: lastWordsBytes}
	for _, it := range g.items {
		if it.Source == source {
			tail.Add(it.stream, it.lines)
		}
	}
	return tail.String()
}

// Last returns up to n events and lines from before a moment, oldest first.
func (r *Recent) Last(n int, before time.Time, wanted func(event.Source) bool) []event.Event {
	if n == 0 {
		return nil
	}
	var items []item
	var oldest time.Time // of those that may still be among the last n
	byTime := func(a, b item) int { return a.Time.Compare(b.Time) }
	for _, found := range r.rings.Range {
		g := found.(*ring)
		g.mu.Lock()
		for _, it := range g.items {
			if it.Time.Before(before) && !it.Time.Before(oldest) && wanted(it.Source) {
				it.lines = bytes.Clone(it.lines)
				items = append(items, it)
			}
		}
		g.mu.Unlock()
		if len(items) > 2*n {
			slices.SortStableFunc(items, byTime)
			items = slices.Delete(items, 0, len(items)-n)
			oldest = items[0].Time
		}
	}
	slices.SortStableFunc(items, byTime)

	var events []event.Event
	for _, it := range items {
		if it.Detail != nil {
			events = append(events, it.Event)
		}
		for line := range bytes.Lines(it.lines) {
			it.Detail = event.Output{Stream: it.stream, Line: string(bytes.TrimSuffix(line[:len(line)-1], []byte{'\r'}))}
			events = append(events, it.Event)
		}
	}
	return events[max(0, len(events)-n):]
}
