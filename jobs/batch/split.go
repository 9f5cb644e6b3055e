package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A part is what one attempt applies: a whole chunk, or some of its rows.
type part struct {
	// Chunk has the part's own range and row count.
	Chunk
	// checkpoint is what the part records, without its results. The rows in its FailedRows are skipped.
	checkpoint checkpoint
}

// A fatalError stops the run, and leaves its chunk to the next one.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// A dataError is caused by the values of some row, which splitting can find.
type dataError struct{ error }

// A failedRowsError rolls a part back, so that it can be applied without those rows.
type failedRowsError []FailedRow

func (e failedRowsError) Error() string { return e[0].Error }

// A chunkSplitter applies one chunk in key order. It starts with the whole chunk as one part.
// After a part fails on its data the next is half as large, and after one succeeds twice as
// large. So a failing row ends up in a part of its own, and fails alone.
type chunkSplitter struct {
	*walk
	chunk Chunk
	// attemptPart makes one attempt, within the chunk's timeout.
	attemptPart func(part) (applied, error)

	// partRows is the size of the next part, or 0 for the whole chunk. partSizer limits its growth.
	partRows  int64
	partSizer sizer
	partIndex int
	// recordedThrough is where the last checkpoint ends. The rows from there to nextAfter have failed.
	recordedThrough, nextAfter Key
	unrecordedFailures         []FailedRow

	total Outcome
	// samples has the cost of each part that succeeded or timed out, and duration sums all attempts.
	samples  []sample
	duration time.Duration
	finished bool
}

// maxFailedRowsPerPart bounds the size of a checkpoint.
const maxFailedRowsPerPart = 2000

// applyRemaining continues where an earlier call failed. Without maySplit, it returns data errors too.
func (s *chunkSplitter) applyRemaining(maySplit bool) error {
	for !s.finished {
		var p part
		err := persist(s.winding, patiently, func() (err error) {
			p, err = s.cutPart()
			return err
		})
		if err != nil {
			return err
		}
		if err := s.applyPart(p, maySplit); err != nil {
			return err
		}
		if !s.finished && s.winding.Err() != nil {
			return context.Cause(s.winding)
		}
	}
	return nil
}

func (s *chunkSplitter) cutPart() (p part, err error) {
	p.Chunk = s.chunk
	p.checkpoint = checkpoint{chunkNumber: s.chunk.Number, partIndex: s.partIndex, State: stateStarted, Range: s.chunk.Range, FailedRows: slices.Clone(s.unrecordedFailures)}
	if s.partRows == 0 || s.chunk.Single {
		return p, nil
	}
	if len(s.unrecordedFailures) >= maxFailedRowsPerPart {
		p.Through, p.Rows, p.checkpoint.Range = s.nextAfter, 0, Range{After: s.recordedThrough, Through: s.nextAfter}
		return p, nil
	}
	p.After, p.Rows = s.nextAfter, s.partRows
	last, err := s.table.nthKey(s.winding, p.Range, int(s.partRows))
	if last != nil {
		p.Through, p.Single = last, s.partRows == 1
	} else if err == nil {
		p.Rows, err = s.table.count(s.winding, p.Range)
	}
	p.checkpoint.Range = Range{After: s.recordedThrough, Through: p.Through}
	return p, err
}

func (s *chunkSplitter) applyPart(p part, maySplit bool) error {
	done, err := s.attemptWithRetries(p)
	for maySplit && !p.Single {
		failedRows, found := errors.AsType[failedRowsError](err)
		if !found || len(p.checkpoint.FailedRows)+len(failedRows) > maxFailedRowsPerPart {
			break
		}
		p.checkpoint.FailedRows = append(p.checkpoint.FailedRows, failedRows...)
		done, err = s.attemptWithRetries(p)
	}
	switch {
	case err == nil:
		s.addResult(p.Through, done.Rows, p.checkpoint.FailedRows, done.FailedRows)
		s.partIndex++
		s.partRows = min(2*s.partRows, int64(cmp.Or(s.ChunkSize, s.partSizer.rows)))
	case errors.Is(err, errAppliedEarlier):
		return s.adoptCheckpoints()
	case !maySplit || s.chunk.Single || !s.isDataError(err):
		return err
	case p.Single:
		s.unrecordedFailures = append(s.unrecordedFailures, FailedRow{p.Through, clip(err.Error())})
		s.nextAfter = p.Through
	case p.Rows == 0:
		return err
	default:
		s.partRows = max(1, p.Rows/2)
	}
	return nil
}

