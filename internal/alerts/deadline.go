package alerts

import (
	"context"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/store"
)

// A deadline watches a job that has expect_success_within.
type deadline struct {
	within time.Duration
	// since is the last success, or when the watch began.
	since, savedSince, toldSince time.Time
	timer                        *time.Timer
}

func (a *Alerts) reviewDeadlines() {
	for name, d := range a.deadlines {
		if a.closed || d.within != a.rules[name].ExpectSuccessWithin {
			d.timer.Stop()
			a.opts.State.Set(store.LastSuccess, name, store.Mark{At: d.since})
			delete(a.deadlines, name)
		}
	}
	for name := range a.opts.State.All(store.LastSuccess) {
		if rule, defined := a.rules[name]; defined && rule.ExpectSuccessWithin == 0 {
			a.opts.State.Set(store.LastSuccess, name, store.Mark{}) // it would go stale
		}
	}
	for name, rule := range a.rules {
		if rule.ExpectSuccessWithin > 0 && a.deadlines[name] == nil && !a.closed {
			a.watch(name, rule.ExpectSuccessWithin)
		}
	}
}

func (a *Alerts) watch(job string, within time.Duration) {
	d := &deadline{within: within, since: a.opts.State.Get(store.LastSuccess, job).At}
	if now := time.Now(); d.since.IsZero() || d.since.After(now) {
		d.since = now
		a.opts.State.Set(store.LastSuccess, job, store.Mark{At: now})
	}
	// After a spell with no daemon, a job gets a moment to catch up.
	grace := min(within, time.Minute)
	d.savedSince, a.deadlines[job] = d.since, d
	d.timer = time.AfterFunc(max(within-time.Since(d.since), grace), func() { a.checkDeadline(job, d) })
}

func (a *Alerts) checkDeadline(job string, d *deadline) {
	a.mu.Lock()
	shared := a.shared[job]
	a.mu.Unlock()
	var elsewhere time.Time
	if shared {
		elsewhere, _ = a.opts.Cluster.LastSuccess(context.Background(), job) // with no database, no host runs it
	}

	a.mu.Lock()
	if elsewhere.After(d.since) {
		d.since = elsewhere
	}
	late := time.Since(d.since)
	isNews := late >= d.within && !d.since.Equal(d.toldSince) && a.deadlines[job] == d
	if isNews {
		d.toldSince = d.since
	}
	// Another host's success does not wind this timer, so it keeps looking.
	if (shared || late < d.within) && a.deadlines[job] == d {
		d.timer.Reset(d.within - max(late, 0)%d.within)
	}
	a.mu.Unlock()
	if isNews {
		a.opts.Bus.Emit(event.Source{Job: job}, event.Failure(event.JobOverdue,
			fmt.Errorf("no run has succeeded for %s, and expect_success_within is %s", duration.Rough(late), duration.Format(d.within))))
	}
}

func (a *Alerts) extendDeadline(job string, success time.Time) {
	d := a.deadlines[job]
	if d == nil {
		// A run in the foreground counts too.
		if !a.opts.State.Get(store.LastSuccess, job).At.IsZero() {
			a.opts.State.Set(store.LastSuccess, job, store.Mark{At: success})
		}
		return
	}
	d.since = success
	d.timer.Reset(d.within)
	if success.Sub(d.savedSince) > d.within/100 { // a fast job need not write each time
		d.savedSince = success
		a.opts.State.Set(store.LastSuccess, job, store.Mark{At: success})
	}
}
