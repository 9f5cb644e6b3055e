package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

// The statuses of open rows, and the values of their column turn: a unique key lets one run hold a job, and one wait for it.
const (
	running, queued = "running", "queued"
	holds, waits    = 1, 2
)

const (
	// claimWindow is how long after its time a slot may be claimed, unless it is its job's newest.
	claimWindow = 10 * time.Minute
	// A host whose clock is ahead of the database's by over maxLead waits for the slot, up to claimWindow.
	maxLead = 100 * time.Millisecond
)

// A claim is a run of this host, and the key of its row.
type claim struct {
	jobs.Run
	// ticket is equal on the hosts that compete for the run: empty for a slot, heirTicket for
	// a takeover. Any other run has its own id.
	ticket  string
	lease   *lease
	started time.Time
}

const (
	whereClaim = ` WHERE cluster = ? AND job = ? AND slot = ? AND ticket = ?`
	laterSlots = `SELECT 1 FROM scheduld_runs WHERE cluster = ? AND job = ? AND slot >= ? AND ticket = ''`
)

func (k *claim) isSlot() bool { return k.ticket == "" }

// heirTicket gives a run that was lost to one of the hosts that offer to take it over.
func heirTicket(run string) string { return "after " + run }

// key returns the arguments of whereClaim, and more.
func (c *Cluster) key(k *claim, more ...any) []any {
	return append([]any{c.opts.Name, k.Job, k.Slot.UnixNano(), k.ticket}, more...)
}

// Admit implements [jobs.Gate].
func (c *Cluster) Admit(ctx context.Context, run jobs.Run) (context.Context, func(jobs.Outcome), error) {
	_, _, _ = c.opts.State.Admit(ctx, run) // it only remembers the slot
	k := &claim{Run: run, ticket: run.ID}
	unclaimed := func(outcome jobs.Outcome) { c.record(k, outcome) }
	if !run.Shared {
		return ctx, unclaimed, nil
	}
	switch run.Trigger {
	case jobs.BySchedule:
		k.ticket = ""
	case jobs.ToTakeOver:
		k.ticket = heirTicket(run.Follows)
	default:
	}

	var err error
	if k.lease, err = c.needLease(ctx); err == nil {
		if c.claims.Store(run.ID, k); run.Trigger != jobs.ToAssist {
			err = c.claim(ctx, k)
		}
	}
	if err == nil && !k.lease.held() {
		err = errors.New("this host lost its lease as it claimed the slot")
	}
	if err != nil {
		c.claims.Delete(run.ID)
		if errors.Is(err, errUnreachable) && run.Trigger == jobs.ByAlert && !run.Resumable {
			return ctx, unclaimed, nil // it may be the alert that says so
		}
		return nil, nil, err
	}

	leased, cancel := context.WithCancelCause(pool.WithIdleLimit(ctx, c.opts.Lease))
	detach := context.AfterFunc(k.lease, func() { cancel(context.Cause(k.lease)) })
	return leased, func(outcome jobs.Outcome) {
		detach()
		cancel(nil)
		if run.Trigger == jobs.ToAssist {
			c.claims.Delete(run.ID)
		} else if c.record(k, outcome); c.Trouble() == nil {
			c.writer.Flush(store.Patience) // so that whoever hears of its end finds the job free
		}
	}, nil
}

// claim offers the run as running and, if its job is busy, as queued or skipped.
func (c *Cluster) claim(ctx context.Context, k *claim) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(k.lease, func() { cancel(unreachable(errors.New("this host's lease has run out"))) })()
	if err := c.awaitSlot(ctx, k); err != nil {
		return err
	}
	status := running
	for range 10 {
		found, err := c.offer(ctx, k, status)
		if err != nil {
			return err
		}
		next, refusal := found.decide(k, status)
		switch {
		case refusal != nil:
			return refusal
		case found.won && status == queued:
			return c.awaitTurn(ctx, k)
		case found.won:
			return nil
		case next == string(jobs.Skipped):
			return c.skip(ctx, k, found)
		}
		status = next
	}
	return errors.New("other runs kept taking its turn")
}

// awaitSlot keeps a host whose clock is ahead from claiming a slot early.
func (c *Cluster) awaitSlot(ctx context.Context, k *claim) error {
	clock := c.clock.Load()
	lead := k.Slot.Sub(clock.now())
	switch {
	case !k.isSlot() || lead <= maxLead+clock.doubt:
	case lead > claimWindow:
		return fmt.Errorf("this host's clock is %s ahead of the database's", duration.Rough(lead))
	case !k.sleep(ctx, lead):
		return jobs.ErrElsewhere
	}
	return nil
}

// sleep reports false if the run is stopped, or the daemon is stopping.
func (k *claim) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-k.WindDown:
	case <-ctx.Done():
	}
	return false
}

func (c *Cluster) detail(k *claim) history.Run {
	return history.Run{Job: k.Job, Run: k.ID, Slot: k.Slot, Trigger: k.Trigger, Host: c.opts.Node}
}
