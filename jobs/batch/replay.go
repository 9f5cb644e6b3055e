package batch

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
)

// A replay derives the progress in one table from its checkpoints. It does no I/O.
//
// Chunks are numbered in key order, so the checkpoints that are not for a single retried row
// form a chain of ranges. A gap in that chain is a chunk that failed or was in flight.
type replay struct {
	cursor   Key
	doneRows int64
	// lastChunk is the highest chunk number, and chainChunk the one that ends at the cursor.
	lastChunk, chainChunk int64
	// pending holds the ranges that are left before the cursor.
	pending    []Chunk
	failedRows map[string]failedRowEntry
	samples    sampleWindows
}

type failedRowEntry struct {
	FailedRow
	order int
}

func (l *checkpointLog) replayTable(ctx context.Context, tableIndex int) (*replay, error) {
	r := &replay{failedRows: map[string]failedRowEntry{}}
	order := 0
	err := l.scanCheckpoints(ctx, tableIndex, 0, math.MaxInt64>>partBits, func(c checkpoint) {
		r.addCheckpoint(c, order)
		order += len(c.FailedRows)
	})
	return r, err
}

func (r *replay) addCheckpoint(c checkpoint, firstFailureOrder int) {
	r.lastChunk = c.chunkNumber
	if c.Range.Single {
		delete(r.failedRows, c.Range.Through.encode())
	} else {
		if !c.Range.After.Equal(r.cursor) {
			// A gap continues the chunk before it, with further parts.
			r.addPending(r.chainChunk, Range{After: r.cursor, Through: c.Range.After})
		}
		r.cursor, r.chainChunk = c.Range.Through, c.chunkNumber
	}
	if c.State != stateDone {
		r.addPending(c.chunkNumber, c.Range)
		return
	}
	r.doneRows += c.Rows
	r.samples.add(c.Sample)
	for i, row := range c.FailedRows {
		r.failedRows[row.Key.encode()] = failedRowEntry{row, firstFailureOrder + i}
	}
}

func (r *replay) addPending(chunkNumber int64, keys Range) {
	if i := slices.IndexFunc(r.pending, func(c Chunk) bool { return c.Number == chunkNumber }); i >= 0 {
		r.pending[i].Through = keys.Through
		return
	}
	r.pending = append(r.pending, Chunk{Number: chunkNumber, Range: keys})
}

// listChunks returns the pending ranges, and then a new chunk for each failed row. The ranges have no row count.
func (r *replay) listChunks() (chunks []Chunk, lastChunk int64) {
	chunks, lastChunk = slices.Clone(r.pending), r.lastChunk
	for _, row := range slices.SortedFunc(maps.Values(r.failedRows), func(a, b failedRowEntry) int { return cmp.Compare(a.order, b.order) }) {
		lastChunk++
		chunks = append(chunks, Chunk{Number: lastChunk, Through: row.Key, Single: true, Rows: 1, LastError: row.Error})
	}
	return chunks, lastChunk
}

func (r *replay) isComplete(end Key) bool {
	return r.cursor.Equal(end) && len(r.pending)+len(r.failedRows) == 0
}
