// Package cluster lets several hosts share jobs through their own MySQL or
// PostgreSQL database. There is no leader: unique keys decide who runs a slot,
// and each host holds a lease, on the database's clock, that covers all it has claimed.
package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

// Options are what a host's part in a cluster stands on.
type Options struct {
	config.Cluster
	Version string
	Pools   *pool.Registry
	Bus     *event.Bus
	// State remembers this host's own slots, and its last lease.
	State *store.State
	// Now is the clock that slots follow.
	Now func() time.Time
	// Output returns the last output of a run under way.
	Output func(run string) string
}

// A Cluster is this host's part in one. It is a [jobs.Gate].
type Cluster struct {
	opts   Options
	config atomic.Pointer[config.Config]
	jobs   *jobs.Set

	running context.Context
	stop    context.CancelFunc
	loops   sync.WaitGroup
	leases
	records
	view atomic.Pointer[View]

	// claims are the runs of this host that may have an open row, by id.
	claims sync.Map
	// untidy holds the jobs that are due to be pruned.
	untidy sync.Map
}

// New connects to nothing yet.
func New(opts Options, c *config.Config) *Cluster {
	cluster := &Cluster{opts: opts}
	cluster.running, cluster.stop = context.WithCancel(context.Background())
	cluster.config.Store(c)
	cluster.view.Store(&View{})
	cluster.renewNow = make(chan chan struct{})
	cluster.writer = store.StartWriter(func() error { cluster.flush(); return nil }, func(time.Duration) time.Duration { return 0 })
	return cluster
}

// Configure takes a reloaded configuration, whose [config.Cluster] must be the same.
func (c *Cluster) Configure(next *config.Config) { c.config.Store(next) }

// Node returns the name of this host.
func (c *Cluster) Node() string { return c.opts.Node }

// Start joins the cluster, and keeps trying if it cannot. onView is told each new view, one at a time.
func (c *Cluster) Start(set *jobs.Set, onView func(*View)) {
	c.jobs = set
	c.loops.Go(c.keepLease)
	c.loops.Go((&watcher{Cluster: c, onView: onView, assists: map[string]*assist{}}).watch)
	c.loops.Go(c.keepTidy)
}

// Close must come after the last run. It gives up the lease, so that nobody has to wait for its end.
func (c *Cluster) Close() {
	c.writer.Close()
	c.stop()
	c.loops.Wait()
	if l := c.lease.Load(); l != nil {
		l.end(errors.New("the daemon has stopped"))
		ctx, cancel := context.WithTimeout(context.Background(), store.Patience)
		defer cancel()
		_ = c.revoke(ctx, l.token) // or else it runs out
	}
}

// beat is the time between two renewals of the lease, and two looks at the others.
func (c *Cluster) beat() time.Duration { return min(time.Second, c.opts.Lease/10) }
