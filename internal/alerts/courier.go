package alerts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// maxWaiting is the most alerts that may wait for one job.
const maxWaiting = 1000

// A courier runs alerts in turn for each job, so that none is skipped for overlapping another.
type courier struct {
	jobs   *jobs.Set
	bus    *event.Bus
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	waiting map[string][]letter // a job has an entry while its goroutine runs
	dropped map[string]int
	idle    chan struct{} // closed while none does
}

func newCourier(set *jobs.Set, bus *event.Bus) *courier {
	c := &courier{jobs: set, bus: bus, waiting: map[string][]letter{}, dropped: map[string]int{}, idle: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	close(c.idle)
	return c
}

// send never blocks. A reminder or a success replaces one like it that still waits.
func (c *courier) send(l letter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue, running := c.waiting[l.to]
	like := slices.IndexFunc(queue, func(other letter) bool { return other.about == l.about && other.stage == l.stage })
	switch {
	case like >= 0 && (l.stage == Succeeded || l.stage == Reminder):
		queue[like] = l
	case len(queue) >= maxWaiting:
		c.dropped[l.to]++
		go l.drop() // it takes a lock that comes before ours
	case len(c.waiting) == 0:
		c.idle = make(chan struct{})
		fallthrough
	default:
		if c.waiting[l.to] = append(queue, l); !running {
			go c.serve(l.to)
		}
	}
}

func (c *courier) serve(job string) {
	for {
		c.mu.Lock()
		queue, dropped := c.waiting[job], c.dropped[job]
		if delete(c.dropped, job); len(queue) == 0 {
			if delete(c.waiting, job); len(c.waiting) == 0 {
				close(c.idle)
			}
			c.mu.Unlock()
			return
		}
		c.waiting[job] = queue[1:]
		c.mu.Unlock()

		if dropped > 0 {
			c.report(job, fmt.Errorf("%d alerts were dropped, as %d were waiting", dropped, maxWaiting))
		}
		if err := c.deliver(queue[0]); err != nil {
			c.report(job, fmt.Errorf("the alert about %s was not sent: %w", subject(queue[0].about), err))
			if c.ctx.Err() == nil {
				queue[0].drop()
			}
		}
	}
}

func (c *courier) report(job string, err error) {
	c.bus.Emit(event.Source{Job: job}, event.Warning("alert.dropped", err))
}

// deliver returns once the job has run, whatever came of that.
func (c *courier) deliver(l letter) error {
	pace := backoff.Doubling{First: 50 * time.Millisecond, Max: 5 * time.Second}
	for n := 0; c.ctx.Err() == nil; n++ {
		job, _ := c.jobs.Snapshot(l.to)
		if job.Pause != "" {
			return errors.New("this job was paused " + job.Pause)
		}
		if len(job.Active) == 0 || job.Definition.Overlap != jobs.OverlapSkip || job.Definition.Shared {
			run, err := c.jobs.Run(l.to, jobs.Request{Trigger: jobs.ByAlert, Event: l.body()})
			if err != nil {
				return err
			}
			if status := run.Wait().Status; status != jobs.Skipped {
				if status != jobs.Interrupted && l.onRun != nil {
					l.onRun()
				}
				return nil
			}
		}
		backoff.Sleep(c.ctx, pace.Delay(min(n, 10)))
	}
	return errors.New("the daemon is stopping")
}

func (c *courier) close(limit time.Duration) {
	c.mu.Lock()
	idle := c.idle
	c.mu.Unlock()
	store.Await(idle, limit)
	c.cancel()
}
