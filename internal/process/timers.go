package process

import (
	"bytes"
	"container/list"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/scheduler"
)

// The limits on one worker's timers.
const (
	MaxTimers    = 100_000
	MaxTimerData = 16 << 20
)

// ServeTimers adds the ops tick, after and clear to a hub.
func ServeTimers(hub *ipc.Hub, clock *scheduler.Scheduler) {
	var workers sync.Map // *ipc.Peer to *timers
	handle := func(op string, serve func(*timers, ipc.Request, timerRequest) *ipc.Error) {
		hub.HandleInOrder(op, func(ctx context.Context, r ipc.Request) (json.RawMessage, error) {
			var fields timerRequest
			if err := r.Decode(&fields); err != nil {
				return nil, err
			}
			own, known := workers.Load(r.Peer)
			if !known {
				own = &timers{peer: r.Peer, clock: clock, byName: map[string]*timer{}}
				workers.Store(r.Peer, own)
				context.AfterFunc(ctx, func() { workers.Delete(r.Peer); own.(*timers).clearAll() })
			}
			if err := serve(own.(*timers), r, fields); err != nil {
				return nil, err
			}
			return nil, nil
		})
	}
	handle("tick", (*timers).tick)
	handle("after", (*timers).after)
	handle("clear", (*timers).clear)
}

type timerRequest struct {
	Every json.RawMessage `json:"every"`
	Delay json.RawMessage `json:"delay"`
	Timer json.RawMessage `json:"timer"`
	Data  json.RawMessage `json:"data"`
}

// timers are those of one worker, and die with it.
type timers struct {
	peer  *ipc.Peer
	clock *scheduler.Scheduler

	mu        sync.Mutex
	byName    map[string]*timer
	dataBytes int
	// One poll serves all that wait, so that a deaf worker's timers cost little.
	waiting list.List // of *timer, whose firings the worker is not ready for
	poll    *scheduler.Timer
	polls   int // in a row that sent nothing
}

type timer struct {
	ipc.TimerFire // the firing that is due, while it waits
	repeats       bool
	handle        *scheduler.Timer
	waits         *list.Element
	sentUpTo      ipc.Position
}

func (ts *timers) tick(r ipc.Request, fields timerRequest) *ipc.Error {
	period, err := ipc.ParseDuration("every", fields.Every)
	if err != nil {
		return err
	}
	if period < scheduler.MinPeriod {
		return ipc.Errorf(ipc.CodeBadMessage, `"every" must be %v or more`, scheduler.MinPeriod)
	}
	return ts.add(&timer{Timer: r.ID, Data: fields.Data, repeats: true}, period, ts.clock.Tick)
}

func (ts *timers) after(r ipc.Request, fields timerRequest) *ipc.Error {
	delay, err := ipc.ParseDuration("delay", fields.Delay)
	if err != nil {
		return err
	}
	return ts.add(&timer{Timer: r.ID, Data: fields.Data}, delay, ts.clock.After)
}

func (ts *timers) add(t *timer, d time.Duration, start func(time.Duration, func(scheduler.Fire)) *scheduler.Timer) *ipc.Error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	switch {
	case t.Timer == nil:
		return ipc.Errorf(ipc.CodeBadMessage, `a timer needs an "id", which names it`)
	case ts.peer.Context().Err() != nil:
		return nil
	case ts.byName[string(t.Timer)] != nil:
		return ipc.Errorf(ipc.CodeBadMessage, "a timer named %s is running already", t.Timer)
	case len(ts.byName) >= MaxTimers || ts.dataBytes+len(t.Data) > min(MaxTimerData, ipc.MaxData):
		return ipc.Errorf(ipc.CodeLimit, "a worker may have %d timers, with 16 MiB of data in all", MaxTimers)
	}
	ts.byName[string(t.Timer)], ts.dataBytes = t, ts.dataBytes+len(t.Data)
	t.handle = start(d, func(fire scheduler.Fire) { ts.onFire(t, fire) })
	return nil
}

// clear takes an unknown name too, as a timer may have fired while its worker was clearing it.
func (ts *timers) clear(_ ipc.Request, fields timerRequest) *ipc.Error {
	if fields.Timer == nil || bytes.Equal(fields.Timer, []byte("null")) {
		return ipc.Errorf(ipc.CodeBadMessage, `"timer" is missing`)
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.byName[string(fields.Timer)]; t != nil {
		ts.remove(t)
	}
	return nil
}

func (ts *timers) clearAll() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.byName {
		ts.remove(t)
	}
	ts.clock.Clear(ts.poll)
}

func (ts *timers) remove(t *timer) {
	ts.clock.Clear(t.handle)
	ts.endWait(t)
	delete(ts.byName, string(t.Timer))
	ts.dataBytes -= len(t.Data)
}

func (ts *timers) endWait(t *timer) {
	if t.waits != nil {
		ts.waiting.Remove(t.waits)
		t.waits = nil
	}
}

// onFire merges a firing into one that still waits for its worker.
func (ts *timers) onFire(t *timer, fire scheduler.Fire) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byName[string(t.Timer)] != t {
		return
	}
	t.Slot, t.Missed = fire.Slot, t.Missed+fire.Missed
	if t.waits != nil {
		t.Missed++
	}
	if !ts.deliver(t) && t.waits == nil {
		t.waits = ts.waiting.PushBack(t)
		ts.armPoll()
	}
}

// deliver sends the firing that is due, if the worker has read the one before.
func (ts *timers) deliver(t *timer) bool {
	if t.sentUpTo != 0 && !ts.peer.HasRead(t.sentUpTo) {
		return false
	}
	position, sent := ts.peer.Fire(t.TimerFire)
	if !sent {
		return false
	}
	ts.endWait(t)
	if t.sentUpTo, t.Missed, ts.polls = position, 0, 0; !t.repeats {
		ts.remove(t)
	}
	return true
}

// catchUpPace is how often a worker that is behind is looked at. No event tells that it has read.
var catchUpPace = backoff.Doubling{First: time.Millisecond, Max: 100 * time.Millisecond}

func (ts *timers) armPoll() {
	if ts.poll == nil && ts.waiting.Len() > 0 {
		ts.poll = ts.clock.After(catchUpPace.Delay(ts.polls), ts.catchUp)
	}
}

func (ts *timers) catchUp(scheduler.Fire) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.poll, ts.polls = nil, ts.polls+1
	for sent := true; sent && ts.waiting.Len() > 0; {
		sent = ts.deliver(ts.waiting.Front().Value.(*timer))
	}
	ts.armPoll()
}
