package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/batch"
)

// checkpointLife is how long the checkpoints of a replaced pass are kept. They are what keeps out a host that wakes from a freeze.
const checkpointLife = 24 * time.Hour

// A Ledger is one run's [batch.SharedLedger].
type Ledger struct {
	*Cluster
	run *claim

	claiming sync.Mutex
	working  sync.Map // of chunkKey, from a claim until it is settled
}

// Ledger returns that of a run which has been admitted. For any other it can only be read.
func (c *Cluster) Ledger(run jobs.Run) *Ledger {
	l := &Ledger{Cluster: c}
	if k, admitted := c.claims.Load(run.ID); admitted {
		l.run = k.(*claim)
	}
	return l
}

// Hosts implements [batch.SharedLedger].
func (l *Ledger) Hosts() int { return l.View().daemons() }

// insist repeats work for as long as the lease rides out the trouble, unless the run is to end anyway.
func (l *Ledger) insist(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.run.lease, func() { cancel(context.Cause(l.run.lease)) })()
	// A frozen host keeps its locks for one lease.
	for limit := time.Now().Add(2*l.opts.Lease + answerLimit); ; {
		if err := try(ctx); !mayPass(err) || time.Now().After(limit) || !l.run.sleep(ctx, l.beat()/10) {
			return err
		}
	}
}

// change repeats a transaction until it is known to be done.
func (l *Ledger) change(ctx context.Context, fn func(*db)) error {
	return l.insist(ctx, func(ctx context.Context) error {
		return persist(ctx, func() error { return l.transact(ctx, fn) })
	})
}

func (l *Ledger) read(ctx context.Context, fn func(*db)) error {
	if l.run == nil {
		return l.ask(ctx, fn)
	}
	return l.insist(ctx, func(ctx context.Context) error { return l.probe(ctx, fn) })
}

// Join implements [batch.Ledger]. The gate has kept other runs out already.
func (l *Ledger) Join(context.Context, string) (leave func(), err error) {
	if l.run == nil {
		return nil, errors.New("the run holds no lease")
	}
	return l.leave, nil
}

func (l *Ledger) leave() {
	ctx, cancel := context.WithTimeout(l.running, store.Patience)
	defer cancel()
	l.working.Clear()
	_ = l.transact(ctx, func(d *db) { d.exec(freeChunks+`holder = ?`, l.opts.Name, l.run.ID) }) // or else the watcher does
}

// shape is the part of a table's state that does not change.
type shape struct {
	Name       string    `json:"name"`
	KeyColumns []string  `json:"key_columns"`
	End        batch.Key `json:"end"`
}

func readTable(r *row) (t batch.TableState) {
	var s shape
	r.json(&s)
	r.json(&t.Cursor)
	t.Name, t.KeyColumns, t.End, t.Planned, t.Done = s.Name, s.KeyColumns, s.End, r.number(), r.number()
	return t
}

const (
	wherePass  = ` WHERE cluster = ? AND pass = ?`
	whereTable = wherePass + ` AND place = ?`
)

// Latest implements [batch.Ledger]. It is one statement, so that a chunk which another host plans is seen whole or not at all.
func (l *Ledger) Latest(ctx context.Context, job string) (pass *batch.Pass, err error) {
	const count = `(SELECT count(*) FROM scheduld_chunks c WHERE c.cluster = t.cluster AND c.pass = t.pass AND c.place = t.place AND `
	err = l.read(ctx, func(d *db) {
		pass = nil
		for _, r := range d.query(`SELECT p.pass, checkpointed, ended, definition, shape, cursor_key, planned, done, `+
			count+`state IN ('waiting', 'claimed')), `+count+`state = 'failed' AND single = 0), `+count+`state = 'failed' AND single = 1)
			FROM scheduld_passes p JOIN scheduld_tables t ON t.cluster = p.cluster AND t.pass = p.pass
			WHERE p.cluster = ? AND job = ? AND replaced = 0 ORDER BY place`, l.opts.Name, job) {
			p := &batch.Pass{Job: job, ID: r.text(), Checkpointed: r.number() == 1, Ended: r.number() == 1}
			r.json(&p.Definition)
			t := readTable(r)
			t.Open, t.FailedChunks, t.FailedRows = r.number(), r.number(), r.number()
			pass = cmp.Or(pass, p)
			pass.Tables = append(pass.Tables, t)
		}
	})
	return pass, err
}

// lead comes first in what only a run's own host may do, and fails for one that wakes from a freeze
// to find its row closed. shared says whether other hosts are to join the run from now on.
func (l *Ledger) lead(d *db, shared bool) {
	if len(d.query(`SELECT 1 FROM scheduld_runs`+whereClaim+` AND status = 'running' FOR UPDATE`, l.key(l.run)...)) == 0 {
		d.fail(fmt.Errorf("%w: the cluster has given up on this run", jobs.ErrInterrupted))
	}
	d.exec(`UPDATE scheduld_runs SET shared = ?`+whereClaim, append([]any{flag(shared)}, l.key(l.run)...)...)
}

