package pool

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// A Statement is SQL with the database's own parameters: ? or $1.
type Statement struct {
	SQL string
	// Args holds nil, booleans, numbers, strings, []byte, time.Time or [Tuples].
	Args []any
}

// A Result is what a statement did.
type Result struct {
	// Affected counts the rows that it changed, and Returned those that it gave.
	Affected, Returned int64
	// InsertID is the key that MySQL or SQLite generated.
	InsertID uint64
}

// Rows counts the rows that the statement changed, or else those that it gave.
func (r Result) Rows() int64 { return max(r.Affected, r.Returned) }

// A Querier is a [*Pool] or a [*Tx].
type Querier interface {
	Query(ctx context.Context, statement Statement, each RowFunc) (Result, error)
}

// A sqlSession is one database's dialect.
type sqlSession interface {
	session
	begin(ctx context.Context, options TxOptions) error
	// run hangs up when ctx ends, or when each fails.
	run(ctx context.Context, r request) (Result, error)
	// interrupt asks the server to stop the current statement. It is called beside run.
	interrupt(ctx context.Context) error
	// explainPartialWrite returns why part of r may have been committed, after it failed with
	// cause outside of a transaction. It returns "" if nothing was.
	explainPartialWrite(ctx context.Context, r request, cause error) string
}

type request struct {
	Statement
	sqltext.Traits
	inTx bool
	each RowFunc
}

// MaxSQLSize is the most bytes in a statement's text, without its arguments.
const MaxSQLSize = 16 << 20

func (p *Pool) newRequest(statement Statement, each RowFunc, inTx bool) (request, error) {
	switch {
	case len(statement.SQL) > MaxSQLSize:
		return request{}, p.named(errors.New("the statement is longer than 16 MiB: send it in parts"))
	case p.kind != MySQL && strings.Contains(statement.SQL, "\x00"):
		// SQLite would run what comes before it, such as a DELETE without its WHERE.
		return request{}, p.named(errors.New("the statement has a NUL character: give such a value as an argument"))
	}
	r := request{Statement: statement, Traits: p.kind.Syntax().Traits(statement.SQL), inTx: inTx, each: each}
	return r, p.named(checkStatement(p.kind, r.SQL, r.Traits, inTx))
}

// Query runs one statement, which commits by itself. Its rows go to each, unless that is nil.
// It rejects a statement whose effect would end with the call; see [CheckStatements].
func (p *Pool) Query(ctx context.Context, statement Statement, each RowFunc) (result Result, err error) {
	r, err := p.newRequest(statement, each, false)
	if err != nil {
		return result, err
	}
	err = p.lendSQL(ctx, func(l *link) error {
		result, err = p.run(ctx, l, r, r.MayWrite)
		return err
	})
	return result, err
}

func (p *Pool) lendSQL(ctx context.Context, use func(*link) error) error {
	if !p.kind.IsSQL() {
		return p.named(errors.New("is a Redis pool, which takes no SQL"))
	}
	return p.lend(ctx, use)
}

// run sends one statement. commits says that its effects may last even if its reply is lost.
func (p *Pool) run(ctx context.Context, l *link, r request, commits bool) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	var (
		returned int64
		unwanted error
		each     = r.each
	)
	r.each = func(row Row) error {
		if returned++; each != nil {
			unwanted = each(row)
		}
		return unwanted
	}
	wire, finish := p.watchStatement(ctx, l)
	defer finish()
	result, err := l.session.(sqlSession).run(wire, r)
	interrupted := finish()

	if result.Returned = returned; r.Returning && r.ChangesRows() {
		result.Affected = returned
	}
	// A request to stop may arrive late, and must not hit the next borrower.
	l.retired = l.retired || interrupted || unwanted != nil || r.Stateful || r.Several
	inDoubt, sessionErr := faultOf(err) == lost, err
	switch {
	case unwanted != nil:
		err, inDoubt = unwanted, true
	case interrupted && (err != nil || r.Verb != ownVerb):
		// MySQL lets some statements succeed, with part of their work, when they are stopped.
		err, inDoubt = context.Cause(ctx), inDoubt || err == nil
	case inDoubt:
		err = p.settle(l, fmt.Errorf("lost the connection to %s: %w", p.server.shown, err))
	default:
		err = p.settle(l, err)
	}
	switch {
	case err == nil || !commits:
	case inDoubt:
		err = fmt.Errorf("%w; %w", err, ErrUnknownOutcome)
	case !r.inTx:
		cleanup, cancel := l.newCleanupContext(ctx)
		defer cancel()
		err = markPartialWrite(err, l.session.(sqlSession).explainPartialWrite(cleanup, r, sessionErr))
		l.retired = l.retired || errors.Is(err, ErrPartialWrite)
	}
	return result, err
}
