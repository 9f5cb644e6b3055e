package pool

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
)

const (
	connectTimeout = 10 * time.Second
	urgentPatience = 20 * time.Millisecond
	maxIdleTime    = 5 * time.Minute
)

// A Pool lends connections to one server. It is safe for concurrent use.
type Pool struct {
	config Config
	kind   Kind
	server server
	budget *budget
	links  *sql.DB

	mu      sync.Mutex
	closing bool
	users   sync.WaitGroup
}

// Open returns a pool. It connects only when it is used, so the server may be down.
func Open(config Config) (*Pool, error) {
	s, err := config.server()
	if err != nil {
		return nil, fmt.Errorf("pool %s: %w", config.Name, err)
	}
	return newPool(config, s, newBudget()), nil
}

func newPool(config Config, s server, b *budget) *Pool {
	p := &Pool{config: config.WithDefaults(), kind: config.Kind(), server: s, budget: b, links: sql.OpenDB(linker{s.connect, b})}
	p.links.SetMaxIdleConns(p.config.Size)
	p.links.SetConnMaxIdleTime(maxIdleTime)
	b.join(p)
	return p
}

// Config returns what the pool was opened with, and the defaults.
func (p *Pool) Config() Config { return p.config }

// Kind returns the sort of server.
func (p *Pool) Kind() Kind { return p.kind }

// Identity names the database. It does not change with the user, password or options.
func (p *Pool) Identity() string { return p.server.identity }

// Ping checks that the server takes a connection and answers.
func (p *Pool) Ping(ctx context.Context) error {
	return p.lend(ctx, func(l *link) error { return p.settle(l, l.ping(ctx)) })
}

// Close refuses new calls, waits for those under way, and closes the connections.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closing = true
	p.mu.Unlock()
	p.users.Wait()
	_ = p.links.Close() // nothing is left to lose
	p.budget.leave(p)
}

func (p *Pool) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closing {
		p.users.Add(1)
	}
	return !p.closing
}

// lend calls use with a sound connection.
func (p *Pool) lend(ctx context.Context, use func(*link) error) error {
	if ctx.Value(holdingKey{p.budget}) != nil {
		return p.named(errors.New("asked for a connection inside one of its own transactions, which could wait forever: use the transaction"))
	}
	if !p.enter() {
		return p.named(ErrClosed)
	}
	defer p.users.Done()
	who, _ := ctx.Value(borrowerKey{}).(string)
	who = cmp.Or(who, "an unnamed caller")
	urgent, patience := ctx.Value(urgentKey{}) != nil, p.config.AcquireTimeout
	if urgent {
		patience = urgentPatience
	}
	loan, err := p.budget.borrow(ctx, who, patience)
	if urgent && errors.Is(err, ErrExhausted) {
		return p.lendReserve(ctx, use)
	} else if err != nil {
		return p.named(err)
	}
	defer p.budget.repay(loan)
	conn, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Should use panic, Raw closes the link.
	return cmp.Or(conn.Raw(func(l any) error {
		err = use(l.(*link))
		return nil
	}), err)
}

// lendReserve opens the one connection beyond size for a single use.
func (p *Pool) lendReserve(ctx context.Context, use func(*link) error) error {
	select {
	case p.budget.reserve <- struct{}{}:
		defer func() { <-p.budget.reserve }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	start := time.Now()
	s, err := p.server.connect(limited)
	if err != nil {
		return p.cannotConnect(err)
	}
	defer s.Close()
	return use(&link{session: s, budget: p.budget, connectDuration: time.Since(start)})
}

func (p *Pool) cannotConnect(cause error) error {
	return fmt.Errorf("pool %s: cannot connect to %s: %w", p.config.Name, p.server.shown, cause)
}

func (p *Pool) connect(ctx context.Context) (*sql.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := p.links.Conn(limited)
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case limited.Err() != nil:
		err = faultError{fmt.Errorf("no answer within %s", duration.Format(connectTimeout)), lost}
	}
	return nil, p.cannotConnect(err)
}

// settle draws the consequences of a session's error.
func (p *Pool) settle(l *link, err error) error {
	switch faultOf(err) {
	case readOnly:
		// After a failover, the idle connections lead to the old server too.
		p.closeIdle()
		l.retired = true
	case lost, busy:
		l.retired = true
	default:
	}
	return p.named(err)
}

func (p *Pool) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pool %s: %w", p.config.Name, err)
}

func (p *Pool) closeIdle() {
	p.links.SetMaxIdleConns(0)
	p.links.SetMaxIdleConns(p.config.Size)
}
