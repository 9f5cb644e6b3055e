package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/scheduld/scheduld/jobs"
)

// An assist is this host's work on a batch whose run is another's.
type assist struct {
	owner OpenRun
	run   *jobs.Execution
	began time.Time
	// offer is this host's to take the run over.
	offer *jobs.Execution
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// failed work is not taken up again, as that would only fail more chunks.
func (a *assist) failed() bool { return closed(a.run.Done()) && a.run.Wait().Status == jobs.Failed }

// assistWith joins the batches that other hosts run, and leaves those whose run is over.
func (w *watcher) assistWith(ctx context.Context, runs map[string]OpenRun) {
	for job, a := range w.assists {
		switch owner := runs[job]; {
		case owner.Run.Run != a.owner.Run.Run:
			if w.leave(ctx, a) {
				delete(w.assists, job)
			}
		case owner.stop > 0:
			w.stopRun(job, a.run.ID(), owner.firmness(), "on request")
		case closed(a.run.Done()) && !a.failed() && time.Since(a.began) > w.beat():
			delete(w.assists, job) // it was cut off, and joins anew
		}
	}
	c := w.config.Load()
	for job, owner := range runs {
		// A run under a lease that this host has lost is still its own.
		if _, own := w.claims.Load(owner.Run.Run); !own && w.assists[job] == nil && owner.stop == 0 && !c.Partial && isSharedBatch(c.Job(job)) {
			if run, err := w.jobs.Run(job, jobs.Request{Trigger: jobs.ToAssist, Follows: owner.Run.Run}); err == nil {
				w.assists[job] = &assist{owner: owner, run: run, began: time.Now()}
			}
		}
	}
}

// leave ends the work on a run that is over, and offers to take it over if its host has
// died or shut down. One of those that offer gets it. It reports whether all that is settled.
func (w *watcher) leave(ctx context.Context, a *assist) bool {
	if a.offer != nil && (!closed(a.offer.Done()) || closed(a.offer.Admitted())) {
		return closed(a.offer.Admitted())
	}
	job, id := a.owner.Job, a.owner.Run.Run
	var heir *OpenRun
	a.owner.status = "" // its row may have been pruned
	err := w.use(ctx, func(d *db) {
		for _, run := range w.openRuns(d, `job = ? AND slot = ? AND (run = ? OR ticket = ?)`, job, a.owner.Slot.UnixNano(), id, heirTicket(id)) {
			if run.Run.Run == id {
				a.owner = run
			} else {
				heir = &run
			}
		}
	})
	w.stopRun(job, a.run.ID(), a.owner.firmness(), "as the run has ended")
	switch {
	case err != nil || !closed(a.run.Done()):
		return false
	case a.failed():
		return true
	case heir != nil:
		// That may be lost in turn, before this host has joined it.
		a.owner, a.began, a.offer = *heir, time.Time{}, nil
		return false
	case a.owner.status != string(jobs.Interrupted) || a.owner.stop > 0:
		return a.owner.status != running
	case a.offer != nil && errors.Is(a.offer.Wait().Err, jobs.ErrElsewhere):
		return true // another run has the job
	}
	a.offer, err = w.jobs.Run(job, jobs.Request{Trigger: jobs.ToTakeOver, Follows: id, Slot: a.owner.Slot})
	return err != nil
}
