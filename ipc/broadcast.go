package ipc

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// A Broadcast is a message for many workers, which each acknowledge it.
type Broadcast struct {
	// To is a process. Without it, every worker gets the message.
	To   string
	From string
	Data json.RawMessage
	// Timeout defaults to [DefaultAckTimeout].
	Timeout time.Duration
}

// Acks lists the instances that a broadcast was meant for. One that answered
// with an error is missing.
type Acks struct {
	Acked   []string `json:"acked"`
	Missing []string `json:"missing"`
}

// Broadcast sends b, and waits for the acknowledgements.
func (h *Hub) Broadcast(ctx context.Context, b Broadcast) (Acks, error) {
	var failure *Error
	if b.Data, failure = oneLine(b.Data); failure != nil {
		return Acks{}, failure
	}
	done := make(chan Acks, 1)
	h.mu.Lock()
	calls, failure := h.startBroadcast(nil, b, func(acks Acks) { done <- acks })
	h.unlock()
	if failure != nil {
		return Acks{}, failure
	}
	return await(ctx, h, done, calls...)
}

func (h *Hub) startBroadcast(sender *Peer, b Broadcast, done func(Acks)) ([]*call, *Error) {
	if err := checkSize(b.Data); err != nil {
		return nil, err
	}
	processes := []string{b.To}
	switch {
	case b.To == "":
		processes = slices.Sorted(maps.Keys(h.groups))
	case h.members[b.To] != nil:
		return nil, Errorf(CodeUnknownAddress, "a broadcast goes to a process, and %s is one instance", b.To)
	case h.groups[b.To] == nil:
		return nil, h.unknownAddress(b.To)
	}
	recipients := h.membersOf(processes, func(m *member) bool { return m.expected && (sender == nil || m != sender.member) })
	return h.fanOut(recipients, done, func() *call {
		c := h.newCall(acknowledged, "message", b.From, cmp.Or(b.Timeout, DefaultAckTimeout))
		c.sender, c.data = sender, b.Data
		return c
	}), nil
}

// Reload tells the workers of those processes that the configuration has a new
// generation, and waits for their acknowledgements. An instance that has no
// process now will start with the new configuration, and is left out.
func (h *Hub) Reload(ctx context.Context, generation int, processes []string) Acks {
	done := make(chan Acks, 1)
	h.mu.Lock()
	recipients := h.membersOf(processes, func(m *member) bool { return m.peer != nil && m.peer.state <= serving })
	calls := h.fanOut(recipients, func(acks Acks) { done <- acks }, func() *call {
		c := h.newCall(acknowledged, "reload", "", DefaultAckTimeout)
		c.head = withNumber(c.head, "generation", uint64(generation))
		return c
	})
	h.unlock()
	acks, _ := await(ctx, h, done, calls...) // those cut short are missing
	return acks
}

func (h *Hub) membersOf(processes []string, include func(*member) bool) []*member {
	var members []*member
	for _, name := range processes {
		if g := h.groups[name]; g != nil {
			for _, m := range g.members {
				if include(m) {
					members = append(members, m)
				}
			}
		}
	}
	return members
}

// fanOut makes a call to each recipient, and calls done when all have ended.
func (h *Hub) fanOut(recipients []*member, done func(Acks), newCall func() *call) []*call {
	acked, open := make([]bool, len(recipients)), len(recipients)+1
	countDown := func() {
		if open--; open == 0 {
			done(tally(recipients, acked))
		}
	}
	calls := make([]*call, len(recipients))
	for i, m := range recipients {
		c := newCall()
		calls[i], c.group, c.member = c, m.group, m
		c.done = func(_ []byte, err *Error) {
			if acked[i] = err == nil; err != nil {
				h.problems.note(m.address, Errorf(err.Code, "did not acknowledge a broadcast: %v", err))
			}
			countDown()
		}
		if p := m.listener(); p != nil && p.out.backlog() > maxReplyBacklog {
			c.done(nil, p.deaf)
		} else if err := h.submit(c); err != nil {
			c.done(nil, err)
		}
	}
	countDown()
	return calls
}

func tally(recipients []*member, acked []bool) Acks {
	acks := Acks{Acked: []string{}, Missing: []string{}}
	for i, m := range recipients {
		if acked[i] {
			acks.Acked = append(acks.Acked, m.name)
		} else {
			acks.Missing = append(acks.Missing, m.name)
		}
	}
	return acks
}
