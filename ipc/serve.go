package ipc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"time"
)

// readLoop handles a worker's lines in order, until the channel ends.
func (p *Peer) readLoop() {
	defer close(p.readerDone)
	var (
		lines  = newLineReader(flushingReader{p})
		parser parser
		e      envelope
	)
	for {
		line, tooLong, err := lines.next()
		if err != nil {
			p.detach(err)
			return
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		failure := parser.parse(line, &e)
		switch {
		case tooLong:
			p.refuse(&e, Errorf(CodeTooLarge, "the line is longer than 16 MiB"))
		case failure != nil:
			p.refuse(&e, Errorf(failure.Code, "%v, in %q", failure, clip(string(line[:min(len(line), 101)]), 100)))
		default:
			if failure := p.serve(&e, line); failure != nil {
				p.refuse(&e, failure)
			}
		}
	}
}

// A flushingReader writes what the last lines produced before it reads more,
// so that a burst costs one write for each receiver.
type flushingReader struct{ *Peer }

func (r flushingReader) Read(buf []byte) (int, error) {
	r.hub.flush()
	if r.out.backlog() > maxReplyBacklog && !r.out.awaitRoom(maxReplyBacklog, DeafAfter, r.ctx.Done()) {
		r.hub.mu.Lock()
		r.retire(Retirement{Reason: "does not read its replies", Fault: true})
		r.hub.unlock()
		r.shutDownSocket() // the lines that it has already written may include a progress report
	}
	return r.socket.Read(buf)
}

// serve handles one message. If it returns an error, it has not replied.
func (p *Peer) serve(e *envelope, line []byte) *Error {
	switch string(e.op) {
	case "send":
		return p.acknowledge(e, p.hub.send(p, p.name, e.to, e.data))
	case "reply":
		return p.onReply(e.id, e.data, e.failure())
	case "task":
		return p.onTask(e)
	case "broadcast":
		return p.onBroadcast(e)
	case "progress":
		return p.acknowledge(e, p.onProgress(line))
	case "ready":
		return p.acknowledge(e, p.onReady(e))
	}
	if h, ok := p.hub.handlers[string(e.op)]; ok {
		return p.onRequest(h, e, line)
	}
	return Errorf(CodeUnknownOp, "unknown op %q", clip(string(e.op), 100))
}

// acknowledge gives a message that needs no reply the one that its id asks for.
func (p *Peer) acknowledge(e *envelope, err *Error) *Error {
	if err == nil && e.id != nil {
		p.hub.mu.Lock()
		defer p.hub.mu.Unlock()
		p.hub.post(p, replyLine(nil, e.id, nil, nil))
	}
	return err
}

// refuse tells of a message that was not carried out: the sender if it can be
// answered, or else the log.
func (p *Peer) refuse(e *envelope, err *Error) {
	switch op := string(e.op); {
	case op == "reply":
		// Whoever waits for this reply would otherwise wait in vain.
		_ = p.onReply(e.id, nil, Errorf(err.Code, "the answer of %s was refused: %v", p.name, err))
	case op != "" && e.id != nil:
		p.hub.mu.Lock()
		defer p.hub.mu.Unlock()
		p.hub.post(p, replyLine(nil, e.id, nil, err))
		return
	}
	p.hub.problems.note(p.Address(), &Error{err.Code, "dropped its message: " + err.Message})
}

func (p *Peer) onReady(e *envelope) *Error {
	concurrency := 1
	if e.concurrency != nil {
		if concurrency, _ = strconv.Atoi(string(e.concurrency)); concurrency < 1 || concurrency > MaxConcurrency {
			return Errorf(CodeBadMessage, `"concurrency" must be from 1 to %d`, MaxConcurrency)
		}
	}
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	if p.concurrency == 0 {
		close(p.ready)
		if string(e.progress) == "true" {
			p.delivery.reportsProgress = true
			p.hub.post(p, progressRequestLine)
		}
	}
	p.concurrency, p.state = concurrency, max(p.state, serving)
	if p.state == serving {
		p.deliverHandover()
	}
	p.hub.pump(p.member)
	return nil
}

func (p *Peer) onReply(rawID, data []byte, failure *Error) *Error {
	id := parseNumber(bytes.Trim(rawID, `"`))
	h := p.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	switch c := h.calls[id]; {
	case c != nil && c.peer == p:
		if c.kind == task {
			p.overdue.hasReplied = true
			c.group.recordRunTime(c)
		}
		h.settle(c, data, failure)
	case p.abandoned[id] != nil:
		p.onLateReply(p.abandoned[id])
	case c != nil || id == 0 || id > h.lastID:
		return Errorf(CodeBadMessage, "a reply with the id %s, which it was never sent", cmp.Or(string(rawID), "null"))
	}
	return nil // also if it came too late, which has been reported
}

func (p *Peer) onTask(e *envelope) *Error {
	timeout, err := e.timeoutOr(DefaultTaskTimeout)
	if err != nil {
		return err
	}
	return p.startRequest(e, func(reply func([]byte, *Error)) *Error {
		t := Task{To: string(e.to), From: p.name, Data: e.data, Timeout: max(timeout, time.Nanosecond)}
		_, err := p.hub.startTask(p, t, 0, reply)
		return err
	})
}

func (p *Peer) onBroadcast(e *envelope) *Error {
	timeout, err := e.timeoutOr(DefaultAckTimeout)
	if err != nil {
		return err
	}
	return p.startRequest(e, func(reply func([]byte, *Error)) *Error {
		b := Broadcast{To: string(e.to), From: p.name, Data: e.data, Timeout: timeout}
		_, err := p.hub.startBroadcast(p, b, func(acks Acks) {
			data, _ := json.Marshal(acks) // lists of strings always encode
			reply(data, nil)
		})
		return err
	})
}

// startRequest counts a request against the worker's limit until it is answered.
// The hub's lock is held for start, and must be for reply.
func (p *Peer) startRequest(e *envelope, start func(reply func([]byte, *Error)) *Error) *Error {
	id, op := bytes.Clone(e.id), string(e.op)
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	// Tasks without an id await nothing, and their queue has its own limit.
	counts := id != nil || op != "task"
	if counts && p.requests >= MaxRequests {
		return Errorf(CodeLimit, "%d requests are in flight already", MaxRequests)
	}
	early := p.drain.startedAt.IsZero()
	if counts {
		p.expireUnconfirmedMessages()
		p.requests++
	}
	finish := func() {
		if !counts {
			return
		}
		if !p.delivery.reportsProgress {
			p.repliedAt = time.Now()
			p.delivery.activeAt = p.repliedAt
		}
		p.requests--
		if early && !p.drain.startedAt.IsZero() {
			p.drain.earlyRequestCount--
			p.wakeDrain()
		}
	}
	err := start(func(data []byte, err *Error) {
		switch {
		case id != nil:
			p.hub.post(p, replyLine(make([]byte, 0, len(data)+64), id, data, err))
		case err != nil:
			p.hub.problems.note(p.Address(), Errorf(err.Code, "its %s failed: %v", op, err))
		}
		finish()
	})
	if err != nil {
		finish()
	}
	return err
}
