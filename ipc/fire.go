package ipc

import (
	"encoding/json"
	"time"
)

// A Position is a place in the stream of lines to one worker.
type Position int64

// A TimerFire tells a worker that one of its timers fired.
type TimerFire struct {
	Timer  json.RawMessage
	Slot   time.Time
	Missed int
	Data   json.RawMessage
}

// Fire sends f, unless the worker is on its way out or far behind.
func (p *Peer) Fire(f TimerFire) (Position, bool) {
	p.hub.mu.Lock()
	open := p.state < leaving
	if open && !p.delivery.reportsProgress {
		p.firedAt = time.Now()
	}
	p.hub.mu.Unlock()
	if !open || p.out.backlog() > MaxBacklog {
		return 0, false
	}
	line := withText(withRaw(begin(make([]byte, 0, 128), "timer"), "timer", f.Timer), "slot", f.Slot.Format(time.RFC3339Nano))
	if f.Missed > 0 {
		line = withNumber(line, "missed", uint64(f.Missed))
	}
	defer p.out.flush()
	return Position(p.out.add(end(withRaw(line, "data", f.Data)))), true
}

// HasRead reports whether the worker is known to have read up to position.
func (p *Peer) HasRead(position Position) bool { return Position(p.out.readSoFar()) >= position }
