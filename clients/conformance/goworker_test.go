package conformance

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
)

// A goWorker performs steps in Go. The test binary becomes one, so that it has the race detector too.
type goWorker struct {
	*ipc.Worker
	mu      sync.Mutex
	notes   []any
	counted int
}

func runGoWorker(modes []string) error {
	if slices.Contains(modes, "many-files") {
		for range 1100 {
			testkit.Must(syscall.Open(os.DevNull, syscall.O_RDONLY, 0))
		}
	}
	worker, err := ipc.Connect()
	if err != nil {
		return err
	}
	w := &goWorker{Worker: worker, notes: []any{}}
	if !slices.Contains(modes, "bare") {
		w.OnTask(func(ctx context.Context, m ipc.Message) (any, error) { return w.performJSON(ctx, m.Data, m) })
		w.OnMessage(func(ctx context.Context, m ipc.Message) error { _, err := w.performJSON(ctx, m.Data, m); return err })
		w.OnReload(func(_ context.Context, generation int) error { w.note(generation); return nil })
	}
	if slices.Contains(modes, "rows") {
		w.OnRow(w.handleRow)
	}
	if slices.Contains(modes, "concurrent") {
		w.Concurrency = 3
	}
	if err := w.Run(context.Background()); err != nil {
		return err
	}
	if slices.Contains(modes, "lingering") {
		awaitFile("exit")
	}
	fmt.Println("cleaned up")
	return nil
}

func (w *goWorker) handleRow(ctx context.Context, row ipc.Row, task ipc.Message) error {
	var job struct{ Label string }
	var rowStep step
	if err := errors.Join(task.Decode(&job), row.Decode(&rowStep)); err != nil {
		return err
	}
	if job.Label != "" {
		fmt.Println("row of", row.Table, "with", job.Label)
	}
	_, err := w.perform(ctx, rowStep, task)
	return err
}

func awaitFile(name string) {
	fmt.Println("awaiting", name)
	for _, err := os.Stat(name); err != nil; _, err = os.Stat(name) {
		time.Sleep(2 * time.Millisecond)
	}
}

func (w *goWorker) note(value any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notes = append(w.notes, value)
}

func (w *goWorker) performJSON(ctx context.Context, data json.RawMessage, m ipc.Message) (any, error) {
	var s step
	if err := (ipc.Message{Data: data}).Decode(&s); err != nil {
		return nil, err
	}
	return w.perform(ctx, s, m)
}

func (w *goWorker) perform(ctx context.Context, s step, m ipc.Message) (any, error) {
	var text string
	if len(s.Value) > 0 && s.Value[0] == '"' {
		_ = json.Unmarshal(s.Value, &text) // it is a string
	}
	switch s.Do {
	case "echo":
		var value any
		err := ipc.Message{Data: s.Value}.Decode(&value)
		return value, err
	case "who":
		return []any{w.Process, w.Instance, m.Sender, !m.Slot.IsZero()}, nil
	case "steps", "parallel":
		return w.performAll(ctx, s, m)
	case "note":
		w.note(s.Value)
	case "remember":
		result, err := w.performJSON(ctx, s.Value, m)
		w.note(result)
		return nil, err
	case "notes", "count":
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.counted += s.Count; s.Do == "count" {
			return w.counted, nil
		}
		return slices.Clone(w.notes), nil
	case "print":
		fmt.Println(text)
	case "throw":
		panic(text)
	case "refuse":
		return nil, ipc.Errorf("refused", "%s", text)
	case "catch":
		_, err := w.performJSON(ctx, s.Value, m)
		if failure, ok := errors.AsType[*ipc.Error](err); ok {
			return failure.Code, nil
		}
	case "unencodable":
		return math.NaN(), nil
	case "text":
		return strings.Repeat("x", s.Count), nil
	case "await":
		awaitFile(text)
	case "sleep":
		if _, err := os.Stat("skip-sleeps"); err != nil {
			time.Sleep(time.Duration(s.Seconds * float64(time.Second)))
		}
	case "crash":
		return nil, syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "throw-long":
		panic(strings.Repeat("x", s.Count))
	case "spin":
		select {}
	case "shell":
		return exec.Command("sh", "-c", text).Run() == nil, nil
	default:
		return w.useChannel(ctx, s, m)
	}
	return nil, nil
}

func (w *goWorker) performAll(ctx context.Context, s step, m ipc.Message) ([]any, error) {
	var group sync.WaitGroup
	results, errs := make([]any, len(s.Steps)), make([]error, len(s.Steps))
	for i, each := range s.Steps {
		if s.Do == "parallel" {
			group.Go(func() { results[i], errs[i] = w.perform(ctx, each, m) })
		} else if results[i], errs[i] = w.perform(ctx, each, m); errs[i] != nil {
			break
		}
	}
	group.Wait()
	return results, errors.Join(errs...)
}

func (w *goWorker) useChannel(ctx context.Context, s step, m ipc.Message) (result any, err error) {
	duration := time.Duration(s.Seconds * float64(time.Second))
	switch s.Do {
	case "send", "flood":
		for i := 0; i < max(s.Count, 1) && err == nil; i++ {
			err = w.Send(s.To, s.Value)
		}
	case "broadcast":
		return w.Broadcast(ctx, s.To, s.Value, duration)
	case "tick":
		return w.Tick(duration, func(ctx context.Context, tick ipc.Tick) error {
			w.note(firing{tick.Slot, tick.Missed})
			defer func() {
				if s.Count--; s.Count == 0 {
					w.Clear(tick.Timer)
					fmt.Println("cleared")
				}
			}()
			_, err := w.performJSON(ctx, s.Value, m)
			return err
		})
	case "after":
		return w.After(duration, func(ctx context.Context, _ ipc.Tick) error { _, err := w.performJSON(ctx, s.Value, m); return err })
	case "clear":
		if result, err = w.performJSON(ctx, s.Value, m); err == nil {
			w.Clear(result.(ipc.TimerID))
		}
	default:
		if duration > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, duration)
			defer cancel()
		}
		return w.call(ctx, s)
	}
	return result, err
}

func (w *goWorker) call(ctx context.Context, s step) (result any, err error) {
	var statements []ipc.Statement
	var commands [][]any
	for _, each := range s.Steps {
		statements, commands = append(statements, ipc.Statement{SQL: each.SQL, Args: each.Args}), append(commands, each.Args)
	}
	switch s.Do {
	case "query":
		for i, arg := range s.Args {
			if binary, ok := arg.(map[string]any); ok {
				s.Args[i] = testkit.Must(base64.StdEncoding.DecodeString(binary["base64"].(string)))
			}
		}
		return w.Query(ctx, s.To, s.SQL, s.Args...)
	case "transaction":
		return w.Transaction(ctx, s.To, statements...)
	case "redis":
		if commands != nil {
			return w.RedisAll(ctx, s.To, commands...)
		}
		return w.Redis(ctx, s.To, s.Args...)
	}
	err = w.Task(ctx, s.To, s.Value, &result)
	return result, err
}
