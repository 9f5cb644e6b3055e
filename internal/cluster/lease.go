package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// A lease is this host's right to what it claims under one token. Once lost, it is never regained.
type lease struct {
	context.Context
	end   context.CancelCauseFunc
	token string
	// stop and kill end its runs in good time before the database would let others take over.
	stop, kill *time.Timer
	stopAt     atomic.Pointer[time.Time]
}

// held reads the clock, since after a freeze the timers may not have fired yet.
func (l *lease) held() bool { return l != nil && l.Err() == nil && time.Now().Before(*l.stopAt.Load()) }

type leases struct {
	lease    atomic.Pointer[lease]
	trouble  atomic.Pointer[error] // why the last renewal failed
	clock    atomic.Pointer[databaseClock]
	renewNow chan chan struct{}
	// former holds the leases that this host has lost, until it has given them up.
	former sync.Map
}

// Trouble says why the database could not be reached just now, or returns nil.
func (c *Cluster) Trouble() error { return *cmp.Or(c.trouble.Load(), new(error)) }

// Lease returns the token of this host's latest lease, or "" before it has joined.
func (c *Cluster) Lease() string {
	if l := c.lease.Load(); l != nil {
		return l.token
	}
	return ""
}

// needLease tries at once to get one, so that no slot waits for the next beat.
func (c *Cluster) needLease(ctx context.Context) (*lease, error) {
	if l := c.lease.Load(); l.held() {
		return l, nil
	}
	patience := store.Patience
	if c.trouble.Load() == nil {
		patience = 2 * answerLimit // the first try may have tables to create
	}
	tried, impatient := make(chan struct{}), time.After(patience)
	select {
	case c.renewNow <- tried:
		store.Await(tried, store.Patience)
	case <-impatient:
	case <-ctx.Done():
	}
	if l := c.lease.Load(); l.held() {
		return l, nil
	}
	return nil, unreachable(cmp.Or(c.Trouble(), errNoAnswer))
}

var errUnreachable = errors.New("the cluster's database is unreachable")

func unreachable(cause error) error { return fmt.Errorf("%w: %w", errUnreachable, cause) }

func (c *Cluster) keepLease() {
	// gap keeps a crowd of slots from hammering a server that is down.
	const gap = 20 * time.Millisecond
	var waiting []chan struct{}
	for told := false; ; {
		began := time.Now()
		err := c.renew()
		if c.running.Err() != nil {
			return
		}
		c.trouble.Store(&err)
		if lost := err != nil && !c.lease.Load().held(); lost && !told {
			c.opts.Bus.Announce(event.Failure(event.ClusterLost, fmt.Errorf("%w; shared jobs are skipped here until it is back", unreachable(err))))
			told = true
		}
		told = told && err != nil
		for _, tried := range waiting {
			close(tried)
		}
		waiting = nil

		for next := time.After(c.beat() - time.Since(began)); next != nil; {
			select {
			case tried := <-c.renewNow:
				if waiting = append(waiting, tried); len(waiting) == 1 {
					next = time.After(gap - time.Since(began))
				}
			case <-next:
				next = nil
			case <-c.running.Done():
				return
			}
		}
	}
}

func (c *Cluster) renew() error {
	l := c.lease.Load()
	if l.held() {
		if err := c.prolong(l); err != nil || l.held() {
			return err
		}
	}
	return c.join()
}

func (c *Cluster) prolong(l *lease) error {
	ctx, cancel := promptly(c.running, min(c.opts.Lease/4, answerLimit))
	defer cancel()
	sent := time.Now()
	return c.use(ctx, func(d *db) {
		renewed := d.exec(`UPDATE scheduld_nodes SET expires = {now} + ?, report = ? WHERE cluster = ? AND token = ?`,
			c.opts.Lease.Microseconds(), AsJSON(c.report()), c.opts.Name, l.token)
		switch {
		case renewed && l.held():
			c.extend(l, sent)
			c.readClock(d)
		case d.err == nil:
			l.end(fmt.Errorf("%w: this host's lease ran out", jobs.ErrInterrupted))
			l.kill.Reset(0)
		}
	})
}

