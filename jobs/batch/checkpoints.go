package batch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/scheduld/scheduld/jobs/pool"
)

// checkpointTable is in the database that an SQL batch writes to. It has three kinds of rows:
//
//	kind        pass          table_index     chunk            job        receipt
//	checkpoint  the pass id   from 0          number and part  job name   a checkpoint, as JSON
//	record      work digest   recordIndex     record number    run token  a passRecord, as JSON
//	heartbeat   work digest   heartbeatIndex  record number    run token  a counter
//
// They share one table so that a backup holds all of them or none, and one grant covers them.
const checkpointTable = "scheduld_checkpoints"

const (
	recordIndex    = -1
	heartbeatIndex = -2
	// partBits is the number of low bits in the chunk column that hold a checkpoint's part index.
	partBits = 28
)

// A rowKey is the primary key of a row in checkpointTable.
type rowKey struct {
	Pass       string `json:"pass"`
	TableIndex int    `json:"table_index"`
	Chunk      int64  `json:"chunk"`
}

// A storedRow is a row of checkpointTable.
type storedRow struct {
	rowKey
	job     string
	payload []byte
}

// A checkpointStore reads and writes checkpointTable.
type checkpointStore struct{ db *pool.Pool }

// createTable needs no CREATE privilege if the table exists.
func (s checkpointStore) createTable(ctx context.Context) error {
	probe := pool.Statement{SQL: "SELECT receipt FROM " + checkpointTable + " WHERE 1 = 0"}
	if execute(ctx, s.db, probe) != nil {
		// If this fails, another run may have just created it.
		createErr := execute(ctx, s.db, pool.Statement{SQL: getDialect(s.db).getCheckpointTableDDL()})
		if err := execute(ctx, s.db, probe); err != nil {
			return describeTableError(cmp.Or(createErr, err))
		}
	}
	return checkRollsBack(ctx, s.db, checkpointTable)
}

func describeTableError(err error) error {
	return fmt.Errorf(`cannot use the table %s: %w; let the pool's user create, read and write it, or set checkpoint = "local", which may repeat a chunk`, checkpointTable, err)
}

func (s checkpointStore) newQuery(parts ...string) *query {
	return newQuery(s.db.Kind()).write(parts...)
}

func (q *query) whereTable(pass string, tableIndex int) *query {
	return q.write(" WHERE pass = ").bind(pass).write(" AND table_index = ").bind(tableIndex)
}

func (q *query) whereRow(key rowKey) *query {
	return q.whereTable(key.Pass, key.TableIndex).write(" AND chunk = ").bind(key.Chunk)
}

func (s checkpointStore) insertRow(ctx context.Context, db pool.Querier, row storedRow) error {
	q := s.newQuery("INSERT INTO ", checkpointTable, " (pass, table_index, chunk, job, receipt) VALUES (")
	values := []any{row.Pass, row.TableIndex, row.Chunk, truncateJobName(row.job), row.payload}
	return execute(ctx, db, q.each(len(values), ", ", func(i int) { q.bind(values[i]) }).write(")").statement())
}

func truncateJobName(job string) string { return fmt.Sprintf("%.60s", job) }

func (s checkpointStore) updateRow(ctx context.Context, db pool.Querier, row storedRow) error {
	q := s.newQuery("UPDATE ", checkpointTable, " SET job = ").bind(truncateJobName(row.job)).write(", receipt = ").bind(row.payload)
	return execute(ctx, db, q.whereRow(row.rowKey).statement())
}

func (s checkpointStore) newSelect() *query {
	return s.newQuery("SELECT pass, table_index, chunk, job, receipt FROM ", checkpointTable)
}

// scanRows calls visit with each row of a query that newSelect began.
func scanRows(ctx context.Context, db pool.Querier, q *query, visit func(storedRow) error) error {
	_, err := db.Query(ctx, q.statement(), func(row pool.Row) error {
		v := row.Values
		return visit(storedRow{rowKey{v[0].String(), int(v[1].Int()), v[2].Int()}, v[3].String(), append([]byte(nil), v[4].Bytes...)})
	})
	return err
}

// readRow returns nil if a query that newSelect began finds no row.
func readRow(ctx context.Context, db pool.Querier, q *query) (found *storedRow, err error) {
	err = scanRows(ctx, db, q, func(row storedRow) error {
		found = &row
		return nil
	})
	return found, err
}

