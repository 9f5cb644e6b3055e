package control

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/logs"
	"github.com/scheduld/scheduld/supervisor"
)

const (
	// backpressureSize is the number of queued bytes at which output blocks.
	backpressureSize = 256 << 10
	// maxQueueSize is the number at which lines that must not block are dropped.
	maxQueueSize = 16 << 20
	// maxBytesPerLine bounds [RunLine.Bytes].
	maxBytesPerLine = 128 << 10
	// stallTimeout is how long one write of up to writeSize bytes may block before the caller counts as stalled.
	stallTimeout = 5 * time.Second
	writeSize    = 32 << 10
)

// A runStream queues the events and the output of one run, in order, for the caller of [Run].
// It is an [event.Sink] and a [jobs.Output].
type runStream struct {
	source  event.Source
	request RunRequest
	format  logs.Format
	wake    chan struct{}
	// writeStart is when the current write to the caller began, or nil.
	writeStart atomic.Pointer[time.Time]

	mu           sync.Mutex
	pending      []byte
	dequeued     chan struct{} // closed, and replaced, when pending is emptied
	droppedCount int           // lines
	closed       bool
}

func newRunStream(request RunRequest, runID string) *runStream {
	return &runStream{
		source: event.Source{Job: request.Job, Run: runID}, request: request, format: logs.JSON(),
		wake: make(chan struct{}, 1), dequeued: make(chan struct{}),
	}
}

// Event implements [event.Sink].
func (s *runStream) Event(e event.Event) {
	if e.Run == s.source.Run {
		s.enqueue(s.format.Append(nil, e))
	}
}

// WriteStream implements [jobs.Output].
func (s *runStream) WriteStream(ctx context.Context, name string, data, lines []byte) {
	stream := supervisor.Stream(name)
	if slices.Contains(s.request.Exact, stream) {
		s.enqueueBytes(ctx, RunLine{Event: RunOutput, Stream: stream}, data)
		return
	}
	if len(lines) == 0 {
		return
	}
	if s.waitForCapacity(ctx, !s.request.Lossless) {
		s.enqueue(s.format.AppendOutput(nil, time.Now(), s.source, stream, lines))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.droppedCount += bytes.Count(lines, []byte{'\n'})
}

// WriteResult implements [jobs.Output].
func (s *runStream) WriteResult(ctx context.Context, data []byte) {
	s.enqueueBytes(ctx, RunLine{Event: RunResult}, data)
}

func (s *runStream) enqueueBytes(ctx context.Context, line RunLine, data []byte) {
	line.Run = s.source.Run
	for line.Bytes = range slices.Chunk(data, maxBytesPerLine) {
		if !s.waitForCapacity(ctx, false) {
			return
		}
		encoded, _ := json.Marshal(line) // strings and bytes always encode
		s.enqueue(append(encoded, '\n'))
	}
}

// waitForCapacity blocks while the queue is full and ctx is active. It returns
// false once the stream is closed or, with failOnStall, while the caller is stalled.
func (s *runStream) waitForCapacity(ctx context.Context, failOnStall bool) bool {
	for {
		s.mu.Lock()
		closed, isFull, dequeued := s.closed, len(s.pending) >= backpressureSize, s.dequeued
		s.mu.Unlock()
		if closed || !isFull {
			return !closed
		}
		var recheck <-chan time.Time
		if failOnStall {
			if start := s.writeStart.Load(); start != nil && time.Since(*start) > stallTimeout {
				return false
			}
			recheck = time.After(stallTimeout / 10)
		}
		select {
		case <-dequeued:
		case <-recheck:
		case <-ctx.Done():
			return true
		}
	}
}

func (s *runStream) enqueue(lines []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
	case len(s.pending) >= maxQueueSize:
		s.droppedCount += bytes.Count(lines, []byte{'\n'})
	default:
		s.pending = append(s.pending, lines...)
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// dequeue returns the queued lines, and continues with buffer.
func (s *runStream) dequeue(buffer []byte) (lines []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines, s.pending = s.pending, buffer[:0]
	close(s.dequeued)
	s.dequeued = make(chan struct{})
	return lines
}

// copyTo writes lines to w until runDone is closed, ctx ends or a write fails.
func (s *runStream) copyTo(ctx context.Context, w io.Writer, runDone <-chan struct{}) error {
	var lines []byte
	for isDone := false; !isDone; {
		select {
		case <-s.wake:
		case <-runDone:
			isDone = true
		case <-ctx.Done():
			return ctx.Err()
		}
		lines = s.dequeue(lines)
		for segment := range slices.Chunk(lines, writeSize) {
			s.writeStart.Store(new(time.Now()))
			if _, err := w.Write(segment); err != nil {
				return err
			}
		}
		s.writeStart.Store(nil)
	}
	if droppedCount := s.close(); droppedCount > 0 {
		_, err := w.Write(s.format.Append(nil, event.Event{Time: time.Now(), Detail: event.LogDropped{Count: droppedCount}}))
		return err
	}
	return nil
}

// close discards all further lines, and returns the number dropped so far.
func (s *runStream) close() (droppedCount int) {
	s.mu.Lock()
	s.closed, droppedCount = true, s.droppedCount
	s.mu.Unlock()
	s.dequeue(nil)
	return droppedCount
}
