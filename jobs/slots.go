package jobs

import (
	"math/rand/v2"
	"time"

	"github.com/scheduld/scheduld/scheduler"
)

// A dueSlot is a firing on its way from the scheduler to a worker.
type dueSlot struct {
	scheduler.Fire
	at time.Time // the slot, plus jitter
}

// define gives the job a new definition. A slot that is due is neither lost nor doubled.
func (w *worker) define(def *Definition) {
	old := w.Definition
	if old == def && !w.Removed {
		return
	}
	isNew := old == nil || w.Removed
	var past Past
	if isNew {
		past = w.opts.Recall(def)
		w.Pause = past.Pause
	}
	w.Definition, w.Removed = def, false
	w.publish() // onFire reads it

	switch timers := w.opts.Scheduler; {
	case def.Schedule != nil && w.timer != nil:
		timers.Reschedule(w.timer, def.Schedule)
	case def.Schedule != nil:
		w.clearTimers()
		w.timer = timers.Resume(def.Schedule, past.LastSlot, def.CatchUp && old == nil, w.onFire)
	case def.After == nil:
		w.clearTimers()
	case isNew || old.After == nil || *old.After != *def.After && timers.Clear(w.delay):
		w.clearTimers()
		w.delayEnd, w.delay = time.Now().Add(*def.After), timers.After(*def.After, w.onFire)
	}
}

func (w *worker) clearTimers() {
	w.opts.Scheduler.Clear(w.timer)
	w.opts.Scheduler.Clear(w.delay)
	w.timer, w.delay, w.delayEnd = nil, nil, time.Time{}
}

// onFire runs on the scheduler's goroutine.
func (w *worker) onFire(fire scheduler.Fire) {
	jitter := w.snapshot.Load().Definition.Jitter
	if jitter <= 0 {
		w.post(dueSlot{fire, fire.Slot})
		return
	}
	w.opts.Scheduler.After(rand.N(jitter), func(delayed scheduler.Fire) { w.post(dueSlot{fire, delayed.Slot}) })
}

// post never blocks. A slot that the worker has not taken yet counts as missed.
func (w *worker) post(slot dueSlot) {
	for {
		merged, earlier := slot, w.untaken.Load()
		if earlier != nil {
			merged.Missed += earlier.Missed + 1
		}
		if !w.untaken.CompareAndSwap(earlier, &merged) {
			continue
		}
		if earlier == nil {
			w.tell(func() { w.onSlot(*w.untaken.Swap(nil)) }, func() {})
		}
		return
	}
}
