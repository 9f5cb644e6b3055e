package batch

import (
	"context"
	"fmt"

	"github.com/scheduld/scheduld/jobs/pool"
)

// In format 1 the ledger held the bounds of each chunk. The database had only a row for each
// applied chunk, keyed by its plain number, with the row digests of a move as its payload.

// importFormat1Pass writes checkpoints for what the previous pass has done. unfinished lists its
// chunks that are not done according to the ledger, in order.
func (r *recorder) importFormat1Pass(ctx context.Context, tx pool.Querier, unfinished []Chunk) error {
	for tableIndex, state := range r.previous.Tables {
		var (
			checkpoints []checkpoint
			cursor      Key
		)
		addCheckpoint := func(c checkpoint) {
			c.chunkNumber = int64(len(checkpoints) + 1)
			checkpoints = append(checkpoints, c)
		}
		// This comes first, so that it has a number below any gap.
		addCheckpoint(checkpoint{State: stateDone, Rows: state.Done})
		for _, chunk := range unfinished {
			if chunk.Table != tableIndex {
				continue
			}
			if !chunk.Single {
				addCheckpoint(checkpoint{State: stateDone, Range: Range{After: cursor, Through: chunk.After}})
				cursor = chunk.Through
			}
			applied, err := r.fenceFormat1Chunk(ctx, tx, chunk)
			switch {
			case err != nil:
				return err
			case applied != nil && len(applied.payload) > 0:
				addCheckpoint(checkpoint{State: stateCopied, Range: chunk.Range, RowDigests: applied.payload})
			case applied != nil:
				addCheckpoint(checkpoint{State: stateDone, Range: chunk.Range, Rows: chunk.Rows})
			case chunk.Single:
				addCheckpoint(checkpoint{State: stateDone, Range: chunk.Range, FailedRows: []FailedRow{{chunk.Through, chunk.LastError}}})
			}
		}
		addCheckpoint(checkpoint{State: stateDone, Range: Range{After: cursor, Through: state.Cursor}})
		for _, c := range checkpoints {
			if err := r.log.insertRow(ctx, tx, r.log.encodeCheckpoint(tableIndex, c)); err != nil {
				return err
			}
		}
	}
	return nil
}

// fenceFormat1Chunk returns the chunk's row if it was applied. If not, it inserts one, which
// waits for a COMMIT that is under way and keeps a frozen host from applying the chunk later.
func (r *recorder) fenceFormat1Chunk(ctx context.Context, tx pool.Querier, chunk Chunk) (*storedRow, error) {
	key := rowKey{r.previous.ID, chunk.Table, chunk.Number}
	applied, err := readRow(ctx, tx, r.log.newSelect().whereRow(key).forUpdate())
	if err != nil || applied != nil {
		return applied, err
	}
	return nil, r.log.insertRow(ctx, tx, storedRow{key, r.Name, nil})
}

// checkNoFormat1Checkpoints rejects a first pass while the job has one whose ledger is missing.
func (r *recorder) checkNoFormat1Checkpoints(ctx context.Context) error {
	q := r.log.newSelect().write(" WHERE job = ").bind(truncateJobName(r.Name))
	row, err := readRow(ctx, r.Target, q.write(" AND table_index >= 0 AND pass NOT LIKE '", passIDPrefix, "%' LIMIT 1"))
	if row == nil {
		return err
	}
	return fmt.Errorf("%w: an earlier release began pass %s of this job, and kept its progress in another state directory or cluster; run the job there, or start over with --fresh, which applies the SQL to the finished rows again",
		ErrProgressLost, row.Pass)
}

// pruneFormat1Checkpoints is best effort: what is left is offered again after the next pass.
func (r *recorder) pruneFormat1Checkpoints(ctx context.Context) {
	_ = r.Ledger.Prune(ctx, r.Name, func(pass string) error {
		return r.Target.Transact(ctx, background, func(ctx context.Context, tx *pool.Tx) error { return r.log.deleteCheckpoints(ctx, tx, pass) })
	})
}
