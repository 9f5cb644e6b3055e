package ipc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

const (
	maxRowErrorSize = 1 << 10
	// maxRowErrorsSize is shared between the rows of a task, so that its reply fits in a line.
	maxRowErrorsSize = 2 << 20
)

// A Row is one row of a batch's task.
type Row struct {
	// Data is a JSON object with a field for each column.
	Data  json.RawMessage
	Table string
}

// Decode reads the row into v, like [Message.Decode].
func (r Row) Decode(v any) error { return decodeData(r.Data, v) }

// OnRow handles the tasks of a batch, one row after the other. An error or a panic
// fails only that row. Tasks without "table" and "rows" go to the handler of [Worker.OnTask].
func (w *Worker) OnRow(handler func(ctx context.Context, row Row, task Message) error) {
	w.onRow = handler
}

type rowFailure struct {
	Index int    `json:"index"`
	Error string `json:"error"`
}

// handleRows reports isBatch as false, and calls no handler, if task is not from a batch.
func (w *Worker) handleRows(ctx context.Context, task Message) (result any, isBatch bool) {
	var fields map[string]json.RawMessage // a struct would also match a job's own field "Table"
	var table *string
	var rows []json.RawMessage
	err := errors.Join(json.Unmarshal(task.Data, &fields), json.Unmarshal(fields["table"], &table), json.Unmarshal(fields["rows"], &rows))
	if err != nil || table == nil || rows == nil {
		return nil, false
	}
	failures := []rowFailure{}
	for index, data := range rows {
		if err := w.handleRow(ctx, Row{data, *table}, task); err != nil {
			failures = append(failures, rowFailure{index, clip(err.Error(), min(maxRowErrorSize, maxRowErrorsSize/len(rows)))})
		}
	}
	return map[string]any{"failed": failures}, true
}

func (w *Worker) handleRow(ctx context.Context, row Row, task Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return w.onRow(ctx, row, task)
}
