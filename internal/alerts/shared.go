package alerts

import (
	"context"
	"time"

	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// The trouble of a shared job is kept in the cluster's database. Whichever host
// changes it there sends the alert that the change calls for, and so one host does.
// The trouble names that host's lease until it has, so that another can step in.
// Its times are the database's, since the hosts' clocks differ.

func (a *Alerts) noteShared(name string, e event.Event, inTrouble bool) {
	r, n, now := a.report(e), a.news[name], a.opts.Cluster.Now()
	if inTrouble {
		n.onlyOverdue = e.Kind() == event.JobOverdue && (n.failures == 0 || n.onlyOverdue)
		n.failures, n.failedAt, n.failure = n.failures+1, now, r
		a.sharer.Wake()
	} else {
		n.succeeded, n.success = now, r
	}
	a.news[name] = n
}

// OnView has the troubles in a new view of the cluster looked at.
func (a *Alerts) OnView() { a.sharer.Wake() }

func (a *Alerts) startSharing() {
	a.news = map[string]news{}
	a.sharer = store.StartWriter(a.share, func(time.Duration) time.Duration { return 100 * time.Millisecond })
}

// HandOver stores what came after [Alerts.Close]: alerts that were sent, and failures for another host or the next daemon to tell.
func (a *Alerts) HandOver() { _ = a.share() } // the log has them in any case

// share asks the database only of jobs that are in trouble, so a success costs nothing.
func (a *Alerts) share() error {
	c := a.opts.Cluster
	a.mu.Lock()
	rules, work, view := a.rules, map[string]news{}, c.View()
	r := reviser{remindAfter: a.remindAfter, silent: a.closed, lease: c.Lease(), lost: map[string]bool{}}
	for name, note := range view.Notes[cluster.Trouble] {
		if sender := readTrouble(note).Sending.Lease; !view.HasLease(sender) {
			r.lost[sender] = true
		}
		if a.shared[name] && rules[name].OnFailure != "" && r.revise(note, a.news[name], c.Now()).changed {
			work[name] = a.news[name]
		}
	}
	for name, n := range a.news {
		if !a.shared[name] || rules[name].OnFailure == "" {
			delete(a.news, name)
		} else if n.failures > 0 || n.sent != (delivery{}) {
			work[name] = n
		}
	}
	a.mu.Unlock()

	for name, n := range work {
		last, err := a.shareOne(name, n, rules[name].ExpectSuccessWithin, r)
		if err != nil {
			return err
		}
		a.changeNews(name, func(left *news) { left.stored(n, last) })
		if last.stage != "" {
			done := func() {
				a.changeNews(name, func(n *news) { n.finish(last.Sending) })
				a.sharer.Wake()
			}
			a.courier.send(letter{to: rules[name].OnFailure, about: name, stage: last.stage, trouble: last.trouble, onRun: done, onDrop: done})
		}
	}
	return nil
}

func (a *Alerts) changeNews(name string, change func(*news)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n := a.news[name]
	change(&n)
	a.news[name] = n
}

func (a *Alerts) shareOne(name string, n news, within time.Duration, r reviser) (last revision, err error) {
	c, ctx := a.opts.Cluster, context.Background()
	if n.failures > 0 && n.onlyOverdue {
		// A host that is cut off cannot see the successes of the others.
		q := history.Query{Jobs: []string{name}, Statuses: []jobs.Status{jobs.OK}, Since: n.failedAt.Add(-within), Until: n.failedAt, Limit: 1, NoOutput: true}
		if found, err := c.Find(ctx, q); err != nil {
			return last, err
		} else if len(found) > 0 {
			n.failures = 0
		}
	}
	err = c.Update(ctx, cluster.Trouble, name, func(note string) string {
		r.lease = c.Lease() // it may be a new one
		last = r.revise(note, n, c.Now())
		return last.note
	})
	return last, err
}
