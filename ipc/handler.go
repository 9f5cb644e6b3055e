package ipc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
)

// A Request is a worker's message with an op that a [Handler] serves.
type Request struct {
	Peer *Peer
	// ID is nil if the worker wants no reply.
	ID   json.RawMessage
	line []byte
}

// Decode reads the whole message into v.
func (r Request) Decode(v any) error {
	err := json.Unmarshal(r.line, v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Errorf(CodeBadMessage, "%q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return err
}

// A Handler returns a reply's data, as JSON on one line. Its context ends with
// the worker's channel. An error keeps its code if it is an [*Error].
type Handler func(ctx context.Context, r Request) (json.RawMessage, error)

type handler struct {
	serve   Handler
	inOrder bool
}

// Handle adds an op. Each request gets its own goroutine. Call it before the first [Hub.Attach].
func (h *Hub) Handle(op string, serve Handler) { h.handlers[op] = handler{serve: serve} }

// HandleInOrder is like [Hub.Handle] for ops whose order matters. The worker's
// next line waits for serve, which therefore must not block.
func (h *Hub) HandleInOrder(op string, serve Handler) {
	h.handlers[op] = handler{serve: serve, inOrder: true}
}

func (p *Peer) onRequest(h handler, e *envelope, line []byte) *Error {
	var reply func([]byte, *Error)
	if err := p.startRequest(e, func(r func([]byte, *Error)) *Error { reply = r; return nil }); err != nil {
		return err
	}
	request := Request{Peer: p, ID: bytes.Clone(e.id), line: bytes.Clone(line)}
	serve := func() {
		data, err := h.serve(p.ctx, request)
		p.hub.mu.Lock()
		defer p.hub.unlock()
		reply(data, asError(err))
	}
	if h.inOrder {
		serve()
	} else {
		go serve()
	}
	return nil
}

func asError(err error) *Error {
	if err == nil {
		return nil
	}
	failure := &Error{Code: CodeFailed, Message: err.Error()}
	if coded, ok := errors.AsType[*Error](err); ok {
		failure.Code = coded.Code
	}
	return failure
}
