package process

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/supervisor"
)

const memoryCheckInterval = time.Second

// monitor reports the milestones of a life to its owner, and yields its faults, until it is stopped.
func (l *life) monitor() (faults <-chan error, stop func()) {
	var timers []*time.Timer
	reportAfter := func(age time.Duration, handle func(*owner, *instance)) {
		timers = append(timers, time.AfterFunc(age, func() { l.report(handle) }))
	}
	reportAfter(supervisor.StableAfter, (*owner).onStable)
	if l.launch.MaxAge > 0 {
		reportAfter(l.launch.MaxAge, func(_ *owner, inst *instance) { inst.aged = true })
	}

	var checks []func(context.Context) error
	if l.peer == nil && l.launch.Ready == nil && l.launch.Health == nil {
		reportAfter(l.launch.StartTime, (*owner).onReady) // which spares a plain process a goroutine
	} else {
		checks = append(checks, l.checkReadyThenHealthy)
	}
	if l.launch.MaxMemory > 0 {
		checks = append(checks, l.checkMemory)
	}
	faults, cancel := runChecks(checks)
	return faults, func() {
		cancel()
		for _, timer := range timers {
			timer.Stop()
		}
	}
}

func runChecks(checks []func(context.Context) error) (<-chan error, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	faults := make(chan error, len(checks))
	for _, check := range checks {
		go func() {
			if err := check(ctx); err != nil && ctx.Err() == nil {
				faults <- err
			}
		}()
	}
	return faults, cancel
}

func (l *life) checkReadyThenHealthy(ctx context.Context) error {
	if err := l.awaitReady(ctx); err != nil {
		return err
	}
	l.report((*owner).onReady)
	for p := l.launch.Health; p != nil && backoff.Sleep(ctx, p.Interval); {
		if err := l.probe(ctx, p, p.Interval); err != nil {
			return fmt.Errorf("unhealthy for %s: %w", duration.Format(p.Timeout), err)
		}
	}
	return nil
}

func (l *life) awaitReady(ctx context.Context) error {
	p := l.launch.Ready
	switch {
	case l.peer != nil:
		select {
		case <-l.peer.Ready():
		case <-time.After(l.launch.StartTimeout):
			return fmt.Errorf(`did not send {"op":"ready"} on descriptor 3 within %s`, duration.Format(l.launch.StartTimeout))
		case <-ctx.Done():
		}
	case p == nil || l.hasSiblings && p.shared():
		// A sibling may answer the probe for an instance that is about to crash.
		backoff.Sleep(ctx, l.launch.StartTime)
	}
	if p != nil {
		const firstDelay = 20 * time.Millisecond
		if err := l.probe(ctx, p, firstDelay); err != nil {
			return fmt.Errorf("not ready within %s: %w", duration.Format(p.Timeout), err)
		}
	}
	return ctx.Err()
}

func (l *life) checkMemory(ctx context.Context) error {
	for backoff.Sleep(ctx, memoryCheckInterval) {
		if used, over := l.child.MemoryOver(l.launch.MaxMemory); over {
			return fmt.Errorf("uses %s, over its max_memory of %s", humanize.IBytes(used), humanize.IBytes(l.launch.MaxMemory))
		}
	}
	return nil
}
