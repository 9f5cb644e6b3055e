package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/ipc"
)

// These reach workers, as the ops of the same names do.
const (
	Send      Endpoint[Message, None]            = "/send"
	Task      Endpoint[Message, json.RawMessage] = "/task"
	Broadcast Endpoint[Message, ipc.Acks]        = "/broadcast"
)

// Sender is the "from" of a message that came through this API. No job or instance can have that name.
const Sender = "@control"

// A Message is for one worker or many.
type Message struct {
	To   string          `json:"to"`
	Data json.RawMessage `json:"data,omitempty"`
	// Timeout is a duration, such as "1m".
	Timeout string `json:"timeout,omitempty"`
}

func (m Message) timeout() (time.Duration, error) {
	if m.Timeout == "" {
		return 0, nil
	}
	timeout, err := duration.Parse(m.Timeout)
	if err != nil {
		return 0, usagef("timeout: %w", err)
	}
	return timeout, nil
}

func (s *Server) send(_ context.Context, m Message) (None, error) {
	return None{}, blameCaller(s.Hub.Send(Sender, m.To, m.Data))
}

func (s *Server) task(ctx context.Context, m Message) (json.RawMessage, error) {
	timeout, err := m.timeout()
	if err != nil {
		return nil, err
	}
	isWorker := s.isWorker(m.To)
	// A caller that leaves must not cost the worker its life, as a cancelled task would.
	reply, err := s.Hub.Task(context.WithoutCancel(ctx), ipc.Task{To: m.To, From: Sender, Data: m.Data, Timeout: cmp.Or(timeout, ipc.DefaultTaskTimeout)})
	if isWorker {
		return reply, err // a worker may answer with any code, such as that of a task of its own
	}
	return reply, blameCaller(err)
}

func (s *Server) isWorker(address string) bool {
	name, _, _ := strings.Cut(address, "/")
	p, found := s.Processes.Snapshot(name)
	isMeant := func(i process.Instance) bool {
		return ipc.Address{Process: name, Instance: i.Index}.String() == address
	}
	return found && p.Definition.Launch.Worker && (address == name || slices.ContainsFunc(p.Instances, isMeant))
}

func (s *Server) broadcast(ctx context.Context, m Message) (ipc.Acks, error) {
	timeout, err := m.timeout()
	if err != nil {
		return ipc.Acks{}, err
	}
	acks, err := s.Hub.Broadcast(ctx, ipc.Broadcast{To: m.To, From: Sender, Data: m.Data, Timeout: timeout})
	return acks, blameCaller(err)
}

func blameCaller(err error) error {
	if failure, ok := errors.AsType[*ipc.Error](err); ok && failure.Code == ipc.CodeUnknownAddress {
		return UsageError{err}
	}
	return err
}
