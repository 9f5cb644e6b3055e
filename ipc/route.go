package ipc

import (
	"bytes"
	"container/list"
	"strings"
	"time"
)

// Everything in this file runs with the hub's lock held.

// aim points c at an instance, or at any instance of a process.
func (h *Hub) aim(c *call, to string) *Error {
	if c.member = h.members[to]; c.member != nil {
		c.group = c.member.group
	} else if c.group = h.groups[to]; c.group == nil {
		return h.unknownAddress(to)
	}
	return c.checkRunning()
}

func (c *call) checkRunning() *Error {
	switch m := c.member; {
	case m == nil && c.group.expected(), m != nil && (m.expected || c.kind != task && m.listener() != nil):
		return nil
	default:
		return Errorf(CodeNotRunning, "%s is not running", c.target())
	}
}

func (h *Hub) unknownAddress(to string) *Error {
	name, _, _ := strings.Cut(to, "/")
	switch g := h.groups[name]; {
	case to == "":
		return Errorf(CodeBadMessage, `"to" is missing`)
	case g == nil:
		return Errorf(CodeUnknownAddress, "no process named %q has worker = true", clip(name, 100))
	case len(g.members) == 0:
		return Errorf(CodeNotRunning, "%s has no instances", name)
	default:
		return Errorf(CodeUnknownAddress, "%q is not an instance: use %s/0 to %s/%d", clip(to, 100), name, name, len(g.members)-1)
	}
}

// submit sends c, or queues it. If it returns an error, c.done is not called.
func (h *Hub) submit(c *call) *Error {
	if err := checkSize(c.data); err != nil {
		return err
	}
	var p *Peer
	switch {
	case c.member == nil:
		p = c.group.taker(c)
	case c.member.senders[c.from] == 0:
		p = c.member.taker(c)
	}
	if p != nil {
		h.track(c)
		h.dispatch(c, p)
		return nil
	}
	if c.kind == task && c.wouldDeadlock() {
		return Errorf(CodeWouldDeadlock, "only %s could take this task, and it is waiting for the answer", c.from)
	}
	if err := c.group.enqueue(c); err != nil {
		return err
	}
	if c.sender != nil {
		c.data = bytes.Clone(c.data) // it pointed into the sender's read buffer
	}
	h.track(c)
	return nil
}

// wouldDeadlock reports whether only c's sender could take it, and all that the
// sender does at once would then be waiting for such tasks.
func (c *call) wouldDeadlock() bool {
	if c.sender == nil || c.sender.member.group != c.group {
		return false
	}
	for _, m := range c.group.members {
		if m != c.sender.member && m.expected && (c.member == nil || c.member == m) {
			return false
		}
	}
	waiting := 1
	for e := c.group.queueOf(c).Front(); e != nil; e = e.Next() {
		if callAt(e).sender == c.sender {
			waiting++
		}
	}
	return waiting >= c.sender.concurrency || c.sender.state != serving
}

var dataField, lineEnd = withName(nil, "data"), end(nil)

func (h *Hub) dispatch(c *call, p *Peer) {
	pieces := [][]byte{c.head, dataField, c.data, lineEnd}
	if c.data == nil {
		pieces[1] = nil
	}
	c.head, c.data, c.peer = nil, nil, p
	if c.kind == oneWay {
		p.postMessage(pieces...)
		delete(h.calls, c.id)
	} else {
		h.post(p, pieces...)
		p.asked(c)
	}
}

// pump gives a member what it can take of the calls that wait, oldest first.
func (h *Hub) pump(m *member) {
	for m.listener() != nil {
		c := m.firstTakeable(&m.group.queue)
		if own := m.firstOfItsOwn(); own != nil && (c == nil || own.id < c.id) {
			c = own
		}
		if c == nil {
			return
		}
		isSkipped := c.kind == task && m.group.shouldSkip(c)
		m.group.dequeue(c)
		if isSkipped {
			continue // it fails at its deadline
		}
		c.dequeuedAt = time.Now()
		h.dispatch(c, m.peer)
	}
}

// firstTakeable looks past the tasks that the member itself is waiting for.
func (m *member) firstTakeable(queue *list.List) *call {
	for e := queue.Front(); e != nil; e = e.Next() {
		switch c := callAt(e); {
		case m.taker(c) != nil:
			return c
		case c.sender != m.peer:
			return nil
		}
	}
	return nil
}

// firstOfItsOwn lets a message pass the tasks that wait, unless one of them has the same sender.
func (m *member) firstOfItsOwn() *call {
	blocked := map[string]bool{}
	for e := m.queue.Front(); e != nil && len(blocked) < len(m.senders); e = e.Next() {
		c := callAt(e)
		if !blocked[c.from] && m.taker(c) != nil {
			return c
		}
		if m.messages == 0 {
			break
		}
		blocked[c.from] = true
	}
	return nil
}

// post adds a line to a worker's outbox. The next flush writes it.
func (h *Hub) post(p *Peer, pieces ...[]byte) {
	p.out.add(pieces...)
	if !p.unflushed {
		p.unflushed = true
		h.unflushed = append(h.unflushed, p)
	}
}
