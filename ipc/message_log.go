package ipc

import (
	"bytes"
	"slices"
	"sync"
)

// A progressReport describes a worker's one-way messages, which are indexed from 1 in the order sent.
type progressReport struct {
	// Received is the index of the last message that the worker has started or queued.
	Received uint64 `json:"received"`
	// Waiting has, for each sender with queued messages, the index of the first one.
	Waiting []uint64 `json:"waiting"`
	// Running counts the message handlers that have started and not returned.
	Running uint32 `json:"running"`
	// Credit is the number of further messages that the worker may start before its next report.
	Credit uint32 `json:"credit"`
}

// countStartedPrefix returns the highest index up to which every message has started.
func (r progressReport) countStartedPrefix() uint64 {
	if len(r.Waiting) == 0 {
		return r.Received
	}
	return slices.Min(r.Waiting) - 1
}

// A messageBatch is a sequence of complete message lines.
type messageBatch struct {
	lines []byte
	count int
}

func (b *messageBatch) appendLine(line []byte) {
	b.lines = append(b.lines, line...)
	b.count++
}

// A messageLog retains the lines of the one-way messages that a worker has not reported as started.
type messageLog struct {
	chunks       []*messageBatch // oldest first
	removedCount uint64          // messages before the first chunk
	sentCount    uint64
	byteCount    int
}

const logChunkSize = 64 << 10

var logChunkPool = sync.Pool{New: func() any { return &messageBatch{lines: make([]byte, 0, logChunkSize)} }}

// appendMessage retains the line that consists of pieces. Above MaxQueuedBytes, it evicts the oldest lines.
func (l *messageLog) appendMessage(pieces [][]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	if len(l.chunks) == 0 || len(l.chunks[len(l.chunks)-1].lines)+size > logChunkSize {
		for len(l.chunks) > 0 && l.byteCount+size > MaxQueuedBytes {
			l.removeFirstChunk()
		}
		l.chunks = append(l.chunks, logChunkPool.Get().(*messageBatch))
	}
	chunk := l.chunks[len(l.chunks)-1]
	for _, piece := range pieces {
		chunk.lines = append(chunk.lines, piece...)
	}
	chunk.count++
	l.sentCount++
	l.byteCount += size
}

// trimThrough releases the chunks that hold no message after index.
func (l *messageLog) trimThrough(index uint64) {
	for len(l.chunks) > 0 && l.removedCount+uint64(l.chunks[0].count) <= index {
		l.removeFirstChunk()
	}
}

func (l *messageLog) removeFirstChunk() {
	chunk := l.chunks[0]
	l.chunks[0] = nil
	l.chunks = l.chunks[1:]
	l.removedCount += uint64(chunk.count)
	l.byteCount -= len(chunk.lines)
	if cap(chunk.lines) <= maxIdleBuffer {
		*chunk = messageBatch{lines: chunk.lines[:0]}
		logChunkPool.Put(chunk)
	}
}

// retainsUnstarted reports whether the log still has every message that report does not show as started.
func (l *messageLog) retainsUnstarted(report progressReport) bool {
	return l.removedCount <= report.countStartedPrefix()
}

// collectUnstarted returns the messages that cannot have started, given the worker's
// last report, and the number of other messages that may not have been handled.
func (l *messageLog) collectUnstarted(report progressReport) (unstarted messageBatch, uncertainCount int) {
	uncertainCount = int(report.Running)
	if !l.retainsUnstarted(report) {
		lastUncertain := max(report.Received, l.removedCount)
		uncertainCount += int(lastUncertain - report.countStartedPrefix())
		report.Received, report.Waiting = lastUncertain, nil
	}
	waitingIndexes := slices.Sorted(slices.Values(report.Waiting))
	// The key is a line's head, which names the sender. The value counts its lines that may have used credit.
	creditedCounts := map[string]uint32{}
	index := l.removedCount
	for _, chunk := range l.chunks {
		for line := range bytes.Lines(chunk.lines) {
			index++
			head, _, _ := bytes.Cut(bytes.TrimSuffix(line, lineEnd), dataField)
			creditedCount, isSenderWaiting := creditedCounts[string(head)]
			_, isFirstWaiting := slices.BinarySearch(waitingIndexes, index)
			if index <= report.Received && !isSenderWaiting && !isFirstWaiting {
				continue
			}
			if creditedCount < report.Credit {
				creditedCount++
				uncertainCount++
			} else {
				unstarted.appendLine(line)
			}
			creditedCounts[string(head)] = creditedCount
		}
	}
	return unstarted, uncertainCount
}
