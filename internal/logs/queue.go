package logs

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// outputRoom is how many bytes may be queued before output has to wait.
	outputRoom = 256 << 10
	// maxQueued is how many may be queued before any line is dropped.
	maxQueued = 16 << 20
	// stalledAfter is how long a reader may take nothing before output is dropped.
	stalledAfter = 5 * time.Second
	// pipePiece is what a pipe takes in one piece.
	pipePiece = 4 << 10
)

// A queue holds lines, in order, for a goroutine that writes them.
type queue struct {
	w io.Writer
	// piece limits a write, so that the progress of a slow reader shows.
	piece        int
	droppedLine  func(count int) []byte
	totalDropped atomic.Int64
	wake, done   chan struct{}

	mu       sync.Mutex
	pending  []byte
	queued   int           // pending, and what is being written
	movedAt  time.Time     // when the reader last took bytes, or had none to take
	progress chan struct{} // closed when it takes some, if anyone waits
	dropped  int           // lines not yet reported
	closing  bool
}

func startQueue(w io.Writer, droppedLine func(int) []byte) *queue {
	q := &queue{w: w, piece: pipePiece, droppedLine: droppedLine, wake: make(chan struct{}, 1), done: make(chan struct{})}
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			q.piece = maxQueued
		}
	}
	go q.writeLoop()
	return q
}

// add never blocks. It drops the lines if room bytes are queued already.
func (q *queue) add(lines []byte, room int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queued >= room || q.closing {
		q.drop(lines)
		return
	}
	if q.queued == 0 {
		q.movedAt = time.Now()
	}
	q.pending, q.queued = append(q.pending, lines...), q.queued+len(lines)
	q.signal()
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *queue) drop(lines []byte) {
	count := bytes.Count(lines, []byte{'\n'})
	q.dropped += count
	q.totalDropped.Add(int64(count))
}

// awaitBelow waits until fewer than limit bytes are queued, and reports false
// if the reader has stalled.
func (q *queue) awaitBelow(limit int) bool {
	for {
		q.mu.Lock()
		below, patience := q.queued < limit, stalledAfter-time.Since(q.movedAt)
		if below || patience <= 0 {
			q.mu.Unlock()
			return below
		}
		if q.progress == nil {
			q.progress = make(chan struct{})
		}
		progress := q.progress
		q.mu.Unlock()
		select {
		case <-progress:
		case <-time.After(patience):
		}
	}
}

func (q *queue) writeLoop() {
	defer close(q.done)
	var batch []byte
	var torn, failing bool
	for closing := false; !closing; {
		<-q.wake
		if cap(batch) > 4*outputRoom {
			batch = nil
		}
		q.mu.Lock()
		batch, q.pending, closing = q.pending, batch[:0], q.closing
		q.mu.Unlock()

		for rest := batch; len(rest) > 0; {
			piece := firstLines(rest, q.piece)
			rest = rest[len(piece):]
			unwritten := q.write(piece, &torn)
			failing = len(unwritten) > 0
			q.noteWritten(len(piece), unwritten)
		}
		if !failing || closing {
			q.reportDropped(&torn)
		}
	}
}

// firstLines returns the whole lines that fit in limit, but at least one.
func firstLines(lines []byte, limit int) []byte {
	if end := bytes.LastIndexByte(lines[:min(len(lines), limit)], '\n'); end >= 0 {
		return lines[:end+1]
	}
	return lines[:bytes.IndexByte(lines, '\n')+1]
}

// write returns what it could not write. If that tears a line, the next write ends it first.
func (q *queue) write(lines []byte, torn *bool) []byte {
	if *torn {
		if _, err := q.w.Write([]byte{'\n'}); err != nil {
			return lines
		}
		*torn = false
	}
	for {
		n, err := q.w.Write(lines[:min(len(lines), q.piece)])
		if n > 0 {
			*torn = lines[n-1] != '\n'
		}
		switch lines = lines[n:]; {
		case errors.Is(err, syscall.EAGAIN):
			// Whoever shares our stdout may have made it non-blocking.
			time.Sleep(time.Millisecond)
		case err != nil || len(lines) == 0:
			return lines
		default:
			q.noteWritten(0, nil) // a reader in the middle of a long line has not stalled
		}
	}
}

func (q *queue) noteWritten(n int, unwritten []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queued, q.movedAt = q.queued-n, time.Now()
	q.drop(unwritten)
	if q.progress != nil && q.queued < outputRoom {
		close(q.progress)
		q.progress = nil
	}
}

func (q *queue) reportDropped(torn *bool) {
	q.mu.Lock()
	count := q.dropped
	q.mu.Unlock()
	if count > 0 && len(q.write(q.droppedLine(count), torn)) == 0 {
		q.mu.Lock()
		q.dropped -= count
		q.mu.Unlock()
	}
}

func (q *queue) close() {
	q.mu.Lock()
	q.closing = true
	q.mu.Unlock()
	q.signal()
	if q.awaitBelow(1) {
		select {
		case <-q.done:
		case <-time.After(stalledAfter):
		}
	}
}
