package jobs

import (
	"time"

	"github.com/scheduld/scheduld/scheduler"
)

// A Snapshot is the state of one job at one moment.
type Snapshot struct {
	Definition *Definition
	// Removed marks a job that is no longer defined, and only has runs to finish.
	Removed bool
	// Pause says who paused it, if anyone did.
	Pause string
	// Next is the coming slot, if there is one.
	Next time.Time
	// Active holds the runs under way, oldest first. Queued waits for them.
	Active         []ActiveRun
	Queued         bool
	Last, LastSkip *Record
	LastSuccess    time.Time
	// These count from when the job was added. Ended is in the order of [Endings].
	Ended         [len(Endings)]int
	Skips, Missed int

	timer    *scheduler.Timer
	delayEnd time.Time
}

// An ActiveRun is a run that has not ended.
type ActiveRun struct {
	ID          string
	Slot, Since time.Time
}

// A Record is a run that has ended.
type Record struct {
	ID   string
	Slot time.Time
	Outcome
}

func (w *worker) publish() {
	s := w.Snapshot
	s.Queued = w.waiting != nil
	for _, e := range w.running {
		s.Active = append(s.Active, ActiveRun{ID: e.ID(), Slot: e.run.Slot, Since: e.since})
	}
	w.snapshot.Store(&s)
}

// read reports false for a job that is not there yet, or is gone.
func (w *worker) read() (Snapshot, bool) {
	published := w.snapshot.Load()
	if published == nil || published.Removed && len(published.Active) == 0 {
		return Snapshot{}, false
	}
	s := *published
	if s.timer != nil {
		s.Next = w.opts.Scheduler.Next(s.timer)
	} else if time.Until(s.delayEnd) > 0 {
		s.Next = s.delayEnd
	}
	return s, true
}
