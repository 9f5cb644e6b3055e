package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/scheduld/scheduld/ipc"
)

// An event is a row, with every column.
type event struct {
	ID    int    `json:"id"`
	Kind  int    `json:"kind"`
	Views int    `json:"views"`
	URL   string `json:"url"`
}

type tally struct{ rows, idSum, urlBytes int }

func (t *tally) add(e event) { *t = tally{t.rows + 1, t.idSum + e.ID, t.urlBytes + len(e.URL)} }

func (t *tally) appendTo(report *os.File) error {
	_, err := fmt.Fprintln(report, t.rows, t.idSum, t.urlBytes)
	return err
}

func openReport(path string) *os.File { return must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)) }

// tallyRows returns the handler of a batch's chunks.
func tallyRows(waitPerRow time.Duration, reportPath string) func(context.Context, ipc.Message) (any, error) {
	report := openReport(reportPath)
	return func(_ context.Context, task ipc.Message) (any, error) {
		var chunk struct {
			Rows []event `json:"rows"`
		}
		if err := json.Unmarshal(task.Data, &chunk); err != nil {
			return nil, err
		}
		var sum tally
		for _, row := range chunk.Rows {
			sum.add(row)
		}
		time.Sleep(waitPerRow * time.Duration(sum.rows))
		return nil, sum.appendTo(report)
	}
}

// tallyStdin takes REPORT. It is a batch's command cell.
func tallyStdin(args []string) {
	var sum tally
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(make([]byte, bufferSize), bufferSize)
	for lines.Scan() {
		var row event
		check(json.Unmarshal(lines.Bytes(), &row))
		sum.add(row)
	}
	check(lines.Err())
	check(sum.appendTo(openReport(args[0])))
}
