package pool

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"
)

// A session is one connection of a driver. Its errors are faultErrors.
type session interface {
	// sound checks, with no round trip, that the server has not hung up.
	sound(ctx context.Context) bool
	ping(ctx context.Context) error
	Close() error
}

const (
	// pingAfter is how long a connection may be idle before it must answer a ping.
	// A firewall drops it without a word.
	pingAfter   = time.Second
	pingTimeout = 2 * time.Second
)

var errLinkOnly = errors.New("a link is used through its session")

// A link lets database/sql keep, check and expire a session of any kind.
// Statements bypass database/sql, which would send some of them twice, and which
// can neither stop them on the server nor give values exactly.
type link struct {
	session
	budget   *budget
	lastUsed time.Time
	// connectDuration is how long connecting took, as a measure of the latency to the server.
	connectDuration time.Duration
	// retired keeps the session from being lent again.
	retired bool
}

func (l *link) Prepare(string) (driver.Stmt, error) { return nil, errLinkOnly }
func (l *link) Begin() (driver.Tx, error)           { return nil, errLinkOnly }

// IsValid is asked when the link is given back.
func (l *link) IsValid() bool {
	l.lastUsed = time.Now()
	return !l.retired && !l.budget.overdrawn()
}

// ResetSession is called before the link is lent again.
func (l *link) ResetSession(ctx context.Context) error {
	if !l.sound(ctx) {
		return driver.ErrBadConn
	}
	if time.Since(l.lastUsed) < pingAfter {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if l.ping(ctx) != nil {
		return driver.ErrBadConn
	}
	return nil
}

func (l *link) Close() error {
	defer l.budget.closed()
	return l.session.Close()
}

// A linker opens the links of one pool.
type linker struct {
	connect connectFunc
	budget  *budget
}

func (l linker) Driver() driver.Driver            { return l }
func (l linker) Open(string) (driver.Conn, error) { return nil, errLinkOnly }

func (l linker) Connect(ctx context.Context) (driver.Conn, error) {
	if err := l.budget.opening(ctx); err != nil {
		return nil, err
	}
	start := time.Now()
	s, err := l.connect(ctx)
	if err != nil {
		l.budget.closed()
		return nil, err
	}
	return &link{session: s, budget: l.budget, connectDuration: time.Since(start)}, nil
}
