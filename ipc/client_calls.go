package ipc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Statement is SQL with the database's own parameters: ? or $1.
type Statement struct {
	SQL  string `json:"sql"`
	Args []any  `json:"args"`
}

// A Result is what a statement did. The numbers in its rows are [json.Number].
type Result struct {
	Rows     []map[string]any `json:"rows"`
	Affected int64            `json:"affected"`
	InsertID json.Number      `json:"insert_id"`
}

type field struct {
	name  string
	value any
}

type reply struct {
	data json.RawMessage
	err  *Error
}

// A callError's code is about the call, so a handler that returns one does not answer with that.
type callError struct{ cause *Error }

func (e callError) Error() string { return e.cause.Message }
func (e callError) Unwrap() error { return e.cause }

// Send gives data to one instance, such as "images/0", with no answer. It waits
// while that worker is far behind.
func (w *Worker) Send(to string, data any) error {
	encoded, err := encodeData(data)
	if err != nil {
		return err
	}
	line := end(withRaw(withText(begin(make([]byte, 0, len(encoded)+64), "send"), "to", to), "data", encoded))
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return errClosed
	}
	return w.post(line)
}

// Task hands a task to a process or an instance, and decodes its answer into
// result, unless that is nil. A deadline of ctx replaces [DefaultTaskTimeout].
func (w *Worker) Task(ctx context.Context, to string, data, result any) error {
	head := withDeadline(ctx, withText(begin(nil, "task"), "to", to))
	return w.call(ctx, laneOf(ctx), head, result, field{"data", data})
}

// Broadcast sends data to the other workers of a process, or of all for "", and
// waits until they have handled it, for at most timeout. Zero means [DefaultAckTimeout].
func (w *Worker) Broadcast(ctx context.Context, to string, data any, timeout time.Duration) (acks Acks, err error) {
	head := withDuration(withText(begin(nil, "broadcast"), "to", to), "timeout", cmp.Or(timeout, DefaultAckTimeout))
	err = w.call(ctx, laneOf(ctx), head, &acks, field{"data", data})
	return acks, err
}

// Query runs one statement on a connection of that pool. Here and in the other
// calls to pools, a deadline of ctx stops the work on the server too.
func (w *Worker) Query(ctx context.Context, pool, sql string, args ...any) (result Result, err error) {
	err = w.callPool(ctx, "query", pool, &result, field{"sql", sql}, field{"args", markBinary(args)})
	return result, err
}

// Transaction runs statements as one transaction.
func (w *Worker) Transaction(ctx context.Context, pool string, statements ...Statement) (results []Result, err error) {
	marked := make([]Statement, len(statements))
	for i, s := range statements {
		marked[i] = Statement{s.SQL, markBinary(s.Args)}
	}
	err = w.callPool(ctx, "query", pool, &results, field{"statements", marked})
	return results, err
}

// Redis runs one command. Its reply is decoded like a message's data.
func (w *Worker) Redis(ctx context.Context, pool string, args ...any) (reply any, err error) {
	err = w.callPool(ctx, "redis", pool, &reply, field{"args", markBinary(args)})
	return reply, err
}

// RedisAll runs commands in order on one connection.
func (w *Worker) RedisAll(ctx context.Context, pool string, commands ...[]any) (replies []any, err error) {
	marked := make([][]any, len(commands))
	for i, args := range commands {
		marked[i] = markBinary(args)
	}
	err = w.callPool(ctx, "redis", pool, &replies, field{"commands", marked})
	return replies, err
}

// markBinary keeps a []byte from reaching the database as the text of its base64.
func markBinary(args []any) []any {
	marked := slices.Clone(args)
	for i, arg := range args {
		if binary, ok := arg.([]byte); ok && binary != nil {
			marked[i] = map[string][]byte{"base64": binary}
		}
	}
	return marked
}

func (w *Worker) callPool(ctx context.Context, op, pool string, result any, fields ...field) error {
	return w.call(ctx, nil, withDeadline(ctx, withText(begin(nil, op), "pool", pool)), result, fields...)
}

// call completes head with an id and fields, sends it, and waits for the reply.
// A call to other workers yields the lane of the handler that makes it, if any.
func (w *Worker) call(ctx context.Context, yielding *lane, head []byte, result any, fields ...field) error {
	if ctx.Err() != nil {
		return whyEnded(ctx)
	}
	var rest []byte
	for _, f := range fields {
		encoded, err := encodeData(f.value)
		if err != nil {
			return err
		}
		rest = withRaw(rest, f.name, encoded)
	}
	replies := make(chan reply, 1)
	w.mu.Lock()
	w.lastID++
	id := w.lastID
	w.calls[id] = replies
	w.mayRead.Signal()
	err := w.request(id, head, rest)
	if yielding != nil {
		defer w.yield(yielding)()
	}
	w.mu.Unlock()

	if err == nil {
		select {
		case r := <-replies:
			if r.err != nil {
				return callError{r.err}
			}
			return decodeData(r.data, result)
		case <-ctx.Done():
			err = whyEnded(ctx)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.calls, id)
	return err
}

// request puts the id early, so that the daemon can answer even a line that is too long. The lock is held.
func (w *Worker) request(id uint64, head, rest []byte) error {
	if w.ended {
		return errClosed
	}
	return w.write(withNumber(head, "id", id), rest, lineEnd)
}

// whyEnded gives a deadline the same code whether ctx or the daemon notices it first.
func whyEnded(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", callError{Errorf(CodeTimeout, "timed out waiting for the reply")}, context.Cause(ctx))
	}
	return context.Cause(ctx)
}

func withDeadline(ctx context.Context, line []byte) []byte {
	if deadline, ok := ctx.Deadline(); ok {
		return withDuration(line, "timeout", time.Until(deadline))
	}
	return line
}

func withDuration(line []byte, name string, d time.Duration) []byte {
	return withText(line, name, max(d, 0).String())
}

func (w *Worker) settle(e *envelope) {
	id, failure := parseNumber(e.id), e.failure()
	if replies, ok := w.calls[id]; ok {
		delete(w.calls, id)
		replies <- reply{e.ownData(), failure}
	} else if failure != nil && w.timers[TimerID(id)] != nil {
		delete(w.timers, TimerID(id))
		logf("a timer was refused: %v", failure)
	}
}
