package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
)

// A watcher is the goroutine that looks at what other hosts have done.
type watcher struct {
	*Cluster
	onView  func(*View)
	assists map[string]*assist // by job
	// differences counts the beats for which each host has been out of step.
	differences map[string]int
}

// looksPerBeat is how often a host looks at the runs, if any of its jobs cannot wait for a beat.
const looksPerBeat = 5

func (w *watcher) watch() {
	var seen *lease
	for n := 0; backoff.Sleep(w.running, w.beat()/looksPerBeat); n++ {
		l := w.lease.Load()
		beat := n%looksPerBeat == 0 || l != seen
		if !l.held() || !beat && !slices.ContainsFunc(w.config.Load().Jobs, cannotWait) {
			continue
		}
		// What fails here is tried again at the next look; the lease's own goroutine tells of trouble.
		ctx, cancel := promptly(w.running, min(w.opts.Lease/2, answerLimit))
		if seen = l; beat {
			w.lookAround(ctx, l)
			w.giveUpFormer(ctx)
			w.reap(ctx, l)
		}
		w.lookAtRuns(ctx, l)
		cancel()
	}
}

func cannotWait(job *config.Job) bool {
	return isSharedBatch(job) || job.Shared && job.Overlap == jobs.OverlapReplace
}

func isSharedBatch(job *config.Job) bool { return job != nil && job.Batch != nil && job.Shared }

func (w *watcher) lookAround(ctx context.Context, l *lease) {
	var view *View
	if w.use(ctx, func(d *db) { view = w.readView(d, l) }) != nil {
		return
	}
	w.view.Store(view)
	w.onView(view)

	// A deploy reloads the hosts one after the other, which is worth no warning.
	const patientBeats = 5
	differences := map[string]int{}
	for _, node := range view.Nodes {
		if key := fmt.Sprint(node.Name, len(node.Differs)); len(node.Differs) > 0 {
			if differences[key] = w.differences[key] + 1; differences[key] == patientBeats {
				w.opts.Bus.Announce(event.Warning("cluster.mismatch", fmt.Errorf("%s: %s", node.Name, strings.Join(node.Differs, "; "))))
			}
		}
	}
	w.differences = differences
}

// giveUpFormer frees what this host's lost leases still cover, once their runs have ended and are recorded.
// What is open then was sent during the outage and arrived after it, and so never started.
func (w *watcher) giveUpFormer(ctx context.Context) {
	for key := range w.former.Range {
		l := key.(*lease)
		if len(w.claimsUnder(l)) == 0 && w.use(ctx, func(d *db) { d.exec(skipRuns+`token = ?`, w.opts.Name, l.token) }) == nil && w.revoke(ctx, l.token) == nil {
			w.former.Delete(l)
		}
	}
}

// reap ends the leases that have run out, and frees whatever has none, and the chunks of this host's runs that have ended.
func (w *watcher) reap(ctx context.Context, l *lease) {
	const unleased = `token NOT IN (SELECT token FROM scheduld_nodes WHERE cluster = ?)`
	name := w.opts.Name
	lost := map[string]bool{}
	_ = w.use(ctx, func(d *db) {
		for _, r := range d.query(`SELECT token, report FROM scheduld_nodes WHERE cluster = ? AND expires < {now}`, name) {
			var node Node
			if d.exec(`DELETE FROM scheduld_nodes WHERE cluster = ? AND token = ? AND expires < {now}`, name, r.text()) {
				r.json(&node)
				w.opts.Bus.Announce(event.Warning("cluster.host_lost", fmt.Errorf("the lease of %s has run out; any runs under it count as interrupted", node.Name)))
			}
		}
		for _, r := range d.query(`SELECT token, run FROM scheduld_runs WHERE cluster = ? AND `+isOpen+` AND `+unleased+`
			UNION SELECT token, holder FROM scheduld_chunks WHERE cluster = ? AND state = 'claimed' AND (token = ? OR `+unleased+`)`, name, name, name, l.token, name) {
			token, run := r.text(), r.text()
			if _, atWork := w.claims.Load(run); token != l.token {
				lost[token] = true
			} else if !atWork {
				d.exec(freeChunks+`holder = ?`, name, run)
			}
		}
	})
	for token := range lost {
		_ = w.revoke(ctx, token)
	}
}

func (w *watcher) lookAtRuns(ctx context.Context, l *lease) {
	others := map[string]OpenRun{}
	err := w.use(ctx, func(d *db) {
		for _, open := range w.openRuns(d, isOpen+` AND (token = ? OR shared = 1)`, l.token) {
			switch k, claimed := w.claims.Load(open.Run.Run); {
			case open.token != l.token:
				others[open.Job] = open
			case !claimed:
				// Its insert arrived after this host had given up on it, or it was stopped in the queue.
				d.exec(skipRuns+`job = ? AND run = ?`, w.opts.Name, open.Job, open.Run.Run)
			case open.stop > 0:
				w.stopRun(open.Job, open.Run.Run, open.firmness(), w.whyStopped(d, k.(*claim)))
			}
		}
	})
	if err == nil {
		w.assistWith(ctx, others)
	}
}

func (w *watcher) whyStopped(d *db, k *claim) string {
	if k.Overlap == jobs.OverlapReplace {
		if _, waiter := w.turns(d, k.Job); waiter != nil && waiter.Run.Run != k.ID {
			return fmt.Sprintf("to make way for run %s on %s", waiter.Run.Run, waiter.Host)
		}
	}
	return "on request"
}

func (w *watcher) stopRun(job, run string, firmness jobs.Firmness, circumstance string) {
	_, _ = w.jobs.Stop(job, run, firmness, firmness.Cause(circumstance)) // it may have ended
}
