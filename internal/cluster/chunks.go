package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"

	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

type chunkKey struct {
	table  int
	number int64
}

const whereChunk = whereTable + ` AND chunk = ?`

// lockTable returns a table's state, and the number of its last chunk.
func (l *Ledger) lockTable(d *db, c batch.Chunk) (t batch.TableState, last int64) {
	for _, r := range d.query(`SELECT shape, cursor_key, planned, done, last_chunk FROM scheduld_tables`+whereTable+` FOR UPDATE`, l.opts.Name, c.Pass, c.Table) {
		return readTable(r), r.number()
	}
	d.fail(fmt.Errorf("pass %s has been replaced", c.Pass))
	return t, 0
}

func (l *Ledger) addChunk(d *db, c batch.Chunk, state string, failure any) {
	d.exec(`INSERT INTO scheduld_chunks (cluster, pass, place, chunk, state, bounds, single, size, failure) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		l.opts.Name, c.Pass, c.Table, c.Number, state, AsJSON(c.Range), flag(c.Single), c.Rows, failure)
}

// Plan implements [batch.Ledger].
func (l *Ledger) Plan(ctx context.Context, c batch.Chunk) (t batch.TableState, err error) {
	err = l.change(ctx, func(d *db) {
		if t, c.Number = l.lockTable(d, c); !t.Cursor.Equal(c.After) {
			return
		}
		t.Cursor, t.Planned, c.Number = c.Through, t.Planned+c.Rows, c.Number+1
		d.exec(`UPDATE scheduld_tables SET cursor_key = ?, planned = ?, last_chunk = ?`+whereTable, AsJSON(t.Cursor), t.Planned, c.Number, l.opts.Name, c.Pass, c.Table)
		if c.NeedsClaim() {
			l.addChunk(d, c, "waiting", nil)
		}
	})
	return t, err
}

// Claim implements [batch.Ledger].
func (l *Ledger) Claim(ctx context.Context, pass string, table int) (*batch.Chunk, error) {
	chunk, _, err := l.ClaimWithin(ctx, pass, table, batch.Limits{})
	return chunk, err
}

// A holdError rolls a claim back.
type holdError string

func (e holdError) Error() string { return string(e) }

// ClaimWithin implements [batch.SharedLedger].
func (l *Ledger) ClaimWithin(ctx context.Context, pass string, table int, limits batch.Limits) (chunk *batch.Chunk, hold string, err error) {
	l.claiming.Lock()
	defer l.claiming.Unlock()
	// This is read first, so that a chunk which is finished meanwhile is not taken for one that was never begun.
	working := maps.Collect(l.working.Range)
	for again := true; again; again = errors.Is(err, pool.ErrDuplicate) { // another host took the seat
		err = l.change(ctx, func(d *db) { chunk = l.claimChunk(d, batch.Chunk{Pass: pass, Table: table}, limits, working) })
	}
	if held, ok := errors.AsType[holdError](err); ok {
		return nil, string(held), nil
	} else if err != nil || chunk == nil {
		return nil, "", err
	}
	l.working.Store(chunkKey{table, chunk.Number}, nil)
	return chunk, "", nil
}

const chunkColumns = `chunk, size, bounds, failure`

func readChunk(r *row, c batch.Chunk) *batch.Chunk {
	c.Number, c.Rows = r.number(), r.number()
	r.json(&c.Range)
	c.FailedBefore = r.text() != ""
	return &c
}

func (l *Ledger) claimChunk(d *db, of batch.Chunk, limits batch.Limits, working map[any]any) *batch.Chunk {
	table := []any{l.opts.Name, of.Pass, of.Table}
	claimed := d.query(`SELECT holder, seat, `+chunkColumns+` FROM scheduld_chunks`+whereTable+` AND state = 'claimed'`, table...)
	taken := map[int]bool{}
	for _, r := range claimed {
		mine := r.text() == l.run.ID
		taken[int(r.number())-1] = true
		c := readChunk(r, of)
		if _, known := working[chunkKey{c.Table, c.Number}]; mine && !known {
			return c // the reply to its claim was lost
		}
	}
	var seat any
	if limits.Concurrency > 0 {
		if len(claimed) >= limits.Concurrency {
			d.fail(holdError(fmt.Sprintf("%d cells are at work in the cluster, and concurrency is %d", len(claimed), limits.Concurrency)))
			return nil
		}
		free := rand.N(limits.Concurrency)
		for taken[free] {
			free = (free + 1) % limits.Concurrency
		}
		seat = free + 1
	}
	waiting := d.query(`SELECT `+chunkColumns+` FROM scheduld_chunks`+whereTable+` AND state = 'waiting' ORDER BY chunk LIMIT 1 FOR UPDATE SKIP LOCKED`, table...)
	if len(waiting) == 0 {
		return nil
	}
	c := readChunk(waiting[0], of)
	if limits.MaxRate > 0 {
		l.borrowRows(d, c, limits.MaxRate)
	}
	d.exec(`UPDATE scheduld_chunks SET state = 'claimed', token = ?, holder = ?, seat = ?`+whereChunk, l.run.lease.token, l.run.ID, seat, l.opts.Name, c.Pass, c.Table, c.Number)
	return c
}

// borrowRows adds a chunk to the rows that all hosts have started ahead of the rate, once those before it are paid for.
func (l *Ledger) borrowRows(d *db, c *batch.Chunk, rate float64) {
	const creditSeconds, owed = 0.1, `debt - ? * ({now} - debt_at)`
	perMicrosecond := rate / 1e6
	if !d.exec(`UPDATE scheduld_passes SET debt = GREATEST(?, `+owed+`) + ?, debt_at = {now}`+wherePass+` AND `+owed+` <= 0`,
		-rate*creditSeconds, perMicrosecond, c.Rows, l.opts.Name, c.Pass, perMicrosecond) {
		d.fail(holdError(fmt.Sprintf("max_rate is %v rows a second, for the whole cluster", rate)))
	}
}

// Finish implements [batch.Ledger]. It does nothing if the chunk has gone to another host.
func (l *Ledger) Finish(ctx context.Context, c batch.Chunk, o batch.Outcome) error {
	const mine = whereChunk + ` AND state = 'claimed' AND holder = ?`
	key := []any{l.opts.Name, c.Pass, c.Table, c.Number, l.run.ID}
	err := l.change(ctx, func(d *db) {
		if o.Error != "" {
			d.exec(`UPDATE scheduld_chunks SET state = 'failed', seat = NULL, failure = ?`+mine, append([]any{AsJSON(o.Error)}, key...)...)
			return
		}
		if !d.exec(`DELETE FROM scheduld_chunks`+mine, key...) {
			return
		}
		d.exec(`UPDATE scheduld_tables SET done = done + ?, last_chunk = last_chunk + ?`+whereTable, o.Rows, len(o.FailedRows), l.opts.Name, c.Pass, c.Table)
		if len(o.FailedRows) == 0 {
			return
		}
		_, last := l.lockTable(d, c)
		for i, row := range o.FailedRows {
			number := last - int64(len(o.FailedRows)-1-i)
			l.addChunk(d, batch.Chunk{Pass: c.Pass, Table: c.Table, Number: number, Through: row.Key, Single: true, Rows: 1}, "failed", AsJSON(row.Error))
		}
	})
	if err == nil {
		l.working.Delete(chunkKey{c.Table, c.Number})
	}
	return err
}