func (s *chunkSplitter) addResult(through Key, rowCount int64, failedRows ...[]FailedRow) {
	s.total.Rows += rowCount
	s.total.FailedRows = append(s.total.FailedRows, slices.Concat(failedRows...)...)
	s.recordedThrough, s.nextAfter, s.unrecordedFailures = through, through, nil
	s.finished = through.Equal(s.chunk.Through)
}

// attemptWithRetries repeats a part after deadlocks and lost connections.
func (s *chunkSplitter) attemptWithRetries(p part) (done applied, err error) {
	isRetryable := func(err error) bool { return pool.Transient(err) && s.isRepeatable(err) }
	err = retryIf(s.winding, patiently, isRetryable, func() (err error) {
		p.FailedBefore = s.chunk.FailedBefore
		began := time.Now()
		done, err = s.attemptPart(p)
		s.addSample(p, done, time.Since(began), err)
		s.chunk.FailedBefore = s.chunk.FailedBefore || errors.Is(err, pool.ErrConflict)
		return err
	})
	return done, err
}

func (s *chunkSplitter) addSample(p part, done applied, duration time.Duration, err error) {
	s.duration += duration
	timedOut := s.ChunkTimeout > 0 && duration >= s.ChunkTimeout
	if (err == nil || timedOut) && p.Rows > 0 && p.checkpoint.State != stateCopied {
		cost := sample{int(p.Rows), done.size, duration}
		s.samples, s.partSizer = append(s.samples, cost), s.partSizer.after(cost)
	}
}

// isRepeatable reports whether another attempt after err cannot write twice, or is allowed to.
func (r *run) isRepeatable(err error) bool {
	if _, fatal := errors.AsType[fatalError](err); fatal {
		return false
	}
	if r.recorder != nil {
		return r.Idempotent || !errors.Is(err, pool.ErrPartialWrite) // the checkpoint settles any other outcome
	}
	return r.Idempotent || !errors.Is(err, pool.ErrUnknownOutcome)
}

func (r *run) isDataError(err error) bool {
	if failure, fromCell := errors.AsType[cellError](err); fromCell {
		return r.Idempotent && !errors.Is(failure.error, ErrCellUnavailable)
	}
	_, isData := errors.AsType[dataError](err)
	_, hasFailedRows := errors.AsType[failedRowsError](err)
	return r.sql != nil && r.isRepeatable(err) && (isData || hasFailedRows || errors.Is(err, pool.ErrInvalidData))
}

// adoptCheckpoints continues after the parts that an earlier attempt or run has committed.
func (s *chunkSplitter) adoptCheckpoints() error {
	var committed []checkpoint
	err := persist(s.winding, patiently, func() error {
		committed = nil
		return s.sql.log.scanCheckpoints(s.winding, s.position, s.chunk.Number, s.chunk.Number, func(c checkpoint) { committed = append(committed, c) })
	})
	if err != nil {
		return err
	} else if len(committed) <= s.partIndex {
		return fatalError{errRecordTaken}
	}
	for _, c := range committed[s.partIndex:] {
		// Parts before the chunk's range belong to the chunk whose number a gap continues.
		if !c.Range.After.Equal(s.recordedThrough) {
			s.partIndex++
			continue
		}
		if c.State == stateStarted {
			return fmt.Errorf("a procedure committed inside the transaction of %s, which then failed: %w; repair those rows, and remove COMMIT and DDL from the procedure",
				c.Range.Describe(namesOf(s.table.key)), pool.ErrPartialWrite)
		}
		done := applied{Rows: c.Rows}
		if c.State == stateCopied {
			p := part{s.chunk, c}
			p.Range = c.Range
			if done, err = s.attemptWithRetries(p); err != nil {
				return err
			}
		}
		s.addResult(c.Range.Through, done.Rows, c.FailedRows, done.FailedRows)
		s.partIndex++
		s.partRows = int64(cmp.Or(s.ChunkSize, s.partSizer.rows))
	}
	return nil
}
