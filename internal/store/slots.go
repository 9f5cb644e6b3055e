package store

import (
	"cmp"
	"context"
	"time"

	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/scheduler"
)

// saveLimit is the longest that a run waits for its slot to be written.
const saveLimit = 500 * time.Millisecond

// Admit makes the state the [jobs.Gate] of one host. It refuses nothing: a slot
// that cannot be written still runs, and that has been reported.
func (s *State) Admit(ctx context.Context, run jobs.Run) (context.Context, func(jobs.Outcome), error) {
	if s.notePassed(run) {
		_ = s.Save(saveLimit)
	}
	return ctx, func(jobs.Outcome) {}, nil
}

// notePassed marks the slot of a run as used, and reports whether it is one to remember.
func (s *State) notePassed(run jobs.Run) bool {
	if !run.Remember || run.Trigger != jobs.BySchedule {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A queued or jittered run may come after a later slot.
	k := key{LastSlot, run.Job}
	if last := s.marks[k].At; last.Before(run.Slot) || time.Until(last) > scheduler.CorrectionThreshold {
		s.set(k, Mark{At: run.Slot})
	}
	return true
}

// PausedBy says who paused a job, if anyone did.
func (s *State) PausedBy(job string) string {
	return cmp.Or(s.Get(Pause, job).Note, s.Get(SharedPause, job).Note)
}

// Recall returns what a job brings along. Only at the daemon's start has it missed anything.
func (s *State) Recall(def *jobs.Definition, atStart bool) jobs.Past {
	past := jobs.Past{Pause: s.PausedBy(def.Name)}
	if !def.Remember {
		return past
	}
	past.LastSlot = s.Get(LastSlot, def.Name).At
	if now := time.Now(); def.CatchUp && (past.LastSlot.IsZero() || !atStart && past.LastSlot.Before(now)) {
		past.LastSlot = now
		s.Set(LastSlot, def.Name, Mark{At: now})
	}
	return past
}

// Observing returns next, with skipped slots noted, so that none is caught up later.
func (s *State) Observing(next jobs.Observer) jobs.Observer { return skipNoter{next, s} }

type skipNoter struct {
	jobs.Observer
	state *State
}

func (n skipNoter) Skipped(run jobs.Run, reason string) {
	n.state.notePassed(run)
	n.Observer.Skipped(run, reason)
}
