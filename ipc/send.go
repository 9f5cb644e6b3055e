package ipc

import "encoding/json"

// Send gives data to one instance, with no answer. It waits while that worker
// is far behind but still reading.
func (h *Hub) Send(from, to string, data json.RawMessage) error {
	line, err := oneLine(data)
	if err == nil {
		err = h.send(nil, from, []byte(to), line)
		h.flush()
	}
	return err.orNil()
}

// send leaves the flush to its caller, so that a burst goes out in one write.
func (h *Hub) send(sender *Peer, from string, to, data []byte) *Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.members[string(to)]
	if m == nil {
		return h.unknownAddress(string(to))
	}
	if err := h.awaitRoom(m, sender); err != nil {
		return err
	}
	if p := m.listener(); p != nil && sender != nil && m.queue.Len() == 0 && data != nil && len(data) <= MaxData {
		p.postMessage(sender.messageHead, data, lineEnd)
		return nil
	}
	c := h.newCall(oneWay, "message", from, MessageLifetime)
	c.sender, c.data = sender, data
	c.done = func(_ []byte, err *Error) {
		h.problems.note(m.address, Errorf(err.Code, "dropped a message from %s: %v", from, err))
	}
	if err := h.aim(c, m.name); err != nil {
		return err
	}
	return h.submit(c)
}

// awaitRoom holds up a sender while m is far behind, with the lock released.
func (h *Hub) awaitRoom(m *member, sender *Peer) *Error {
	p := m.listener()
	if p == nil || p.out.backlog() <= MaxBacklog {
		return nil
	}
	var abort <-chan struct{}
	if sender != nil {
		abort = sender.ctx.Done()
	}
	h.unlock()
	defer h.mu.Lock()
	if !p.out.awaitRoom(MaxBacklog, DeafAfter, abort) {
		return p.deaf
	}
	return nil
}
