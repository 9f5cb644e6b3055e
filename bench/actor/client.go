package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/bench/internal/stamp"
	"github.com/scheduld/scheduld/ipc"
)

// goClient is the worker that uses the Go client.
func goClient(args []string) {
	ctx, w := context.Background(), must(ipc.Connect())
	switch args[0] {
	case "sink":
		sink(w)
	case "stamp":
		w.OnTask(func(_ context.Context, task ipc.Message) (any, error) { return nil, stampNow(task.Slot) })
	case "tick":
		must(w.Tick(milliseconds(args[1]), func(_ context.Context, tick ipc.Tick) error { return stampNow(tick.Slot) }))
	case "after":
		stampAfter(w, milliseconds(args[1]))
	case "rows":
		w.OnTask(tallyRows(duration(args[1]), args[2]))
	case "query":
		go borrow(args, func(n int) int {
			return len(must(w.Query(ctx, "source", "SELECT * FROM events WHERE id <= ?", n)).Rows)
		})
	case "redis":
		go borrow(args, func(n int) int { return len(must(w.Redis(ctx, "cache", "LRANGE", "list", 0, n-1)).([]any)) })
	default:
		var data any
		check(ipc.Message{Data: []byte(args[3])}.Decode(&data))
		go drive(clientChannel{w}, data, args)
	}
	check(w.Run(ctx))
}

func sink(w *ipc.Worker) {
	var messages atomic.Int64
	w.OnMessage(func(context.Context, ipc.Message) error {
		messages.Add(1)
		return nil
	})
	w.OnTask(func(_ context.Context, task ipc.Message) (any, error) {
		var data any
		if err := task.Decode(&data); err != nil || data != askCount {
			return data, err
		}
		return messages.Load(), nil
	})
}

func stampNow(slot time.Time) error { return stamp.Append(time.Now(), slot.Format(time.RFC3339Nano)) }

func stampAfter(w *ipc.Worker, delay time.Duration) {
	_, _ = w.After(delay, func(_ context.Context, tick ipc.Tick) error { // it fails only once the worker is being stopped
		defer stampAfter(w, delay)
		return stampNow(tick.Slot)
	})
}

// borrow takes ROLE N REPORT ROWS, and the call that fetches that many rows from a pool.
func borrow(args []string, fetch func(rows int) (got int)) {
	var r report
	rows := number(args[3])
	r.time(number(args[1]), func() int { return fetch(rows) })
	r.write(args[2])
}

type clientChannel struct{ w *ipc.Worker }

func (c clientChannel) send(data any) { check(c.w.Send("sink/0", data)) }

func (c clientChannel) task(data any) (reply any) {
	check(c.w.Task(context.Background(), "sink/0", data, &reply))
	return reply
}

func (c clientChannel) count() (messages int) {
	check(c.w.Task(context.Background(), "sink/0", askCount, &messages))
	return messages
}

func (c clientChannel) broadcast(data any) int {
	return len(must(c.w.Broadcast(context.Background(), "sink", data, 0)).Acked)
}
