package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/jobs/pool"
)

// A passRecord is the latest pass of one SQL batch, as stored in the database that it writes to.
// With its checkpoints it is authoritative: each run rebuilds the ledger from them.
type passRecord struct {
	// stored is the row as it was last read or written. Its payload is nil for a new record.
	stored storedRow

	// ID, Schedule and Source tell apart the batches that have the same work digest.
	ID       string `json:"id"`
	Schedule string `json:"schedule"`
	// Source is nil if rows are read from this same database.
	Source *databaseIdentity `json:"source"`

	Pass string `json:"pass"`
	// Sequence counts the batch's passes.
	Sequence   int64             `json:"sequence"`
	Slot       time.Time         `json:"slot"`
	Definition map[string]string `json:"definition"`
	Tables     []recordedTable   `json:"tables"`
	Ended      bool              `json:"ended"`
	// ImportedPass is the pass in format 1 that this one continues.
	ImportedPass string `json:"imported_pass,omitempty"`
	// Owner names the job and host of the latest run.
	Owner string `json:"owner"`
}

type recordedTable struct {
	Name       string   `json:"name"`
	KeyColumns []string `json:"key_columns"`
	End        Key      `json:"end"`
	// The counts are set when the pass ends.
	FailedChunks int64 `json:"failed_chunks"`
	FailedRows   int64 `json:"failed_rows"`
}

func (r *passRecord) setPass(p *Pass) {
	r.Tables, r.Ended = nil, p.Ended
	for _, t := range p.Tables {
		r.Tables = append(r.Tables, recordedTable{t.Name, t.KeyColumns, t.End, t.FailedChunks, t.FailedRows})
	}
}

// getPass returns the pass without its progress.
func (r *passRecord) getPass() *Pass {
	p := &Pass{Definition: r.Definition, Ended: r.Ended}
	for _, t := range r.Tables {
		p.Tables = append(p.Tables, TableState{Name: t.Name, KeyColumns: t.KeyColumns, End: t.End, FailedChunks: t.FailedChunks, FailedRows: t.FailedRows})
	}
	return p
}

func (r *passRecord) getHeartbeatKey() rowKey {
	return rowKey{r.stored.Pass, heartbeatIndex, r.stored.Chunk}
}

// readRecords returns those of all batches with that work digest.
func (s checkpointStore) readRecords(ctx context.Context, workDigest string) (records []*passRecord, err error) {
	err = scanRows(ctx, s.db, s.newSelect().whereTable(workDigest, recordIndex), func(row storedRow) error {
		record := &passRecord{stored: row}
		records = append(records, record)
		return json.Unmarshal(row.payload, record)
	})
	return records, err
}

// allocateRecordKey returns the same key to runs that start one batch at once, so that only one can insert it.
func allocateRecordKey(workDigest string, r *passRecord, existing []*passRecord) rowKey {
	variant := []any{r.ID, r.Schedule}
	if r.Source != nil {
		variant = append(variant, r.Source.Name, r.Source.Instance)
	}
	number, _ := strconv.ParseInt(hashValues(variant...)[:12], 16, 64) // it is hexadecimal
	for slices.ContainsFunc(existing, func(other *passRecord) bool { return other.stored.Chunk == number }) {
		number++
	}
	return rowKey{workDigest, recordIndex, number}
}

// writeRecord replaces the record, and runs change in the same transaction. It waits for the
// chunks in flight, and returns errRecordTaken if another run has written the record since it was read.
func (s checkpointStore) writeRecord(ctx context.Context, record *passRecord, runToken string, change func(context.Context, *pool.Tx) error) error {
	payload, _ := json.Marshal(record) // it is plain data
	updated := storedRow{record.stored.rowKey, runToken, payload}
	isSameRow := func(a, b storedRow) bool { return a.job == b.job && bytes.Equal(a.payload, b.payload) }
	write := func(ctx context.Context, tx *pool.Tx) error {
		current, err := readRow(ctx, tx, s.newSelect().whereRow(updated.rowKey).forUpdate())
		switch {
		case err != nil:
		case current == nil && record.stored.payload == nil:
			err = s.insertRow(ctx, tx, updated)
		case current != nil && isSameRow(*current, updated):
			return nil // the reply to an earlier COMMIT was lost
		case current != nil && isSameRow(*current, record.stored):
			err = s.updateRow(ctx, tx, updated)
		default:
			err = errRecordTaken
		}
		if errors.Is(err, pool.ErrDuplicate) {
			return errRecordTaken
		} else if err != nil {
			return err
		}
		return change(ctx, tx)
	}
	err := persist(ctx, patiently, func() error { return s.db.Transact(ctx, pool.TxOptions{LockWait: time.Second}, write) })
	if err == nil {
		record.stored = updated
	}
	return err
}

const (
	heartbeatInterval = time.Second
	// heartbeatTimeout is how long a heartbeat must stand still before another run takes over.
	heartbeatTimeout = 5 * time.Second
)

// waitUntilAbandoned returns [ErrBusy] if the record's owner is still running. It compares no clocks.
func (s checkpointStore) waitUntilAbandoned(ctx context.Context, record *passRecord) error {
	var firstHeartbeat *storedRow
	for deadline := time.Now().Add(heartbeatTimeout); time.Now().Before(deadline); {
		heartbeat, err := readRow(ctx, s.db, s.newSelect().whereRow(record.getHeartbeatKey()))
		switch {
		case err != nil || heartbeat == nil:
			return err
		case firstHeartbeat == nil:
			firstHeartbeat = heartbeat
		case !bytes.Equal(heartbeat.payload, firstHeartbeat.payload):
			return fmt.Errorf("%w: %s", ErrBusy, record.Owner)
		}
		if !backoff.Sleep(ctx, heartbeatInterval/10) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (s checkpointStore) resetHeartbeat(ctx context.Context, tx pool.Querier, key rowKey, runToken string) error {
	if err := execute(ctx, tx, s.newQuery("DELETE FROM ", checkpointTable).whereRow(key).statement()); err != nil {
		return err
	}
	return s.insertRow(ctx, tx, storedRow{key, runToken, []byte(runToken)})
}

// startHeartbeat advances the run's heartbeat until stop, which removes it. Its errors are
// ignored: a missed heartbeat only lets another run take over, and checkOwnership makes that safe.
func (s checkpointStore) startHeartbeat(ctx context.Context, key rowKey, runToken string) (stop func()) {
	const statementTimeout = 2 * time.Second
	executeOnOwnRow := func(q *query) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementTimeout)
		defer cancel()
		_ = execute(ctx, s.db, q.whereRow(key).write(" AND job = ").bind(runToken).statement())
	}
	running, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for count := 0; backoff.Sleep(running, heartbeatInterval); count++ {
			executeOnOwnRow(s.newQuery("UPDATE ", checkpointTable, " SET receipt = ").bind(fmt.Append(nil, count)))
		}
		executeOnOwnRow(s.newQuery("DELETE FROM ", checkpointTable))
	}()
	return func() {
		cancel()
		<-stopped
	}
}
