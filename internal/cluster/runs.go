package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/jobs"
)

// An OpenRun is under way on some host, or waits for its turn there.
type OpenRun struct {
	history.Run
	Queued bool

	token  string
	status string
	// stop is 0, or one more than the [jobs.Firmness] with which it was asked to stop.
	stop int
}

// firmness says how hard any work on it is to be stopped.
func (r OpenRun) firmness() jobs.Firmness {
	if r.status == string(jobs.TimedOut) {
		return jobs.Cancel
	}
	return jobs.Firmness(max(r.stop-1, 0))
}

func (c *Cluster) openRuns(d *db, condition string, args ...any) (runs []OpenRun) {
	for _, r := range d.query(`SELECT detail, started, status, token, stop FROM scheduld_runs WHERE cluster = ? AND `+condition, append([]any{c.opts.Name}, args...)...) {
		var open OpenRun
		r.json(&open.Run)
		open.Started, open.status, open.token, open.stop = r.time(), r.text(), r.text(), int(r.number())
		open.Queued = open.status == queued
		runs = append(runs, open)
	}
	slices.SortFunc(runs, func(a, b OpenRun) int { return a.Started.Compare(b.Started) })
	return runs
}

const isOpen = `status IN ('running', 'queued')`

// Activity is what the hosts together are doing, and last did, for one job.
type Activity struct {
	Open        []OpenRun
	Last        *history.Run
	LastSuccess time.Time
}

// Activity returns that of every job, or of the one that is named.
func (c *Cluster) Activity(ctx context.Context, job string) (map[string]Activity, error) {
	all := map[string]Activity{}
	err := c.ask(ctx, func(d *db) {
		for _, open := range c.openRuns(d, isOpen+` AND ? IN ('', job)`, job) {
			all[open.Job] = Activity{Open: append(all[open.Job].Open, open)}
		}
		for _, r := range d.query(`SELECT name, kind, stamp, note FROM scheduld_marks WHERE cluster = ? AND kind IN ('last', 'success') AND ? IN ('', name)`, c.opts.Name, job) {
			name := r.text()
			a := all[name]
			if kind, at := Kind(r.text()), r.time(); kind == lastSuccess {
				a.LastSuccess = at
			} else {
				r.json(&a.Last)
			}
			all[name] = a
		}
	})
	return all, err
}

// Find is [history.History.Find] for the runs of all hosts.
func (c *Cluster) Find(ctx context.Context, q history.Query) (runs []history.Run, err error) {
	names := q.Jobs
	if len(names) == 0 {
		names = []string{""}
	}
	err = c.ask(ctx, func(d *db) {
		runs = []history.Run{}
		for _, job := range names {
			sql, args := c.findStatement(q, job)
			for _, r := range d.query(sql, args...) {
				runs = append(runs, readRun(r))
			}
		}
	})
	return runs, err
}

// findStatement takes the newest of each status from an index, so its cost follows the limit and not the table.
func (c *Cluster) findStatement(q history.Query, job string) (string, []any) {
	where, whereArgs := "cluster = ?", []any{c.opts.Name}
	filter := func(applies bool, condition string, arg any) {
		if applies {
			where, whereArgs = where+" AND "+condition, append(whereArgs, arg)
		}
	}
	filter(job != "", "job = ?", job)
	filter(q.Run != "", "run = ?", q.Run)
	filter(!q.Since.IsZero(), "started >= ?", q.Since.UnixMicro())
	filter(!q.Until.IsZero(), "started < ?", q.Until.UnixMicro())
	output, newest := "output", fmt.Sprintf("ORDER BY started DESC LIMIT %d", cmp.Or(q.Limit, history.DefaultLimit))
	if q.NoOutput {
		output = "'' AS output"
	}
	var parts []string
	var args []any
	for _, status := range jobs.Endings {
		if len(q.Statuses) == 0 || slices.Contains(q.Statuses, status) {
			parts = append(parts, fmt.Sprintf("(SELECT detail, status, started, %s FROM scheduld_runs WHERE %s AND status = '%s' %s)", output, where, status, newest))
			args = append(args, whereArgs...)
		}
	}
	return fmt.Sprintf("SELECT * FROM (%s) found %s", strings.Join(parts, " UNION ALL "), newest), args
}

func readRun(r *row) (run history.Run) {
	if r.json(&run); run.Status == "" {
		run.Error = run.Host + " was lost before the run ended"
	}
	run.Status, run.Started = jobs.Status(r.text()), r.time()
	r.json(&run.Output)
	return run
}

func (c *Cluster) askToStop(d *db, job, run string, firmness jobs.Firmness) {
	d.exec(`UPDATE scheduld_runs SET stop = GREATEST(stop, ?) WHERE cluster = ? AND job = ? AND `+isOpen+` AND ? IN ('', run)`, int(firmness)+1, c.opts.Name, job, run)
}

// AskToStop marks one run of a job, or all for no id, for their hosts to stop. It returns their ids.
func (c *Cluster) AskToStop(ctx context.Context, job, run string, firmness jobs.Firmness) (ids []string, err error) {
	err = c.ask(ctx, func(d *db) {
		ids = nil
		for _, open := range c.openRuns(d, `job = ? AND `+isOpen+` AND ? IN ('', run)`, job, run) {
			ids = append(ids, open.Run.Run)
			c.askToStop(d, job, open.Run.Run, firmness)
		}
	})
	return ids, err
}

// AwaitEnd returns once none of those runs of a job is open, and no host has a cell of theirs at work.
func (c *Cluster) AwaitEnd(ctx context.Context, job string, ids []string) error {
	for open := len(ids) > 0; open; {
		err := c.ask(ctx, func(d *db) {
			runs := c.openRuns(d, `job = ? AND `+isOpen, job)
			if open = slices.ContainsFunc(runs, func(r OpenRun) bool { return slices.Contains(ids, r.Run.Run) }); len(runs) == 0 {
				open = len(d.query(`SELECT 1 FROM scheduld_chunks c JOIN scheduld_passes p ON p.cluster = c.cluster AND p.pass = c.pass
					WHERE c.cluster = ? AND job = ? AND state = 'claimed' LIMIT 1`, c.opts.Name, job)) > 0
			}
		})
		if err != nil || open && !backoff.Sleep(ctx, c.beat()/10) {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}
