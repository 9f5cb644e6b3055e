package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/batch"
)

// A Cell is an action that a [Batch] can give rows to: a [Task] or a [Command].
type Cell interface {
	// serve makes it the batch's cell for one run.
	serve(b *batch.Batch, run jobs.Run) error
}

// CheckTaskData reports why data cannot go to a worker beside a chunk's rows.
func CheckTaskData(data json.RawMessage) error {
	_, err := taskFields(data)
	return err
}

func taskFields(data json.RawMessage) (map[string]json.RawMessage, error) {
	var fields map[string]json.RawMessage
	if len(data) > 0 && json.Unmarshal(data, &fields) != nil {
		return nil, errors.New(`in a batch, data must be a table such as { size = 200 }, to which "table" and "rows" are added`)
	}
	if fields["table"] != nil || fields["rows"] != nil {
		return nil, errors.New(`in a batch, data gets the keys "table" and "rows": rename yours`)
	}
	return fields, nil
}

type taskCell struct {
	Task
	run jobs.Run
	// head is the start of each task's data: a brace, and the job's own fields.
	head []byte
}

func (t Task) serve(b *batch.Batch, run jobs.Run) error {
	fields, err := taskFields(t.Data)
	if err != nil {
		return err
	}
	head := []byte{'{'}
	if len(fields) > 0 {
		head, _ = json.Marshal(fields) // they were just decoded
		head[len(head)-1] = ','
	}
	b.Cell = taskCell{t, run, head}
	b.Capacity = func() int { return t.Hub.Load(t.To).Capacity }
	return nil
}

func (c taskCell) Definition() string { return fmt.Sprintf("task %s %s", c.To, c.head) }

func (c taskCell) Process(ctx context.Context, rows batch.Rows) ([]batch.RowError, error) {
	table, _ := json.Marshal(rows.Table()) // a string always encodes
	data := fmt.Appendf(make([]byte, 0, len(c.head)+rows.Size()+256), `%s"table":%s,"rows":[`, c.head, table)
	data = append(rows.AppendJSON(data, ','), "]}"...)
	if len(data) > ipc.MaxData && rows.Len() == 1 {
		return []batch.RowError{{Error: "the row does not fit in a line of 16 MiB: leave its large columns out of columns"}}, nil
	}
	reply, err := c.Hub.Task(ctx, ipc.Task{To: c.To, From: c.run.Job, Slot: c.run.Slot, Data: data})
	if failure, ok := errors.AsType[*ipc.Error](err); ok && slices.Contains(undeliveredCodes, failure.Code) {
		return nil, fmt.Errorf("%w: %w", batch.ErrCellUnavailable, err)
	} else if err != nil {
		return nil, err
	}
	return failedRows(reply)
}

// undeliveredCodes are those of a task that no handler has seen.
var undeliveredCodes = []string{ipc.CodeUnknownAddress, ipc.CodeNotRunning, ipc.CodeQueueFull, "no_handler"}

// failedRows takes any reply, but not a list of failures that it cannot read.
func failedRows(reply json.RawMessage) (failures []batch.RowError, err error) {
	var fields map[string]json.RawMessage
	if _ = json.Unmarshal(reply, &fields); fields["failed"] == nil || string(fields["failed"]) == "0" {
		return nil, nil
	}
	errShape := errors.New(`the reply's "failed" must be a list such as [{"index": 3, "error": "why"}]`)
	var listed []struct {
		Index *int
		Error string
	}
	if json.Unmarshal(fields["failed"], &listed) != nil {
		return nil, errShape
	}
	for _, f := range listed {
		if f.Index == nil {
			return nil, errShape
		}
		failures = append(failures, batch.RowError{Index: *f.Index, Error: f.Error})
	}
	return failures, nil
}

// commandChunkTime is long enough for a process's start not to matter.
const commandChunkTime = time.Second

type commandCell struct {
	command Command
	run     jobs.Run
}

func (c Command) serve(b *batch.Batch, run jobs.Run) error { //nolint:unparam // a task can fail here
	b.Cell, b.ChunkTime = commandCell{c, run}, cmp.Or(b.ChunkTime, commandChunkTime)
	return nil
}

// Definition leaves out the folder and the environment, which change with each deploy.
func (c commandCell) Definition() string { return fmt.Sprintf("command %q", c.command.Command.Args) }

func (c commandCell) Process(ctx context.Context, rows batch.Rows) ([]batch.RowError, error) {
	c.command.Command = c.command.Command.WithEnv("SCHEDULD_TABLE=" + rows.Table())
	c.command.Command.Stdin = append(rows.AppendJSON(make([]byte, 0, rows.Size()), '\n'), '\n')
	result, err := c.command.Do(ctx, c.run)
	const cannotExecute, notFound = 126, 127 // from the shell
	if code := result.ExitCode; code != nil && (*code == cannotExecute || *code == notFound) || err != nil && c.command.Command.Check(os.Environ()) != nil {
		return nil, fmt.Errorf("%w: %w", batch.ErrCellUnavailable, err)
	}
	return nil, err
}
