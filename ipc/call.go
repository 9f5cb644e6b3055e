package ipc

import (
	"container/list"
	"time"
)

type callKind int

const (
	oneWay       callKind = iota // done once it is sent
	acknowledged                 // done with its reply
	task                         // the same, and it takes up a worker
	drainRequest                 // done with its reply, and no other call waits for it
)

// A call is a line for a worker, from its queue to its answer. The hub's lock
// guards it, and is held when done runs, which happens exactly once.
type call struct {
	kind       callKind
	id         uint64
	head, data []byte
	from       string
	sender     *Peer // nil unless a worker sent it
	deadline   time.Time
	done       func(data []byte, err *Error)

	group  *group
	member *member // nil if any instance may take it

	element *list.Element // while it waits
	peer    *Peer         // once it is sent

	// These describe a task.
	timeout                time.Duration // from its deadline or its caller's context; 0 if it has none, or was cancelled
	enqueuedAt, dequeuedAt time.Time     // zero unless it had to wait
	dispatchSequence       uint64        // among the tasks of its worker
	priorMessageCount      uint64        // one-way messages that its worker was sent before it
}

func (h *Hub) newCall(kind callKind, op, from string, timeout time.Duration) *call {
	h.lastID++
	c := &call{kind: kind, id: h.lastID, from: from, head: begin(make([]byte, 0, 128), op)}
	if kind != oneWay {
		c.head = withNumber(c.head, "id", c.id)
	}
	if from != "" {
		c.head = withText(c.head, "from", from)
	}
	if timeout > 0 {
		c.timeout = timeout
		c.deadline = time.Now().Add(timeout)
	}
	return c
}

// cost is roughly the memory that a waiting call takes.
func (c *call) cost() int { return len(c.data) + 400 }

func (c *call) target() string {
	switch {
	case c.peer != nil:
		return c.peer.name
	case c.member != nil:
		return c.member.name
	}
	return c.group.name
}

// track makes the hub answer for c: by its deadline, if it has one.
func (h *Hub) track(c *call) {
	h.calls[c.id] = c
	// One timer serves all calls. It is rarely touched, as most end long before it.
	if !c.deadline.IsZero() && (h.nextSweep.IsZero() || c.deadline.Before(h.nextSweep)) {
		h.nextSweep = c.deadline
		h.sweeper.Reset(time.Until(c.deadline))
	}
}

func (h *Hub) sweep() {
	const minGap = 5 * time.Millisecond
	h.mu.Lock()
	defer h.unlock()
	now := time.Now()
	h.nextSweep = time.Time{}
	for _, c := range h.calls {
		switch {
		case c.deadline.IsZero():
		case c.deadline.After(now):
			if h.nextSweep.IsZero() || c.deadline.Before(h.nextSweep) {
				h.nextSweep = c.deadline
			}
		case c.kind == oneWay && c.member.peer != nil && c.member.peer.state >= leaving:
			// Its lifetime is for the start of the successor, which follows the drain.
			c.deadline = now.Add(MessageLifetime)
			h.track(c)
		case c.peer == nil:
			h.abandon(c, Errorf(CodeTimeout, "timed out waiting for %s to be free", c.target()))
		default:
			h.abandon(c, Errorf(CodeTimeout, "timed out waiting for the answer of %s", c.target()))
		}
	}
	if !h.nextSweep.IsZero() {
		h.sweeper.Reset(max(time.Until(h.nextSweep), minGap))
	}
}

// abandon ends a call that has no reply. A task that is running keeps its slot on the worker.
func (h *Hub) abandon(c *call, err *Error) {
	if c.kind != task || c.peer == nil {
		h.settle(c, nil, err)
		return
	}
	p := c.peer
	t := &abandonedTask{call: c}
	p.abandoned[c.id] = t
	h.complete(c, nil, err)
	p.checkAbandonedTask(t)
	p.reviewOverdueTasks()
	h.pump(p.member)
}

// settle ends a call, and lets what waited behind it go on.
func (h *Hub) settle(c *call, data []byte, err *Error) {
	h.complete(c, data, err)
	if c.peer != nil {
		c.peer.reviewOverdueTasks()
		h.pump(c.peer.member)
	} else if c.member != nil {
		h.pump(c.member)
	}
}

// complete gives c its result.
func (h *Hub) complete(c *call, data []byte, err *Error) {
	delete(h.calls, c.id)
	if c.peer != nil {
		c.peer.answered(c)
	} else if c.element != nil {
		c.group.dequeue(c)
	}
	c.done(data, err)
}

// failCalls ends the calls for which reason gives an error.
func (h *Hub) failCalls(reason func(*call) *Error) {
	for _, c := range h.calls {
		if err := reason(c); err != nil {
			h.settle(c, nil, err)
		}
	}
}
