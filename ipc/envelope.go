package ipc

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
)

// An envelope holds the fields that routing needs. They point into the line:
// op, to and from as text, the rest as JSON. An absent or null field is nil.
type envelope struct {
	op, to                                          []byte
	id, data, error, timeout, concurrency, progress []byte
	// Only the hub writes these.
	from, slot, timer, missed, generation []byte
}

// A parser reads envelopes without allocating. It is strict, so that whatever
// the hub passes on is JSON that any language can decode.
type parser struct {
	source  bytes.Buffer
	decoder jsontext.Decoder
}

var allowDuplicateNames = jsontext.AllowDuplicateNames(true)

// parse fills e. After an error, e holds the fields that came before it, which
// is often enough to answer.
func (p *parser) parse(line []byte, e *envelope) *Error {
	*e = envelope{}
	p.source = *bytes.NewBuffer(line)
	p.decoder.Reset(&p.source, allowDuplicateNames)
	if token, err := p.decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return Errorf(CodeBadMessage, "not a JSON object")
	}
	for p.decoder.PeekKind() == '"' {
		name, err := p.next(line)
		if err != nil {
			return notJSON(err)
		}
		value, err := p.next(line)
		if err != nil {
			return notJSON(err)
		}
		if err := e.set(unquote(name), value); err != nil {
			return err
		}
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return notJSON(err)
	}
	if len(bytes.TrimLeft(line[p.decoder.InputOffset():], " \t\r\n")) > 0 {
		return Errorf(CodeBadMessage, "text follows the object: end each message with a newline")
	}
	if e.op == nil {
		return Errorf(CodeBadMessage, `"op" is missing`)
	}
	return nil
}

// next returns the next value as a part of line, since the decoder's own slice
// is good only until its next call.
func (p *parser) next(line []byte) ([]byte, error) {
	value, err := p.decoder.ReadValue()
	end := int(p.decoder.InputOffset())
	return line[end-len(value) : end], err
}

func (e *envelope) set(name, value []byte) *Error {
	if value[0] == 'n' {
		return nil
	}
	switch string(name) {
	case "op":
		return setText(&e.op, name, value)
	case "to":
		return setText(&e.to, name, value)
	case "id":
		if kind := jsontext.Value(value).Kind(); kind != '0' && kind != '"' || len(value) > maxIDLength {
			return Errorf(CodeBadMessage, `"id" must be a number, or a short string`)
		}
		e.id = value
	case "data":
		e.data = value
	case "error":
		e.error = value
	case "timeout":
		e.timeout = value
	case "concurrency":
		e.concurrency = value
	case "progress":
		e.progress = value
	case "from":
		_ = setText(&e.from, name, value) // the hub ignores a worker's
	case "slot":
		e.slot = value
	case "timer":
		e.timer = value
	case "missed":
		e.missed = value
	case "generation":
		e.generation = value
	}
	return nil
}

func setText(field *[]byte, name, value []byte) *Error {
	if value[0] != '"' {
		return Errorf(CodeBadMessage, "%q must be a string", name)
	}
	*field = unquote(value)
	return nil
}

// unquote takes a string that the decoder has accepted.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

func notJSON(err error) *Error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && !errors.Is(err, io.ErrUnexpectedEOF) {
		return Errorf(CodeBadMessage, "not valid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	return Errorf(CodeBadMessage, "the JSON is cut short: write each message on one line")
}

// failure returns a reply's error. A worker's error is taken in any shape,
// since refusing it would hide what went wrong.
func (e *envelope) failure() *Error {
	if e.error == nil {
		return nil
	}
	failure := &Error{}
	if json.Unmarshal(e.error, failure) != nil {
		_ = json.Unmarshal(e.error, &failure.Message)
	}
	if failure.Code == "" {
		failure.Code = CodeFailed
	}
	if failure.Message == "" {
		failure.Message = string(e.error)
	}
	return failure
}

// ownData returns a copy of the data that outlives the line.
func (e *envelope) ownData() json.RawMessage {
	if e.data == nil {
		return json.RawMessage("null")
	}
	return bytes.Clone(e.data)
}

// slotTime returns the zero time if there is no slot.
func (e *envelope) slotTime() (slot time.Time) {
	if e.slot != nil {
		_ = slot.UnmarshalJSON(e.slot)
	}
	return slot
}

// parseNumber returns 0 for anything but digits.
func parseNumber(digits []byte) uint64 {
	if len(digits) == 0 {
		return 0 // sparing the usual case an error's allocation
	}
	n, _ := strconv.ParseUint(string(digits), 10, 64)
	return n
}

func (e *envelope) timeoutOr(fallback time.Duration) (time.Duration, *Error) {
	if e.timeout == nil {
		return fallback, nil
	}
	return ParseDuration("timeout", e.timeout)
}

// ParseDuration reads the field with that name from its JSON, a string such as "1m30s".
func ParseDuration(name string, value json.RawMessage) (time.Duration, *Error) {
	if len(value) > 0 && value[0] == '"' {
		if d, err := duration.Parse(string(unquote(value))); err == nil {
			return d, nil
		}
	}
	return 0, Errorf(CodeBadMessage, `%q must be a duration with a unit, such as "2s"`, name)
}
