package ipc

import (
	"bytes"
	"context"
	"encoding/json"
	"time"
)

// A Task is work for one worker.
type Task struct {
	// To is a process, for any free instance, or one instance.
	To   string
	From string
	// Slot is the scheduled time that the task stands for, if any.
	Slot time.Time
	Data json.RawMessage
	// Timeout covers the wait for a worker and the work. Zero means none.
	Timeout time.Duration
}

// Task hands t to exactly one worker, and returns its answer. The task is never
// handed out again, even if that worker dies. A worker that is still running it when
// ctx is cancelled, or a whole timeout after it started, is retired once its other tasks allow.
func (h *Hub) Task(ctx context.Context, t Task) (json.RawMessage, error) {
	type answer struct {
		data []byte
		err  *Error
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var failure *Error
	if t.Data, failure = oneLine(t.Data); failure != nil {
		return nil, failure
	}
	var contextTimeout time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		contextTimeout = max(time.Until(deadline), time.Nanosecond)
	}
	answers := make(chan answer, 1)
	h.mu.Lock()
	c, failure := h.startTask(nil, t, contextTimeout, func(data []byte, err *Error) { answers <- answer{bytes.Clone(data), err} })
	h.unlock()
	if failure != nil {
		return nil, failure
	}
	got, err := await(ctx, h, answers, c)
	if err != nil {
		return nil, err
	}
	return got.data, got.err.orNil()
}

// startTask submits t. The caller enforces contextTimeout, which is 0 if there is none.
func (h *Hub) startTask(sender *Peer, t Task, contextTimeout time.Duration, done func([]byte, *Error)) (*call, *Error) {
	c := h.newCall(task, "task", t.From, t.Timeout)
	c.sender, c.data, c.done = sender, t.Data, done
	if contextTimeout > 0 && (c.timeout == 0 || contextTimeout < c.timeout) {
		c.timeout = contextTimeout
	}
	if !t.Slot.IsZero() {
		c.head = withText(c.head, "slot", t.Slot.Format(time.RFC3339Nano))
	}
	if err := h.aim(c, t.To); err != nil {
		return nil, err
	}
	return c, h.submit(c)
}
