package pool

import (
	"context"
	"errors"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

const (
	// stopGrace is how long a server has to confirm that it stopped a statement.
	stopGrace = 3 * time.Second
	// deadlineGrace replaces stopGrace after a deadline, so that a frozen server hardly extends a timeout.
	deadlineGrace = 400 * time.Millisecond
)

// newCleanupContext returns the context for the work that follows a failure, even if ctx has ended.
func (l *link) newCleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := stopGrace
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		timeout = min(timeout, deadlineGrace+3*l.connectDuration) // stopping a statement takes a new connection
	}
	return context.WithTimeout(context.WithoutCancel(ctx), timeout)
}

// watchStatement stops the link's statement on the server once ctx ends. The driver gets
// wire, which ends only if that does not help: its reply tells what became of a write.
func (p *Pool) watchStatement(ctx context.Context, l *link) (wire context.Context, finish func() (interrupted bool)) {
	wire, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(stopped)
		defer hangUp()
		grace, cancel := l.newCleanupContext(ctx)
		defer cancel()
		go func() {
			defer cancel()
			p.interruptUntilDone(wire, l.session.(sqlSession))
		}()
		<-grace.Done()
	})
	var finished, interrupted bool
	return wire, func() bool {
		if !finished {
			finished, interrupted = true, !disarm()
			if hangUp(); interrupted {
				<-stopped
			}
		}
		return interrupted
	}
}

// interruptUntilDone repeats the request to stop until wire ends, because one that overtakes
// its statement has no effect. A request is not abandoned when wire ends: PgBouncer 1.18 exits
// if a client closes that connection first.
func (p *Pool) interruptUntilDone(wire context.Context, s sqlSession) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(wire), stopGrace)
	defer cancel()
	for again := true; again; again = ctx.Err() == nil && backoff.Sleep(wire, 100*time.Millisecond) {
		// The statement's own reply shows whether it was stopped.
		_ = p.budget.withControlSlot(ctx, func() error { return s.interrupt(ctx) })
	}
}
