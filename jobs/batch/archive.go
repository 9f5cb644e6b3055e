package batch

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/scheduld/scheduld/jobs/pool"
)

// moveAcrossPools moves a part to another database. The rows stay locked from before they are
// read until they are deleted, and the copy commits first. After a crash between the two
// commits, the checkpoint is in stateCopied, and finishMove continues from there.
func (c *sqlCell) moveAcrossPools(ctx context.Context, t *table, p part) (done applied, err error) {
	var committed checkpoint
	r := newReader(t, p.Chunk, true)
	err = t.db.Transact(ctx, background, func(ctx context.Context, source *pool.Tx) error {
		if err := r.prefetch(ctx, source); err != nil {
			return err
		}
		asyncCommit := false
		committed, err = c.runPartTransaction(ctx, t, p, func(ctx context.Context, target *pool.Tx, result *checkpoint) (err error) {
			result.State = stateCopied
			if err := c.writeRows(ctx, source, target, t, r, p, result); err != nil {
				return err
			}
			if asyncCommit, err = c.checkSchemasUnchanged(forWriting(ctx, p.Chunk), source, target, t); err != nil || !asyncCommit {
				return err
			}
			return getDialect(c.target).requestDurableCommit(ctx, target)
		})
		if err != nil || !asyncCommit {
			return err
		}
		return getDialect(c.target).waitForDurableCommit(ctx, c.target)
	})
	if err != nil {
		return done, err
	}
	return applied{Rows: committed.Rows, size: r.size}, c.markMoved(ctx, p.Table, committed)
}

// markMoved records that the source has committed its DELETE.
func (c *sqlCell) markMoved(ctx context.Context, tableIndex int, moved checkpoint) error {
	if c.log == nil {
		return nil
	}
	moved.State, moved.RowDigests = stateDone, nil
	return c.log.updateCheckpoint(ctx, c.target, tableIndex, moved)
}

// checkSchemasUnchanged also reports whether a crash of the target could undo its COMMIT and keep the source's.
func (c *sqlCell) checkSchemasUnchanged(ctx context.Context, source, target pool.Querier, t *table) (asyncCommit bool, err error) {
	if _, err := t.schema.checkUnchanged(ctx, t.db, source, t.Name); err != nil || t.verifier == nil {
		return false, err
	}
	current, err := t.verifier.schema.checkUnchanged(ctx, c.target, target, t.verifier.targetTable)
	return current.storage.asyncCommit && !c.isOneServer(), err
}

// moveVerifiedRows inserts and deletes the rows, and then compares. So the comparison also sees
// what the DELETE's side effects did to the target. A difference rolls both transactions back.
func (c *sqlCell) moveVerifiedRows(ctx context.Context, source, target pool.Querier, t *table, rows Rows) error {
	encoded, err := t.verifier.encoder.encodeRows(rows)
	if err != nil {
		return err
	}
	if err := t.verifier.insertRows(ctx, target, rows, encoded); err != nil {
		return err
	}
	if err := c.deleteRows(ctx, source, t, rows); err != nil {
		return err
	}
	if err := getDialect(c.target).runDeferredConstraints(ctx, target); err != nil {
		return err
	}
	missing, err := t.verifier.findMissingRows(ctx, target, rows, encoded)
	if err == nil && missing != nil {
		return failedRowsError(missing)
	}
	return err
}

// finishMove deletes the copied rows that are still as they were copied, and reports the others.
func (c *sqlCell) finishMove(ctx context.Context, t *table, p part) (done applied, err error) {
	copied := p.checkpoint.RowDigests.indexByKey()
	deleteCopiedRows := func(ctx context.Context, source pool.Querier, rows Rows) error {
		rows = rows.filter(func(i int) bool {
			rowDigest, wasCopied := copied[digestOf(rows.key(i))]
			isUnchanged := wasCopied && rowDigest == rows.hashRow(i)
			if wasCopied && !isUnchanged {
				done.FailedRows = append(done.FailedRows, FailedRow{cloneKey(rows.key(i)), "it changed after it was copied, so it was not deleted: its copy is out of date"})
			}
			return isUnchanged
		})
		if t.verifier != nil && rows.Len() > 0 {
			encoded, err := t.verifier.encoder.encodeRows(rows)
			if err != nil {
				return err
			}
			missing, err := t.verifier.findMissingRows(ctx, c.target, rows, encoded)
			if err != nil {
				return err
			}
			done.FailedRows = append(done.FailedRows, missing...)
			rows = rows.excludeFailed(missing)
		}
		return c.deleteRows(forWriting(ctx, p.Chunk), source, t, rows)
	}
	if t.verifier != nil && t.verifier.schema.storage.asyncCommit && !c.isOneServer() {
		if err := getDialect(c.target).waitForDurableCommit(ctx, c.target); err != nil {
			return done, err
		}
	}
	err = t.db.Transact(ctx, background, func(ctx context.Context, source *pool.Tx) error {
		err := newReader(t.unfiltered(), p.Chunk, true).each(ctx, source, func(rows Rows) error { return deleteCopiedRows(ctx, source, rows) })
		if err == nil {
			_, err = t.schema.checkUnchanged(ctx, t.db, source, t.Name)
		}
		return err
	})
	if err != nil {
		return done, err
	}
	done.Rows = int64(len(copied) - len(done.FailedRows))
	p.checkpoint.Rows, p.checkpoint.FailedRows = done.Rows, slices.Concat(p.checkpoint.FailedRows, done.FailedRows)
	return done, c.markMoved(ctx, p.Table, p.checkpoint)
}

// rowDigests has, for each row, the digest of its key and that of all its values. It is a stored format.
type rowDigests []byte

const digestSize = 8

type digest [digestSize]byte

func (d rowDigests) appendRows(rows Rows) rowDigests {
	for i := range rows.Len() {
		keyDigest, rowDigest := digestOf(rows.key(i)), rows.hashRow(i)
		d = append(append(d, keyDigest[:]...), rowDigest[:]...)
	}
	return d
}

func (d rowDigests) indexByKey() map[digest]digest {
	rows := map[digest]digest{}
	for entry := range slices.Chunk(d, 2*digestSize) {
		if len(entry) == 2*digestSize {
			rows[digest(entry)] = digest(entry[digestSize:])
		}
	}
	return rows
}

func (r Rows) hashRow(i int) digest { return digestOf(r.whole(i)[:r.table.hashedColumnCount]) }

func digestOf(values []pool.Value) digest {
	sum := sha256.Sum256(appendValues(make([]byte, 0, 512), values))
	return digest(sum[:])
}

// appendValues appends an encoding that differs for any two lists of values.
func appendValues(encoded []byte, values []pool.Value) []byte {
	for _, v := range values {
		encoded = append(binary.AppendUvarint(append(encoded, byte(v.Type)), uint64(len(v.Bytes))), v.Bytes...)
	}
	return encoded
}
