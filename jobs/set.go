package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/scheduler"
)

// ErrUnknownJob is the error for a name that the set does not have, or no longer has.
var ErrUnknownJob = errors.New("no such job")

// Options configure a [Set]. Only Scheduler is required.
type Options struct {
	Scheduler *scheduler.Scheduler
	Gate      Gate
	Observer  Observer
	// Recall is asked about each job that is added. It must not block.
	Recall func(*Definition) Past
}

// A Set runs jobs. It is safe for concurrent use, except that [Set.Apply] and
// [Set.Shutdown] take turns.
type Set struct {
	opts    Options
	workers atomic.Pointer[map[string]*worker]
}

// NewSet returns a set with no jobs.
func NewSet(opts Options) *Set {
	opts.Gate = cmp.Or[Gate](opts.Gate, openGate{})
	opts.Observer = cmp.Or[Observer](opts.Observer, deafObserver{})
	if opts.Recall == nil {
		opts.Recall = func(*Definition) Past { return Past{} }
	}
	s := &Set{opts: opts}
	s.workers.Store(&map[string]*worker{})
	return s
}

// Apply broadcasts the jobs that are to be, and returns when every worker has
// acknowledged. Runs under way finish under their old definition, and still
// count for overlap.
func (s *Set) Apply(defs []*Definition) {
	workers := maps.Clone(*s.workers.Load())
	wanted := make(map[string]*Definition, len(defs))
	for _, def := range defs {
		if wanted[def.Name] = def; workers[def.Name] == nil {
			workers[def.Name] = &worker{opts: &s.opts}
		}
	}
	var idle sync.Map
	broadcast(workers, func(name string, w *worker) {
		if def := wanted[name]; def != nil {
			w.define(def)
			return
		}
		// A busy worker stays, in case the job comes back before its runs end.
		if w.remove("the job was removed"); len(w.running) == 0 {
			idle.Store(name, nil)
		}
	})
	for name := range idle.Range {
		delete(workers, name.(string))
	}
	s.workers.Store(&workers)
}

func broadcast(workers map[string]*worker, handle func(name string, w *worker)) {
	var acks sync.WaitGroup
	for name, w := range workers {
		acks.Add(1)
		w.tell(func() { handle(name, w) }, acks.Done)
	}
	acks.Wait()
}

// EndSchedules lets no slot start a run any more. Requests still do.
func (s *Set) EndSchedules() {
	broadcast(*s.workers.Load(), func(_ string, w *worker) {
		w.clearTimers()
		w.unscheduled = true
	})
}

// Shutdown ends all schedules, and returns when all runs have ended. Each has
// its stop timeout to finish, and is then stopped.
func (s *Set) Shutdown() {
	var runs sync.WaitGroup
	broadcast(*s.workers.Load(), func(_ string, w *worker) {
		w.remove("shutting down")
		for _, e := range w.running {
			runs.Go(e.shutDown)
		}
	})
	runs.Wait()
}

// A Request asks for a run outside the schedule. Every field is optional.
type Request struct {
	// ID lets the caller listen for the run before it starts.
	ID      string
	Trigger Trigger
	Event   json.RawMessage
	Fresh   bool
	Follows string
	// Slot defaults to now.
	Slot time.Time
	// Output becomes [Run.Output].
	Output Output
}

// Run starts a job now, even a paused one, as far as its overlap policy allows.
func (s *Set) Run(job string, request Request) (e *Execution, err error) {
	now := s.opts.Scheduler.Now()
	run := Run{
		ID: cmp.Or(request.ID, NewRunID()), Slot: cmp.Or(request.Slot, now), Trigger: cmp.Or(request.Trigger, ByHand),
		Follows: request.Follows, Event: request.Event, Fresh: request.Fresh, Output: request.Output,
	}
	err = s.ask(job, func(w *worker) {
		if !w.Removed && (!w.unscheduled || run.Follows == "") {
			e = newExecution(w.Definition, run, now)
			w.admit(e)
		}
	})
	if e == nil {
		return nil, cmp.Or(err, ErrUnknownJob)
	}
	return e, nil
}

// Stop ends one run of a job, or all of them if id is empty, and returns those
// that it found. cause should wrap [ErrCancelled] or [ErrInterrupted].
func (s *Set) Stop(job, id string, firmness Firmness, cause error) (stopped []*Execution, err error) {
	err = s.ask(job, func(w *worker) { stopped = w.stopRuns(id, firmness, cause) })
	return stopped, err
}

// Pause skips a job's slots, and gives "paused " and by as the reason. An empty by resumes it.
func (s *Set) Pause(job, by string) error {
	return s.ask(job, func(w *worker) {
		if w.Pause = by; by != "" && w.waiting != nil && w.waiting.run.Trigger == BySchedule {
			w.dropWaiting("paused " + by)
		}
	})
}

// KillAll gives no run any more time.
func (s *Set) KillAll(cause error) {
	broadcast(*s.workers.Load(), func(_ string, w *worker) { w.stopRuns("", Kill, cause) })
}

func (s *Set) ask(job string, handle func(*worker)) error {
	w := (*s.workers.Load())[job]
	if w == nil {
		return ErrUnknownJob
	}
	w.ask(func() { handle(w) })
	return nil
}

// Snapshot returns the state of one job. It waits for no worker.
func (s *Set) Snapshot(job string) (Snapshot, bool) {
	if w := (*s.workers.Load())[job]; w != nil {
		return w.read()
	}
	return Snapshot{}, false
}

// Snapshots returns the state of every job, by name.
func (s *Set) Snapshots() []Snapshot {
	workers := *s.workers.Load()
	all := make([]Snapshot, 0, len(workers))
	for _, name := range slices.Sorted(maps.Keys(workers)) {
		if snapshot, ok := workers[name].read(); ok {
			all = append(all, snapshot)
		}
	}
	return all
}
