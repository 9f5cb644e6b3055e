package event

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/supervisor"
)

// A Sink takes events on the goroutine that emits them, and so must not block.
// One with work to do keeps a bounded queue.
type Sink interface {
	Event(Event)
}

// An OutputSink takes children's output too. It may block, to slow the child.
type OutputSink interface {
	Sink
	// Output gets whole lines, which are its own only until it returns.
	Output(source Source, stream supervisor.Stream, lines []byte)
}

// A ChunkSink is an [OutputSink] that requires exact bytes. [Bus.Chunks] calls WriteChunk instead of Output.
type ChunkSink interface {
	OutputSink
	WriteChunk(source Source, chunk supervisor.Chunk)
}

// A Bus fans events out to its sinks. The zero value has none.
type Bus struct {
	mu    sync.Mutex
	sinks atomic.Pointer[[]Sink]
}

// Subscribe adds a sink, which must be comparable.
func (b *Bus) Subscribe(sink Sink) (unsubscribe func()) {
	b.change(func(sinks []Sink) []Sink { return append(sinks, sink) })
	return func() {
		b.change(func(sinks []Sink) []Sink {
			return slices.DeleteFunc(sinks, func(other Sink) bool { return other == sink })
		})
	}
}

func (b *Bus) change(edit func([]Sink) []Sink) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sinks := edit(slices.Clone(b.current()))
	b.sinks.Store(&sinks)
}

func (b *Bus) current() []Sink {
	if sinks := b.sinks.Load(); sinks != nil {
		return *sinks
	}
	return nil
}

// Emit tells every sink what has just happened to source.
func (b *Bus) Emit(source Source, detail Detail) { b.emit(source, detail, false) }

// Announce is Emit for the daemon itself.
func (b *Bus) Announce(detail Detail) { b.emit(Source{}, detail, false) }

func (b *Bus) emit(source Source, detail Detail, quiet bool) {
	e := Event{Time: time.Now(), Source: source, Detail: detail, Quiet: quiet}
	for _, sink := range b.current() {
		sink.Event(e)
	}
}

// Output is [Bus.Chunks] for a producer of whole lines.
func (b *Bus) Output(source Source) supervisor.OutputFunc {
	writeChunk := b.Chunks(source)
	return func(stream supervisor.Stream, lines []byte) {
		writeChunk(supervisor.Chunk{Stream: stream, Data: lines, Lines: lines})
	}
}

// Chunks returns the function that passes the output of one child to the sinks.
func (b *Bus) Chunks(source Source) supervisor.ChunkFunc {
	return func(chunk supervisor.Chunk) {
		for _, sink := range b.current() {
			switch sink := sink.(type) {
			case ChunkSink:
				sink.WriteChunk(source, chunk)
			case OutputSink:
				if len(chunk.Lines) > 0 {
					sink.Output(source, chunk.Stream, chunk.Lines)
				}
			}
		}
	}
}
