package ipc

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A Hub connects workers with each other and with the program that runs them.
// It is safe for concurrent use.
type Hub struct {
	problems problems
	handlers map[string]handler

	mu        sync.Mutex
	groups    map[string]*group
	members   map[string]*member
	calls     map[uint64]*call
	lastID    uint64
	unflushed []*Peer
	sweeper   *time.Timer
	nextSweep time.Time
}

// NewHub returns a hub that tells report of problems. report must not block, nor call the hub.
func NewHub(report func(Problem)) *Hub {
	h := &Hub{
		problems: problems{report: report},
		handlers: map[string]handler{},
		groups:   map[string]*group{},
		members:  map[string]*member{},
		calls:    map[uint64]*call{},
	}
	h.sweeper = time.AfterFunc(time.Hour, h.sweep)
	h.sweeper.Stop()
	return h
}

// unlock writes what was posted, outside the lock.
func (h *Hub) unlock() {
	var few [8]*Peer
	peers := append(few[:0], h.unflushed...)
	for _, p := range peers {
		p.unflushed = false
	}
	clear(h.unflushed)
	h.unflushed = h.unflushed[:0]
	h.mu.Unlock()
	for _, p := range peers {
		p.out.flush()
	}
}

func (h *Hub) flush() {
	h.mu.Lock()
	h.unlock()
}

// Expect declares a process's instances, and which of them run or will. Calls
// wait for an instance that is expected, and fail at once for any other.
func (h *Hub) Expect(process string, instances []bool) {
	h.mu.Lock()
	defer h.unlock()
	g := h.groups[process]
	if g == nil {
		g = &group{name: process}
		h.groups[process] = g
	}
	for i := len(g.members); i < len(instances); i++ {
		m := &member{address: Address{process, i}, group: g, senders: map[string]int{}}
		m.name = m.address.String()
		g.members, h.members[m.name] = append(g.members, m), m
	}
	for i, m := range g.members {
		m.expected = i < len(instances) && instances[i]
		if !m.expected {
			h.dropHandover(m)
		}
		if i >= len(instances) {
			delete(h.members, m.name)
		}
	}
	g.members = g.members[:len(instances)]
	h.failStranded(g)
	for _, m := range g.members {
		h.pump(m)
	}
}

// Forget undoes [Hub.Expect].
func (h *Hub) Forget(process string) {
	h.Expect(process, nil)
	h.mu.Lock()
	defer h.unlock()
	delete(h.groups, process)
}

func (h *Hub) failStranded(g *group) {
	if g.queuedBytes == 0 {
		return
	}
	h.failCalls(func(c *call) *Error {
		if c.group != g || c.peer != nil {
			return nil
		}
		return c.checkRunning()
	})
}

// Load is how busy the workers of one process are.
type Load struct {
	// Capacity is how many tasks the ready workers take at once.
	Capacity        int
	Running, Queued int
}

// Load returns the zero value for a process that has no workers.
func (h *Hub) Load(process string) Load {
	h.mu.Lock()
	defer h.unlock()
	g := h.groups[process]
	if g == nil {
		return Load{}
	}
	load := Load{Queued: g.queuedTasks}
	for _, m := range g.members {
		if p := m.peer; p != nil {
			load.Running += p.running
			if p.state == serving {
				load.Capacity += p.concurrency
			}
		}
	}
	return load
}

// Close reports the problems that were still being counted. Close the peers first.
func (h *Hub) Close() {
	h.sweeper.Stop()
	h.problems.flush()
}

// await returns the one value that done will yield. If ctx ends first, it abandons calls, which makes it yield.
func await[T any](ctx context.Context, h *Hub, done <-chan T, calls ...*call) (value T, err error) {
	select {
	case value = <-done:
		return value, nil
	case <-ctx.Done():
	}
	h.mu.Lock()
	for _, c := range calls {
		if h.calls[c.id] == c {
			err = context.Cause(ctx)
			if errors.Is(ctx.Err(), context.Canceled) {
				c.timeout = 0
			}
			h.abandon(c, Errorf(CodeTimeout, "%v", err))
		}
	}
	h.unlock()
	return <-done, err
}