// Begin implements [batch.Ledger].
func (l *Ledger) Begin(ctx context.Context, p batch.Pass) error {
	name := l.opts.Name
	return l.change(ctx, func(d *db) {
		l.lead(d, true)
		for _, r := range d.query(`SELECT pass FROM scheduld_passes WHERE cluster = ? AND job = ? AND replaced = 0 FOR UPDATE`, name, p.Job) {
			old := r.text()
			if old == p.ID {
				return // only the reply was lost
			}
			d.exec(`DELETE FROM scheduld_tables`+wherePass, name, old)
			d.exec(`DELETE FROM scheduld_chunks`+wherePass, name, old)
			d.exec(`DELETE FROM scheduld_passes`+wherePass+` AND checkpointed = 0`, name, old)
			d.exec(`UPDATE scheduld_passes SET replaced = {now}`+wherePass, name, old)
		}
		d.exec(`INSERT INTO scheduld_passes (cluster, pass, job, definition, checkpointed) VALUES (?, ?, ?, ?, ?)`, name, p.ID, p.Job, AsJSON(p.Definition), flag(p.Checkpointed))
		for i, t := range p.Tables {
			d.exec(`INSERT INTO scheduld_tables (cluster, pass, place, shape, cursor_key, last_chunk, planned, done) VALUES (?, ?, ?, ?, ?, ?, ?, ?)`,
				name, p.ID, i, AsJSON(shape{t.Name, t.KeyColumns, t.End}), AsJSON(t.Cursor), t.LastChunk, t.Planned, t.Done)
		}
		for _, c := range p.Pending {
			var failure any
			if c.LastError != "" {
				failure = AsJSON(c.LastError)
			}
			l.addChunk(d, c, "waiting", failure)
		}
	})
}

// Reopen implements [batch.Ledger].
func (l *Ledger) Reopen(ctx context.Context, pass string) error {
	return l.change(ctx, func(d *db) {
		l.lead(d, true)
		d.exec(`UPDATE scheduld_chunks SET state = 'waiting'`+wherePass+` AND state = 'failed'`, l.opts.Name, pass)
		d.exec(`UPDATE scheduld_passes SET ended = 0`+wherePass, l.opts.Name, pass)
	})
}

// End implements [batch.Ledger].
func (l *Ledger) End(ctx context.Context, pass string) error {
	return l.change(ctx, func(d *db) {
		l.lead(d, false)
		d.exec(`UPDATE scheduld_passes SET ended = 1`+wherePass, l.opts.Name, pass)
	})
}

// ListChunks implements [batch.Ledger].
func (l *Ledger) ListChunks(ctx context.Context, pass string) (chunks []batch.Chunk, err error) {
	err = l.read(ctx, func(d *db) {
		chunks = nil
		for _, r := range d.query(`SELECT place, chunk, size, bounds, failure FROM scheduld_chunks`+wherePass+` ORDER BY place, chunk`, l.opts.Name, pass) {
			c := batch.Chunk{Pass: pass, Table: int(r.number()), Number: r.number(), Rows: r.number()}
			r.json(&c.Range)
			r.json(&c.LastError)
			chunks = append(chunks, c)
		}
	})
	return chunks, err
}

// Failures implements [batch.Ledger].
func (l *Ledger) Failures(ctx context.Context, job string, limit int) (failures []batch.Failure, err error) {
	sql := `SELECT shape, bounds, failure, size FROM scheduld_passes p
		JOIN scheduld_tables t ON t.cluster = p.cluster AND t.pass = p.pass
		JOIN scheduld_chunks c ON c.cluster = t.cluster AND c.pass = t.pass AND c.place = t.place
		WHERE p.cluster = ? AND job = ? AND replaced = 0 AND failure IS NOT NULL ORDER BY c.place, chunk`
	if limit > 0 {
		sql += fmt.Sprintf(" LIMIT %d", limit)
	}
	err = l.read(ctx, func(d *db) {
		failures = nil
		for _, r := range d.query(sql, l.opts.Name, job) {
			var s shape
			var f batch.Failure
			r.json(&s)
			r.json(&f.Range)
			r.json(&f.Error)
			f.Table, f.KeyColumns, f.Rows = s.Name, s.KeyColumns, r.number()
			failures = append(failures, f)
		}
	})
	return failures, err
}

// Prune implements [batch.Ledger].
func (l *Ledger) Prune(ctx context.Context, job string, drop func(pass string) error) error {
	return l.use(ctx, func(d *db) {
		for _, r := range d.query(`SELECT pass FROM scheduld_passes WHERE cluster = ? AND job = ? AND replaced > 0 AND replaced < {now} - ?`, l.opts.Name, job, checkpointLife.Microseconds()) {
			pass := r.text()
			d.fail(drop(pass))
			d.exec(`DELETE FROM scheduld_passes`+wherePass, l.opts.Name, pass)
		}
	})
}
