package pool

import (
	"context"
	"errors"
	"time"
)

// TxOptions say how a transaction treats others. The zero value has the server's defaults.
type TxOptions struct {
	// LockWait, if set, makes it a background transaction, which gives way to the
	// application. It runs as READ COMMITTED, where the server can log that. It fails
	// with [ErrConflict] after waiting this long for a row or table lock; MySQL rounds that up
	// to seconds; see [WithPatience]. The server ends it if it is idle; see [WithIdleLimit].
	LockWait time.Duration
}

// ownVerb marks the COMMIT and ROLLBACK that the pool itself sends.
const ownVerb = "own"

// A Tx is a transaction. It is not safe for concurrent use.
type Tx struct {
	pool *Pool
	link *link // nil once it has ended
	// failure is its first error. Some servers then go on outside of the transaction.
	failure error
	// audit is nil unless the server is MySQL, whose rollback can be incomplete.
	audit *mysqlAudit
}

// Transact calls fn in a transaction, and commits if neither fn nor any of its
// statements failed. With the context that it gets, fn cannot borrow a second
// connection from this pool. A failure that the rollback may not have undone
// completely is an [ErrPartialWrite].
func (p *Pool) Transact(ctx context.Context, options TxOptions, fn func(context.Context, *Tx) error) error {
	return p.lendSQL(ctx, func(l *link) error {
		if err := l.session.(sqlSession).begin(ctx, options); err != nil {
			if l.retired = true; ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return p.settle(l, err)
		}
		tx := &Tx{pool: p, link: l}
		defer func() { tx.link = nil }()
		if s, ok := l.session.(*mysqlSession); ok {
			tx.audit = &mysqlAudit{session: s, budget: p.budget}
		}
		err := fn(context.WithValue(ctx, holdingKey{p.budget}, true), tx)
		if err == nil {
			err = tx.failure
		}
		if err == nil {
			if err = tx.commit(ctx); err == nil {
				return nil
			}
		}
		return tx.rollBack(ctx, err)
	})
}

// Query runs one statement. Its rows go to each, unless that is nil.
func (tx *Tx) Query(ctx context.Context, statement Statement, each RowFunc) (result Result, err error) {
	p := tx.pool
	if tx.link == nil {
		return Result{}, p.named(errors.New("the transaction has ended"))
	} else if tx.failure != nil {
		return Result{}, tx.failure
	}
	r, err := p.newRequest(statement, each, true)
	if err == nil && tx.audit != nil {
		err = p.settle(tx.link, tx.audit.recordStatement(ctx, r))
	}
	if tx.failure = err; err != nil {
		return Result{}, err
	}
	ctx, finish := p.impatient(ctx)
	defer finish()
	result, tx.failure = p.run(ctx, tx.link, r, false)
	return result, tx.failure
}

func (tx *Tx) commit(ctx context.Context) error {
	if tx.audit != nil {
		if err := tx.audit.checkNotRolledBack(ctx); err != nil {
			return tx.pool.settle(tx.link, err)
		}
	}
	return tx.end(ctx, "COMMIT")
}

func (tx *Tx) end(ctx context.Context, how string) error {
	r := request{SQL: how, Verb: ownVerb, inTx: true}
	_, err := tx.pool.run(ctx, tx.link, r, how == "COMMIT")
	return err
}

// rollBack frees the locks before Transact returns. Failing that, closing the connection does.
// It returns cause, as an [ErrPartialWrite] if the rollback may be incomplete.
func (tx *Tx) rollBack(ctx context.Context, cause error) error {
	cleanup, cancel := tx.link.newCleanupContext(ctx)
	defer cancel()
	isConnected := tx.link.sound(cleanup)
	var reason string
	if tx.audit != nil {
		reason = tx.audit.explainCommit(cleanup, isConnected, cause)
	}
	isRolledBack := isConnected && tx.end(cleanup, "ROLLBACK") == nil
	if tx.audit != nil && reason == "" && !errors.Is(cause, ErrUnknownOutcome) {
		cleanup, cancel := tx.link.newCleanupContext(ctx)
		defer cancel()
		reason = tx.audit.explainIncompleteRollback(cleanup, isRolledBack)
	}
	tx.link.retired = tx.link.retired || !isRolledBack || reason != ""
	return markPartialWrite(cause, reason)
}
