package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

// mayWait says that it queues, if the job is busy.
func (k *claim) mayWait() bool {
	return k.Overlap == jobs.OverlapQueue || k.Overlap == jobs.OverlapReplace
}

// turns returns the run that keeps others out of a job, and the one that waits for it. Each may be nil.
func (c *Cluster) turns(d *db, job string) (holder, waiter *OpenRun) {
	for _, open := range c.openRuns(d, `job = ? AND turn IS NOT NULL`, job) {
		if open.Queued {
			waiter = &open
		} else {
			holder = &open
		}
	}
	return holder, waiter
}

// promote gives a free job to the run that waits. Any host that finds it so may do that.
func (c *Cluster) promote(d *db, waiter *OpenRun) bool {
	done := d.exec(`UPDATE scheduld_runs SET status = ?, turn = ?, started = {now} WHERE cluster = ? AND job = ? AND turn = ? AND run = ?`,
		running, holds, c.opts.Name, waiter.Job, waits, waiter.Run.Run)
	if errors.Is(d.err, pool.ErrDuplicate) {
		d.err = nil // it is not free after all
	}
	return done
}

// awaitTurn waits, as the one run that may, until the run that holds the job has ended.
func (c *Cluster) awaitTurn(ctx context.Context, k *claim) error {
	pace := backoff.Doubling{First: 10 * time.Millisecond, Max: c.beat() / 10}
	mine := func(open *OpenRun) bool { return open != nil && open.Run.Run == k.ID }
	for n := 0; k.sleep(ctx, pace.Delay(min(n, 20))); n++ {
		if by := c.opts.State.PausedBy(k.Job); by != "" && k.Trigger == jobs.BySchedule {
			return errors.New("paused " + by)
		}
		var holder, waiter *OpenRun
		err := c.use(ctx, func(d *db) {
			switch holder, waiter = c.turns(d, k.Job); {
			case !mine(waiter):
			case holder == nil && c.promote(d, waiter):
				holder = waiter
			case holder != nil && holder.stop == 0 && k.Overlap == jobs.OverlapReplace:
				c.askToStop(d, k.Job, holder.Run.Run, jobs.Cancel)
			}
		})
		switch {
		case err != nil: // the lease bounds this
		case mine(holder):
			k.started = c.Now()
			return nil
		case !mine(waiter):
			return errors.New("it lost its place in the queue")
		}
	}
	return cmp.Or(context.Cause(ctx), errors.New("it was stopped as it waited for its turn"))
}
