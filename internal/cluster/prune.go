package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// noteRow has a job pruned about ten times in history_keep rows. Chance needs no count that hosts and restarts would have to share.
func (c *Cluster) noteRow(job string) {
	if rand.Float64()*float64(c.config.Load().HistoryKeep) < 10 {
		c.untidy.Store(job, nil)
	}
}

// keepTidy prunes what this host has added to.
func (c *Cluster) keepTidy() {
	for forgotten := false; backoff.Sleep(c.running, time.Minute); {
		for job := range c.untidy.Range {
			if c.prune(c.running, job.(string), c.config.Load().HistoryKeep) == nil {
				c.untidy.Delete(job)
			}
		}
		forgotten = forgotten || c.forgetRemovedJobs(c.running) == nil
	}
}

// prune keeps the newest runs of each status. It also keeps every slot that could
// still be claimed, twice over, and the job's newest slot, which shuts out all older ones.
func (c *Cluster) prune(ctx context.Context, job string, keep int) error {
	var before int64
	cutoffs := map[string]int64{}
	err := c.use(ctx, func(d *db) {
		for _, r := range d.query(`SELECT {now}`) {
			before = r.time().Add(-2 * claimWindow).UnixNano()
		}
		for _, status := range append(jobs.Endings[:], jobs.Skipped) {
			for _, r := range d.query(fmt.Sprintf(`SELECT started FROM scheduld_runs WHERE cluster = ? AND job = ? AND status = ? ORDER BY started DESC LIMIT 1 OFFSET %d`, keep),
				c.opts.Name, job, string(status)) {
				cutoffs[string(status)] = r.number()
			}
		}
		if len(cutoffs) > 0 {
			for _, r := range d.query(`SELECT slot FROM scheduld_runs WHERE cluster = ? AND job = ? AND ticket = '' ORDER BY slot DESC LIMIT 1`, c.opts.Name, job) {
				before = min(before, r.number())
			}
		}
	})
	if err != nil || len(cutoffs) == 0 {
		return err
	}
	return c.transact(ctx, func(d *db) {
		for status, cutoff := range cutoffs {
			d.exec(`DELETE FROM scheduld_runs WHERE cluster = ? AND job = ? AND status = ? AND started <= ? AND slot < ?`, c.opts.Name, job, status, cutoff, before)
		}
	})
}

func (c *Cluster) forgetRemovedJobs(ctx context.Context) error {
	return c.transact(ctx, func(d *db) {
		for _, r := range d.query(`SELECT name FROM scheduld_marks WHERE cluster = ? AND kind = 'last' AND stamp < {now} - ?`, c.opts.Name, store.ForgetAfter.Microseconds()) {
			if job := r.text(); !c.config.Load().MayDefine(job) {
				d.exec(`DELETE FROM scheduld_runs WHERE cluster = ? AND job = ? AND NOT `+isOpen, c.opts.Name, job)
				d.exec(`DELETE FROM scheduld_marks WHERE cluster = ? AND name = ?`, c.opts.Name, job)
			}
		}
	})
}
