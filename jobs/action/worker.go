package action

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
)

// Task hands each run to one free worker. Its reply is the result.
type Task struct {
	Hub *ipc.Hub
	// To is a process, or one instance.
	To string
	// Data defaults to the event of an alert.
	Data json.RawMessage
}

// Do implements [jobs.Action].
func (t Task) Do(ctx context.Context, run jobs.Run) (jobs.Result, error) {
	reply, err := t.Hub.Task(ctx, ipc.Task{To: t.To, From: run.Job, Slot: run.Slot, Data: dataOrEvent(t.Data, run)})
	return jobs.Result{Data: reply}, err
}

// Broadcast sends to every worker of a process, and fails if one does not acknowledge.
type Broadcast struct {
	Hub *ipc.Hub
	To  string
	// Data defaults to the event of an alert.
	Data json.RawMessage
}

// Do implements [jobs.Action]. A run's timeout replaces [ipc.DefaultAckTimeout].
func (b Broadcast) Do(ctx context.Context, run jobs.Run) (jobs.Result, error) {
	// The run's own timeout comes first, and so gives the status.
	acks, err := b.Hub.Broadcast(ctx, ipc.Broadcast{To: b.To, From: run.Job, Data: dataOrEvent(b.Data, run), Timeout: 2 * run.Timeout})
	data, _ := json.Marshal(acks) // lists of strings always encode
	switch {
	case len(acks.Missing) > 0:
		err = fmt.Errorf("not acknowledged by %s", strings.Join(acks.Missing, ", "))
	case err != nil:
		return jobs.Result{}, err
	case len(acks.Acked) == 0:
		err = fmt.Errorf("%s is not running", b.To)
	}
	return jobs.Result{Data: data}, err
}

func dataOrEvent(data json.RawMessage, run jobs.Run) json.RawMessage {
	if data == nil {
		return run.Event
	}
	return data
}
