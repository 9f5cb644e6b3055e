package pool

import (
	"context"
	"errors"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

var errGaveWay = faultError{errors.New("gave way, as it or another transaction was waiting for a lock"), conflict}

// impatient returns the context for one statement under [WithPatience].
func (p *Pool) impatient(ctx context.Context) (_ context.Context, finish func()) {
	patience, _ := ctx.Value(patienceKey{}).(time.Duration)
	if p.kind != MySQL || patience <= 0 {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(patience, func() {
		// Each look costs a connection, and after a second the server's own limit takes over.
		for wait := patience; !p.anyoneWaits(ctx); wait *= 2 {
			if wait >= time.Second || !backoff.Sleep(ctx, wait) {
				return
			}
		}
		cancel(p.named(errGaveWay))
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

func (p *Pool) anyoneWaits(ctx context.Context) (waits bool) {
	r := request{SQL: "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'", each: func(row Row) error {
		waits = row.Values[1].Int() > 0
		return nil
	}}
	// MySQL blocks a host that often hangs up during a handshake, so a look outlasts its statement.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	// Without an answer, the server's own limit holds.
	_ = p.lendReserve(ctx, func(l *link) error {
		_, err := l.session.(sqlSession).run(ctx, r)
		return err
	})
	return waits
}