func (s checkpointStore) deleteCheckpoints(ctx context.Context, db pool.Querier, pass string) error {
	return execute(ctx, db, s.newQuery("DELETE FROM ", checkpointTable, " WHERE pass = ").bind(pass).statement())
}

// A checkpoint records one committed part of a chunk. Most chunks have one part.
type checkpoint struct {
	chunkNumber int64
	partIndex   int

	State checkpointState `json:"state"`
	// Range starts where the previous part's ends. It includes FailedRows.
	Range      Range       `json:"range"`
	Rows       int64       `json:"rows"`
	FailedRows []FailedRow `json:"failed_rows,omitempty"`
	// RowDigests is set in stateCopied.
	RowDigests rowDigests `json:"row_digests,omitempty"`
	Sample     *rowSample `json:"sample,omitempty"`
}

type checkpointState string

const (
	// stateStarted is only ever committed by a procedure that ends the chunk's transaction.
	stateStarted checkpointState = "started"
	// stateCopied means that the rows are in the target, and may still be in the source.
	stateCopied checkpointState = "copied"
	stateDone   checkpointState = "done"
)

// A checkpointLog holds the checkpoints of one pass, on behalf of one run.
type checkpointLog struct {
	checkpointStore
	job, pass string
	// The record at recordKey holds runToken for as long as this run may write.
	recordKey rowKey
	runToken  string
}

var (
	errAppliedEarlier = errors.New("the chunk has been applied")
	errRecordTaken    = errors.New("another run has taken over this batch, or its record in " + checkpointTable + " is gone")
)

// checkOwnership keeps any other run from taking over the pass until tx ends.
func (l *checkpointLog) checkOwnership(ctx context.Context, tx pool.Querier) error {
	q := l.newQuery("SELECT job FROM ", checkpointTable).whereRow(l.recordKey).write(getDialect(l.db).getShareLockClause())
	tokens, err := fetchColumn(ctx, tx, q.statement().SQL, q.args...)
	if err == nil && (len(tokens) == 0 || tokens[0] != l.runToken) {
		return fatalError{errRecordTaken}
	}
	return err
}

func (l *checkpointLog) encodeCheckpoint(tableIndex int, c checkpoint) storedRow {
	payload, _ := json.Marshal(c) // it is plain data
	return storedRow{rowKey{l.pass, tableIndex, c.chunkNumber<<partBits | int64(c.partIndex)}, l.job, payload}
}

// claimPart comes first in a part's transaction. If an earlier COMMIT of the part is
// still under way, the insert waits for it, which a read would not.
func (l *checkpointLog) claimPart(ctx context.Context, tx pool.Querier, tableIndex int, c checkpoint) error {
	if err := l.checkOwnership(ctx, tx); err != nil {
		return err
	}
	err := l.insertRow(ctx, tx, l.encodeCheckpoint(tableIndex, c))
	if errors.Is(err, pool.ErrDuplicate) {
		return errAppliedEarlier
	}
	return err
}

func (l *checkpointLog) updateCheckpoint(ctx context.Context, db pool.Querier, tableIndex int, c checkpoint) error {
	return l.updateRow(ctx, db, l.encodeCheckpoint(tableIndex, c))
}

// scanCheckpoints visits those of the chunks firstChunk to lastChunk, in order.
func (l *checkpointLog) scanCheckpoints(ctx context.Context, tableIndex int, firstChunk, lastChunk int64, visit func(checkpoint)) error {
	const partMask = 1<<partBits - 1
	q := l.newSelect().whereTable(l.pass, tableIndex)
	q.write(" AND chunk BETWEEN ").bind(firstChunk << partBits).write(" AND ").bind(lastChunk<<partBits | partMask).write(" ORDER BY chunk")
	return scanRows(ctx, l.db, q, func(row storedRow) error {
		c := checkpoint{chunkNumber: row.Chunk >> partBits, partIndex: int(row.Chunk & partMask)}
		if err := json.Unmarshal(row.payload, &c); err != nil {
			return fmt.Errorf("checkpoint %d of pass %s is damaged: %w", row.Chunk, row.Pass, err)
		}
		visit(c)
		return nil
	})
}
