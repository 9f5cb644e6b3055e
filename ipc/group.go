package ipc

import (
	"container/list"
	"slices"
	"time"
)

// A group is the workers of one process. The hub's lock guards it.
type group struct {
	name    string
	members []*member
	queue   list.List // of tasks for whichever member is free
	cursor  int       // where the search for a free member starts

	// These count the members' queues too.
	queuedTasks, queuedBytes int
	// meanRunTime is a moving average over the tasks that had to wait.
	meanRunTime time.Duration
}

// A member is an address. It outlives the processes that hold it, so that
// messages can wait across a restart.
type member struct {
	address  Address
	name     string
	group    *group
	expected bool  // it runs, or will
	peer     *Peer // nil between processes

	queue    list.List      // of calls for this member alone
	senders  map[string]int // who has calls in queue; their later ones must not overtake
	messages int            // the calls in queue that are not tasks
	handover messageBatch   // messages that its last worker did not start; they precede queue
}

func (g *group) expected() bool {
	return slices.ContainsFunc(g.members, func(m *member) bool { return m.expected })
}

// listener returns the worker that takes this member's messages now, if any.
// One that is on its way out still does, unless a successor will.
func (m *member) listener() *Peer {
	if p := m.peer; p != nil && (p.state == serving || p.state == leaving && p.concurrency > 0 && !m.expected && !p.drain.rejectsMessages) {
		return p
	}
	return nil
}

// taker returns the worker that can take c now, if any.
func (m *member) taker(c *call) *Peer {
	p := m.listener()
	if p == nil || c.kind != task {
		return p
	}
	busy := p.countOccupiedSlots()
	if p == c.sender {
		busy = max(busy, 1) // it is waiting for this very task
	}
	// One that is far behind gets more when it answers, so that tasks wait in the bounded queue.
	if p.state != serving || p.overdue.awaitsProgress || busy >= p.concurrency || p.running > 0 && p.out.backlog() > MaxBacklog {
		return nil
	}
	return p
}

// taker prefers an idle worker to one that has room, and takes turns.
func (g *group) taker(c *call) *Peer {
	var best *Peer
	for i := range g.members {
		p := g.members[(g.cursor+i)%len(g.members)].taker(c)
		if p != nil && (best == nil || p.getDispatchCost() < best.getDispatchCost()) {
			if best = p; p.getDispatchCost() == 0 {
				break
			}
		}
	}
	if best != nil {
		g.cursor = best.member.address.Instance + 1
	}
	return best
}

// getDispatchCost ranks a worker with an overdue task last, so that it becomes idle and can be replaced.
func (p *Peer) getDispatchCost() int {
	return p.running + len(p.abandoned) + p.overdue.count*MaxConcurrency
}

// recordRunTime updates meanRunTime when the worker has replied to c.
func (g *group) recordRunTime(c *call) {
	if c.dequeuedAt.IsZero() {
		return
	}
	runTime := time.Since(c.dequeuedAt)
	if g.meanRunTime == 0 {
		g.meanRunTime = runTime
	}
	g.meanRunTime += (runTime - g.meanRunTime) / 8
}

// shouldSkip reports whether the queued task c would probably time out on a worker while it delays later calls.
// Without skipping, every task of a long backlog starts just before its deadline, and none succeeds.
func (g *group) shouldSkip(c *call) bool {
	if c.timeout == 0 || c.element.Next() == nil {
		return false
	}
	remaining := c.timeout - time.Since(c.enqueuedAt)
	return remaining < min(g.meanRunTime*3/2, c.timeout/2)
}

func (g *group) queueOf(c *call) *list.List {
	if c.member != nil {
		return &c.member.queue
	}
	return &g.queue
}

func (g *group) enqueue(c *call) *Error {
	if c.kind == task && g.queuedTasks >= MaxQueuedTasks || g.queuedBytes+c.cost() > MaxQueuedBytes {
		return Errorf(CodeQueueFull, "the queue of %s is full: %d tasks and %d bytes wait", g.name, g.queuedTasks, g.queuedBytes)
	}
	c.element = g.queueOf(c).PushBack(c)
	c.enqueuedAt = time.Now()
	g.count(c, +1)
	return nil
}

func (g *group) dequeue(c *call) {
	g.queueOf(c).Remove(c.element)
	c.element = nil
	g.count(c, -1)
}

func (g *group) count(c *call, sign int) {
	g.queuedBytes += sign * c.cost()
	if c.kind == task {
		g.queuedTasks += sign
	}
	if m := c.member; m != nil {
		if c.kind != task {
			m.messages += sign
		}
		if m.senders[c.from] += sign; m.senders[c.from] == 0 {
			delete(m.senders, c.from)
		}
	}
}

func callAt(e *list.Element) *call { return e.Value.(*call) }