func (c *Cluster) join() error {
	if err := c.migrate(c.running); err != nil {
		return err
	}
	ctx, cancel := promptly(c.running, answerLimit)
	defer cancel()
	// We hold the state folder, so the daemon that had it before is gone, and its runs need not be waited out.
	if last := c.opts.State.Get(store.Lease, c.opts.Name).Note; last != "" && c.lease.Load() == nil {
		if err := c.revoke(ctx, last); err != nil {
			return err
		}
	}

	l := &lease{token: rand.Text()}
	sent := time.Now()
	err := c.use(ctx, func(d *db) {
		c.readClock(d)
		d.exec(`INSERT INTO scheduld_nodes VALUES (?, ?, {now} + ?, ?)`, c.opts.Name, l.token, c.opts.Lease.Microseconds(), AsJSON(c.report()))
	})
	if err != nil {
		return err
	}
	c.opts.State.Set(store.Lease, c.opts.Name, store.Mark{At: time.Now(), Note: l.token})
	l.Context, l.end = context.WithCancelCause(context.Background())
	cause := fmt.Errorf("%w: this host could not renew its lease of %s", jobs.ErrInterrupted, duration.Format(c.opts.Lease))
	l.stop, l.kill = time.AfterFunc(time.Hour, func() { l.end(cause) }), time.AfterFunc(time.Hour, func() { c.killRuns(l, cause) })
	c.extend(l, sent)
	if old := c.lease.Swap(l); old != nil {
		c.former.Store(old, nil)
	}
	c.opts.Bus.Announce(event.Info(event.ClusterJoined, "%s is in the cluster %s", c.opts.Node, c.opts.Name))
	return nil
}

// extend counts from when the renewal was sent, which is before the database began to.
func (c *Cluster) extend(l *lease, sent time.Time) {
	stopAt := sent.Add(c.opts.Lease * 2 / 3)
	l.stopAt.Store(&stopAt)
	l.stop.Reset(time.Until(stopAt))
	l.kill.Reset(time.Until(sent.Add(c.opts.Lease * 9 / 10)))
}

func (c *Cluster) killRuns(l *lease, cause error) {
	l.end(cause)
	for _, k := range c.claimsUnder(l) {
		_, _ = c.jobs.Stop(k.Job, k.ID, jobs.Kill, cause) // its job may be gone
	}
}

func (c *Cluster) claimsUnder(l *lease) (claims []*claim) {
	for _, value := range c.claims.Range {
		if k := value.(*claim); k.lease == l {
			claims = append(claims, k)
		}
	}
	return claims
}

// Each of these takes the cluster's name, and is followed by a condition.
const (
	freeChunks = `UPDATE scheduld_chunks SET state = 'waiting', seat = NULL WHERE cluster = ? AND state = 'claimed' AND `
	skipRuns   = `UPDATE scheduld_runs SET status = 'skipped', turn = NULL WHERE cluster = ? AND ` + isOpen + ` AND `
)

// revoke ends a lease at once, and frees all that it covered.
func (c *Cluster) revoke(ctx context.Context, token string) error {
	return persist(ctx, func() error {
		return c.transact(ctx, func(d *db) {
			d.exec(`DELETE FROM scheduld_nodes WHERE cluster = ? AND token = ?`, c.opts.Name, token)
			d.exec(freeChunks+`token = ?`, c.opts.Name, token)
			d.exec(skipRuns+`status = 'queued' AND token = ?`, c.opts.Name, token)
			d.exec(`UPDATE scheduld_runs SET status = 'interrupted', turn = NULL WHERE cluster = ? AND status = 'running' AND token = ?`, c.opts.Name, token)
		})
	})
}
