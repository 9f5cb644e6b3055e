package cluster

import (
	"sync"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// maxUnclaimed is the most runs that hold no claim and wait to be written. Their own host's history has the rest.
const maxUnclaimed = 5000

// records are the ends of runs on their way to the database. Those that gather during one write share the next.
type records struct {
	writer *store.Writer

	mu      sync.Mutex
	pending []record
}

type record struct {
	*claim
	ended history.Run
}

func (c *Cluster) record(k *claim, outcome jobs.Outcome) {
	ended := c.detail(k)
	ended.End(outcome)
	if ended.Started, ended.Output = k.started, c.opts.Output(k.ID); k.started.IsZero() {
		ended.Started = outcome.Started
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if k.lease != nil || len(c.pending) < maxUnclaimed && c.config.Load().History {
		c.pending = append(c.pending, record{k, ended})
		c.writer.Wake()
	}
}

func (c *Cluster) flush() {
	c.mu.Lock()
	batch := c.pending
	c.pending = nil
	c.mu.Unlock()
	if len(batch) == 0 {
		return
	}

	ctx, cancel := promptly(c.running, max(c.opts.Lease/2, answerLimit))
	defer cancel()
	err := persist(ctx, func() error { return c.use(ctx, func(d *db) { c.write(d, batch) }) })
	if err != nil {
		c.mu.Lock()
		c.pending = append(batch, c.pending...)
		c.mu.Unlock()
		// Their jobs stay locked until this is done, so the pace does not slacken.
		backoff.Sleep(c.running, c.beat()/10)
		c.writer.Wake()
		return
	}
	for _, r := range batch {
		c.claims.Delete(r.ID)
		c.noteRow(r.Job)
	}
}

// write also corrects a run that the others took for interrupted, as its host was out of reach.
func (c *Cluster) write(d *db, batch []record) {
	var rows []any
	latest := map[markKey]Mark{}
	for _, r := range batch {
		run, output := r.ended, r.ended.Output
		run.Output = ""
		rows = append(rows, c.key(r.claim, r.ID, "", string(run.Status), run.Started.UnixMicro(), AsJSON(run), AsJSON(output))...)
		at := run.Started.Add(run.Duration())
		if latest[markKey{lastRun, r.Job}] = (Mark{at, AsJSON(run)}); run.Status == jobs.OK {
			latest[markKey{lastSuccess, r.Job}] = Mark{At: at}
		}
	}
	d.upsert("scheduld_runs", "cluster, job, slot, ticket", "cluster, job, slot, ticket, run, token, status, started, detail, output",
		"status = {new status}, turn = NULL, detail = {new detail}, output = {new output}", rows)
	c.advanceMarks(d, latest)
}
