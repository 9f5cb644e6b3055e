package jobs

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/scheduler"
)

// A worker owns one job. Its state belongs to the goroutine of its mailbox.
type worker struct {
	opts     *Options
	inbox    mailbox
	untaken  atomic.Pointer[dueSlot] // the slot that a message in the inbox will take
	snapshot atomic.Pointer[Snapshot]

	// The rest is that state.
	Snapshot
	running     []*Execution
	waiting     *Execution
	delay       *scheduler.Timer
	unscheduled bool
}

// tell runs handle in the worker's goroutine, and then acknowledge, by when the snapshot shows its effect.
func (w *worker) tell(handle, acknowledge func()) {
	w.inbox.send(func() { handle(); w.publish(); acknowledge() })
}

// ask is like tell, and waits for the acknowledgement.
func (w *worker) ask(handle func()) {
	done := make(chan struct{})
	w.tell(handle, func() { close(done) })
	<-done
}

func (w *worker) onSlot(slot dueSlot) {
	if w.Removed || w.unscheduled {
		return
	}
	w.Missed += slot.Missed
	e := newExecution(w.Definition, Run{ID: NewRunID(), Slot: slot.Slot, Missed: slot.Missed, Trigger: BySchedule}, slot.at)
	if w.Pause != "" {
		w.skip(e, "paused "+w.Pause)
	} else {
		w.admit(e)
	}
}

// admit applies the overlap policy.
func (w *worker) admit(e *Execution) {
	busy := load{running: len(w.running), waiting: w.waiting != nil}
	if busy.running > 0 {
		busy.oldest, busy.oldestAge = w.running[0].ID(), time.Since(w.running[0].since)
	}
	overlap := e.run.Overlap
	if e.run.Shared {
		overlap = OverlapAllow
	}
	switch admission, reason := overlap.decide(busy); admission {
	case admitNow:
		w.launch(e)
	case admitLater:
		w.waiting = e
	case admitInstead:
		w.stopRuns("", Cancel, fmt.Errorf("%w: replaced by run %s", ErrCancelled, e.ID()))
		w.waiting = e
	case admitNever:
		w.skip(e, reason)
	}
}

func (w *worker) launch(e *Execution) {
	e.since = time.Now()
	w.running = append(w.running, e)
	go func() {
		growStack(0)
		outcome := e.perform(w.opts)
		w.tell(func() { w.onEnded(e, outcome) }, func() { close(e.done) })
	}()
}

// growStack makes room for a run while the stack is empty. Each later growth would have to unwind it, and delay the action.
//
//go:noinline
func growStack(i int) byte {
	var room [10 << 10]byte
	return room[i]
}

func (w *worker) onEnded(e *Execution, outcome Outcome) {
	w.running = slices.DeleteFunc(w.running, func(other *Execution) bool { return other == e })
	e.outcome = outcome
	w.record(e)
	if next := w.waiting; next != nil && len(w.running) == 0 {
		w.waiting = nil
		w.launch(next)
	}
}

func (w *worker) skip(e *Execution, reason string) {
	e.outcome = Outcome{Status: Skipped, Err: errors.New(reason)}
	w.record(e)
	close(e.done)
}

func (w *worker) record(e *Execution) {
	switch {
	case errors.Is(e.outcome.Err, ErrElsewhere), e.run.Trigger == ToAssist && e.outcome.Status == Skipped:
		return
	case e.run.Trigger == ToAssist:
		w.opts.Observer.Finished(e.run, e.outcome)
		return
	}
	record := &Record{ID: e.ID(), Slot: e.run.Slot, Outcome: e.outcome}
	record.Data = nil // it may be large
	if e.outcome.Status == Skipped {
		w.Skips++
		w.LastSkip = record
		w.opts.Observer.Skipped(e.run, e.outcome.Err.Error())
		return
	}
	w.Ended[slices.Index(Endings[:], e.outcome.Status)]++
	if w.Last = record; e.outcome.Status == OK {
		w.LastSuccess = e.outcome.Started.Add(e.outcome.Duration)
	}
	w.opts.Observer.Finished(e.run, e.outcome)
}

// stopRuns ends the run with that id, or all for none, and returns them.
func (w *worker) stopRuns(id string, firmness Firmness, cause error) (stopped []*Execution) {
	if e := w.waiting; e != nil && (id == "" || id == e.ID()) {
		stopped = append(stopped, e)
		w.dropWaiting(cause.Error())
	}
	for _, e := range w.running {
		if id == "" || id == e.ID() {
			stopped = append(stopped, e)
			e.end(firmness, cause)
		}
	}
	return stopped
}

func (w *worker) dropWaiting(reason string) {
	if e := w.waiting; e != nil {
		w.waiting = nil
		w.skip(e, reason)
	}
}

// remove ends the schedule. Runs under way go on.
func (w *worker) remove(reason string) {
	w.Removed = true
	w.clearTimers()
	w.dropWaiting(reason)
}
