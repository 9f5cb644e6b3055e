package batch

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/scheduld/scheduld/internal/sqlitefile"
)

// A LocalLedger is a [Ledger] for one host, in a SQLite file. It takes one run of
// a job at a time, also among processes.
type LocalLedger struct {
	path string
	*store
}

// OpenLedger opens or creates the file. Its folder must exist.
func OpenLedger(ctx context.Context, path string) (*LocalLedger, error) {
	db, err := sqlitefile.Open(ctx, path, migrations())
	if err != nil {
		return nil, err
	}
	return &LocalLedger{path, newStore(db)}, nil
}

// Close closes the file.
func (l *LocalLedger) Close() error { return l.db.Close() }

// Join implements [Ledger].
func (l *LocalLedger) Join(ctx context.Context, job string) (leave func(), err error) {
	if leave, err = lockJob(l.path+".lock", job); err != nil {
		return nil, err
	}
	err = l.transact(ctx, soon, func(tx *storeTx) {
		tx.exec(`UPDATE chunks SET state = 'waiting' WHERE state = 'claimed' AND pass = (SELECT id FROM passes WHERE job = ?)`, job)
	})
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// Latest implements [Ledger].
func (l *LocalLedger) Latest(ctx context.Context, job string) (*Pass, error) {
	p := &Pass{Job: job}
	err := l.transact(ctx, readOnly, func(tx *storeTx) {
		tx.get(`SELECT id, definition, checkpointed, ended FROM passes WHERE job = ?`, []any{job}, &p.ID, asJSON{&p.Definition}, &p.Checkpointed, &p.Ended)
		var t TableState
		for range tx.each(`
			SELECT name, key_columns, cursor_key, end_key, planned, done, count(*) FILTER (WHERE state <> 'failed'),
				count(*) FILTER (WHERE state = 'failed' AND NOT single), count(*) FILTER (WHERE state = 'failed' AND single)
			FROM tables LEFT JOIN chunks USING (pass, position) WHERE pass = ? GROUP BY position ORDER BY position`, []any{p.ID},
			&t.Name, asJSON{&t.KeyColumns}, asJSON{&t.Cursor}, asJSON{&t.End}, &t.Planned, &t.Done, &t.Open, &t.FailedChunks, &t.FailedRows) {
			p.Tables, t = append(p.Tables, t), TableState{}
		}
	})
	if err != nil || p.ID == "" {
		return nil, err
	}
	return p, nil
}

// Begin implements [Ledger].
func (l *LocalLedger) Begin(ctx context.Context, p Pass) error {
	return l.transact(ctx, durably, func(tx *storeTx) {
		tx.exec(`DELETE FROM passes WHERE job = ?`, p.Job)
		tx.exec(`INSERT INTO passes (id, job, definition, checkpointed) VALUES (?, ?, ?, ?)`, p.ID, p.Job, asJSON{p.Definition}, p.Checkpointed)
		for i, t := range p.Tables {
			tx.exec(`INSERT INTO tables (pass, position, name, key_columns, end_key, cursor_key, last_chunk, planned, done) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
				p.ID, i, t.Name, asJSON{t.KeyColumns}, asJSON{t.End}, asJSON{t.Cursor}, t.LastChunk, t.Planned, t.Done)
		}
		for _, c := range p.Pending {
			insertChunk(tx, c, "waiting", c.LastError)
		}
		if p.Checkpointed {
			tx.exec(`INSERT INTO unpruned VALUES (?, ?)`, p.ID, p.Job)
		}
	})
}

// Reopen implements [Ledger].
func (l *LocalLedger) Reopen(ctx context.Context, pass string) error {
	return l.transact(ctx, durably, func(tx *storeTx) {
		tx.exec(`UPDATE chunks SET state = 'waiting' WHERE pass = ? AND state = 'failed'`, pass)
		tx.exec(`UPDATE passes SET ended = 0 WHERE id = ?`, pass)
	})
}

// End implements [Ledger].
func (l *LocalLedger) End(ctx context.Context, pass string) error {
	return l.transact(ctx, durably, func(tx *storeTx) { tx.exec(`UPDATE passes SET ended = 1 WHERE id = ?`, pass) })
}

// Plan implements [Ledger].
func (l *LocalLedger) Plan(ctx context.Context, c Chunk) (t TableState, err error) {
	err = l.transact(ctx, soon, func(tx *storeTx) {
		if !tx.get(`SELECT name, key_columns, cursor_key, end_key, planned, done FROM tables WHERE pass = ? AND position = ?`, []any{c.Pass, c.Table},
			&t.Name, asJSON{&t.KeyColumns}, asJSON{&t.Cursor}, asJSON{&t.End}, &t.Planned, &t.Done) {
			tx.fail(fmt.Errorf("pass %s has been replaced", c.Pass))
		}
		if !t.Cursor.Equal(c.After) {
			return
		}
		t.Cursor, t.Planned = c.Through, t.Planned+c.Rows
		tx.exec(`UPDATE tables SET cursor_key = ?, planned = ? WHERE pass = ? AND position = ?`, asJSON{t.Cursor}, t.Planned, c.Pass, c.Table)
		if c.NeedsClaim() {
			addChunk(tx, c, "waiting", "")
		}
	})
	return t, err
}

func addChunk(tx *storeTx, c Chunk, state, failure string) {
	tx.get(`UPDATE tables SET last_chunk = last_chunk + 1 WHERE pass = ? AND position = ? RETURNING last_chunk`, []any{c.Pass, c.Table}, &c.Number)
	insertChunk(tx, c, state, failure)
}

func insertChunk(tx *storeTx, c Chunk, state, failure string) {
	tx.exec(`INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?)`, c.Pass, c.Table, state, c.Number, asJSON{c.Range}, c.Single, c.Rows, failure)
}

// Claim implements [Ledger].
func (l *LocalLedger) Claim(ctx context.Context, pass string, table int) (*Chunk, error) {
	c, found := &Chunk{Pass: pass, Table: table}, false
	err := l.transact(ctx, eventually, func(tx *storeTx) {
		found = tx.get(`
			UPDATE chunks SET state = 'claimed' WHERE pass = ?1 AND position = ?2 AND state = 'waiting'
				AND number = (SELECT min(number) FROM chunks WHERE pass = ?1 AND position = ?2 AND state = 'waiting')
			RETURNING number, bounds, size, error <> ''`, []any{pass, table}, &c.Number, asJSON{&c.Range}, &c.Rows, &c.FailedBefore)
	})
	if err != nil || !found {
		return nil, err
	}
	return c, nil
}

// Finish implements [Ledger].
func (l *LocalLedger) Finish(ctx context.Context, c Chunk, o Outcome) error {
	const claim = ` WHERE pass = ?1 AND position = ?2 AND state = 'claimed' AND number = ?3`
	return l.transact(ctx, soon, func(tx *storeTx) {
		if o.Error != "" {
			tx.exec(`UPDATE chunks SET state = 'failed', error = ?4`+claim, c.Pass, c.Table, c.Number, o.Error)
		} else if tx.get(`DELETE FROM chunks`+claim+` RETURNING number`, []any{c.Pass, c.Table, c.Number}, &c.Number) {
			tx.exec(`UPDATE tables SET done = done + ? WHERE pass = ? AND position = ?`, o.Rows, c.Pass, c.Table)
			for _, row := range o.FailedRows {
				addChunk(tx, Chunk{Pass: c.Pass, Table: c.Table, Through: row.Key, Single: true, Rows: 1}, "failed", row.Error)
			}
		}
	})
}

// ListChunks implements [Ledger].
func (l *LocalLedger) ListChunks(ctx context.Context, pass string) (chunks []Chunk, err error) {
	err = l.transact(ctx, readOnly, func(tx *storeTx) {
		c := Chunk{Pass: pass}
		for range tx.each(`SELECT position, number, bounds, size, error FROM chunks WHERE pass = ? ORDER BY position, number`, []any{pass},
			&c.Table, &c.Number, asJSON{&c.Range}, &c.Rows, &c.LastError) {
			chunks, c = append(chunks, c), Chunk{Pass: pass}
		}
	})
	return chunks, err
}

// Failures implements [Ledger].
func (l *LocalLedger) Failures(ctx context.Context, job string, limit int) (failures []Failure, err error) {
	if limit <= 0 {
		limit = -1
	}
	err = l.transact(ctx, readOnly, func(tx *storeTx) {
		var f Failure
		for range tx.each(`
			SELECT name, key_columns, bounds, size, error FROM chunks JOIN tables USING (pass, position)
			WHERE pass = (SELECT id FROM passes WHERE job = ?) AND error <> '' ORDER BY position, number LIMIT ?`, []any{job, limit},
			&f.Table, asJSON{&f.KeyColumns}, asJSON{&f.Range}, &f.Rows, &f.Error) {
			failures, f = append(failures, f), Failure{}
		}
	})
	return failures, err
}

// Prune implements [Ledger]. No other run can be at work, so a pass is spent once it is replaced or complete.
func (l *LocalLedger) Prune(ctx context.Context, job string, drop func(pass string) error) error {
	for {
		var pass sql.NullString
		err := l.transact(ctx, readOnly, func(tx *storeTx) {
			tx.get(`
				SELECT pass FROM unpruned u WHERE job = ? AND NOT EXISTS (SELECT 1 FROM passes WHERE id = u.pass AND NOT ended)
					AND NOT EXISTS (SELECT 1 FROM chunks WHERE pass = u.pass) LIMIT 1`, []any{job}, &pass)
		})
		if err != nil || !pass.Valid {
			return err
		}
		if err := drop(pass.String); err != nil {
			return err
		}
		if err := l.transact(ctx, soon, func(tx *storeTx) { tx.exec(`DELETE FROM unpruned WHERE pass = ?`, pass) }); err != nil {
			return err
		}
	}
}
