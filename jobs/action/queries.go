package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs/pool"
)

// The codes that [Queries] gives, besides those of package ipc.
const (
	CodeForbidden      = "forbidden"
	CodeUnknownOutcome = "unknown_outcome"
	CodeUnavailable    = "unavailable"
	CodeExhausted      = "pool_exhausted"
	CodeConflict       = "conflict"
	CodeDuplicate      = "duplicate"
)

// Queries lets workers share pools. Its methods are each an [ipc.Handler].
type Queries struct {
	Pools *pool.Registry
	// Allowed reports whether a worker may use the pool of that name.
	Allowed func(worker *ipc.Peer, pool string) bool
}

// SQL serves the op "query".
func (q Queries) SQL(ctx context.Context, r ipc.Request) (json.RawMessage, error) {
	return q.serve(ctx, r, func(ctx context.Context, p *pool.Pool, m poolRequest) (_ json.RawMessage, err error) {
		transaction := len(m.Statements) > 0
		if transaction == (m.SQL != "") {
			return nil, ipc.Errorf(ipc.CodeBadMessage, `give either "sql", or "statements" as a list of {"sql", "args"}`)
		} else if !transaction {
			m.Statements = []statementRequest{m.statementRequest}
		}
		room := ipc.MaxData - answerOverhead*len(m.Statements)
		answers := make([]answer, len(m.Statements))
		texts := make([]string, len(m.Statements))
		for i, s := range m.Statements {
			texts[i] = s.SQL
			if s.SQL == "" {
				return nil, ipc.Errorf(ipc.CodeBadMessage, `statement %d has no "sql"`, i+1)
			}
			answers[i] = answer{SQL: s.SQL, room: &room}
			if answers[i].Args, err = decodeArgs(s.Args, sqlArg); err != nil {
				return nil, err
			}
		}
		if p.Kind().IsSQL() { // otherwise the pool reports its kind
			if err := pool.CheckStatements(p.Kind(), texts, transaction); err != nil {
				return nil, fmt.Errorf("pool %s: %w", m.Pool, err)
			}
		}
		if err := ask(ctx, p, answers, transaction); err != nil {
			return nil, err
		}
		return encodeAnswers(answers, transaction), nil
	})
}

// Redis serves the op "redis".
func (q Queries) Redis(ctx context.Context, r ipc.Request) (json.RawMessage, error) {
	return q.serve(ctx, r, func(ctx context.Context, p *pool.Pool, m poolRequest) (_ json.RawMessage, err error) {
		several := len(m.Commands) > 0
		if several == (len(m.Args) > 0) {
			return nil, ipc.Errorf(ipc.CodeBadMessage, `give either "args", such as ["GET", "key"], or "commands" as a list of those`)
		} else if !several {
			m.Commands = [][]json.RawMessage{m.Args}
		}
		commands := make([][]any, len(m.Commands))
		for i, args := range m.Commands {
			if commands[i], err = decodeArgs(args, redisArg); err != nil {
				return nil, err
			}
		}
		replies, err := p.Redis(pool.WithReplyLimit(ctx, ipc.MaxData), commands...)
		switch {
		case errors.Is(err, pool.ErrTooLarge):
			return nil, errResultTooLarge
		case err != nil:
			return nil, err
		case several:
			return appendReply(nil, replies), nil
		}
		return appendReply(nil, replies[0]), nil
	})
}

func (q Queries) serve(ctx context.Context, r ipc.Request, use func(context.Context, *pool.Pool, poolRequest) (json.RawMessage, error)) (json.RawMessage, error) {
	var m poolRequest
	if err := r.Decode(&m); err != nil {
		return nil, err
	}
	worker := r.Peer.Address()
	if m.Pool == "" {
		return nil, ipc.Errorf(ipc.CodeBadMessage, `"pool" is missing`)
	} else if !q.Allowed(r.Peer, m.Pool) {
		return nil, ipc.Errorf(CodeForbidden, "%s may not use the pool %q: add it to the pools of process %[1]s", worker.Process, m.Pool)
	}
	if len(m.Timeout) > 0 && string(m.Timeout) != "null" {
		timeout, failure := ipc.ParseDuration("timeout", m.Timeout)
		if failure != nil {
			return nil, failure
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, ipc.Errorf(ipc.CodeTimeout, "timed out, and was stopped on the server"))
		defer cancel()
	}
	p, release, err := q.Pools.Use(m.Pool)
	if err != nil {
		return nil, err
	}
	defer release()
	data, err := use(pool.WithBorrower(ctx, "worker "+worker.String()), p, m)
	return data, withCode(err)
}

func withCode(err error) error {
	for _, known := range []struct {
		err  error
		code string
	}{
		{pool.ErrUnknownOutcome, CodeUnknownOutcome}, // first, since it comes with others
		{pool.ErrUnavailable, CodeUnavailable},
		{pool.ErrExhausted, CodeExhausted},
		{pool.ErrConflict, CodeConflict},
		{pool.ErrDuplicate, CodeDuplicate},
	} {
		if errors.Is(err, known.err) && (known.code != CodeUnknownOutcome || !errors.Is(err, errResultTooLarge)) {
			return ipc.Errorf(known.code, "%v", err)
		}
	}
	return err
}
