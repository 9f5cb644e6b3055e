// Package alerts runs a job when trouble starts, while it lasts and when it ends.
//
// An alert follows a change of state, not each failure. That is also why an
// alert that fails cannot set off a loop.
package alerts

import (
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// Options are the parts that alerts stand on.
type Options struct {
	Bus   *event.Bus
	State *store.State
	Jobs  *jobs.Set
	Host  string
	// Cluster is nil on a host of its own.
	Cluster *cluster.Cluster
	// Process returns a snapshot, and LastWords the end of a run's or an instance's output.
	Process   func(name string) (process.Snapshot, bool)
	LastWords func(event.Source) string
}

// own begins the names of the daemon's own troubles, which no job can have.
const own = "@"

// crashLoop is the number of failures in a row that is worth an alert.
const crashLoop = 3

// Alerts is an [event.Sink].
type Alerts struct {
	opts    Options
	courier *courier

	mu          sync.Mutex
	rules       map[string]config.Alerts
	ownAlert    string
	remindAfter time.Duration
	troubles    map[string]*watched
	deadlines   map[string]*deadline
	shared      map[string]bool // the jobs whose trouble is kept in the cluster's database
	news        map[string]news // of those jobs
	sharer      *store.Writer
	early       []event.Event // the daemon's own news from before any job could run
	started     bool
	closed      bool
	mute        bool // a run in the foreground leaves the daemon's troubles and deadlines as they are
}

type watched struct {
	trouble
	// heard is Told as of the last alert that was run. It is stored in its place,
	// so that the next daemon sends what this one did not get to.
	heard bool
	timer *time.Timer
}

// New returns alerts that go on where those of the last daemon stopped, once they are configured.
func New(opts Options) *Alerts {
	a := &Alerts{opts: opts, courier: newCourier(opts.Jobs, opts.Bus), troubles: map[string]*watched{}, deadlines: map[string]*deadline{}}
	for name, mark := range opts.State.All(store.Trouble) {
		if w := new(watched); json.Unmarshal([]byte(mark.Note), &w.trouble) == nil {
			a.troubles[name], w.heard = w, w.Told
		}
	}
	a.early = opts.State.News()
	if opts.Cluster != nil {
		a.startSharing()
	}
	return a
}

// Configure takes the rules of a configuration. Call it before its jobs start, and [Alerts.Review] after.
func (a *Alerts) Configure(c *config.Config) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ownAlert, a.remindAfter, a.mute = c.OnFailure, c.RemindAfter, c.Partial
	a.rules, a.shared = map[string]config.Alerts{}, map[string]bool{}
	for _, job := range c.Jobs {
		a.rules[job.Name], a.shared[job.Name] = job.Alerts, job.Shared
	}
	for _, p := range c.Processes {
		a.rules[p.Name] = p.Alerts
	}
}

// Review looks at every trouble and deadline anew.
func (a *Alerts) Review() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.mute {
		return
	}
	for _, e := range a.early {
		a.noteOwn(e)
	}
	a.early, a.started = nil, true
	for name := range a.troubles {
		a.review(name)
	}
	a.reviewDeadlines()
}

// Event implements [event.Sink].
func (a *Alerts) Event(e event.Event) {
	if part, _ := e.Concern(); part != "" {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.started {
			a.noteOwn(e)
		} else if !a.mute {
			a.early = append(a.early, e)
		}
		return
	}
	switch d := e.Detail.(type) {
	case event.JobFinished:
		switch d.Status {
		case jobs.OK:
			a.onSuccess(e)
		case jobs.Failed, jobs.TimedOut:
			a.note(e.Job, e, true)
		default: // someone stopped it, and knows
		}
	case event.ProcessExited:
		if d.GaveUp || d.Failures >= crashLoop {
			a.note(e.Process, e, true)
		}
	case event.Notice:
		switch d.Kind() {
		case event.JobOverdue, event.RollHalted:
			a.note(e.Name(), e, true)
		case event.ProcessRecovered:
			a.note(e.Name(), e, false)
		}
	}
}

func (a *Alerts) onSuccess(e event.Event) {
	a.mu.Lock()
	next := a.rules[e.Job].OnSuccess
	a.extendDeadline(e.Job, e.Time)
	a.mu.Unlock()
	a.note(e.Job, e, false)
	if next != "" {
		a.courier.send(letter{to: next, about: e.Job, stage: Succeeded, trouble: trouble{Report: a.report(e)}})
	}
}

// note takes news of a name: that it is in trouble, or that it is not.
func (a *Alerts) note(name string, e event.Event, inTrouble bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteLocked(name, e, inTrouble)
}

func (a *Alerts) noteOwn(e event.Event) {
	part, inTrouble := e.Concern()
	a.noteLocked(own+part, e, inTrouble)
}

func (a *Alerts) onFailure(name string) string {
	if strings.HasPrefix(name, own) {
		return a.ownAlert
	}
	return a.rules[name].OnFailure
}

func (a *Alerts) noteLocked(name string, e event.Event, inTrouble bool) {
	w := a.troubles[name]
	switch {
	case a.onFailure(name) == "":
		return
	case a.shared[name]:
		a.noteShared(name, e, inTrouble)
		return
	case !inTrouble && (w == nil || !w.Active):
		return
	case w == nil:
		w = new(watched)
		a.troubles[name] = w
	}
	if inTrouble {
		w.raise(e.Time, a.report(e))
	} else {
		w.Active, w.Report = false, a.report(e)
	}
	a.review(name)
}

// review sends the alert that is due, if any, and plans the next look.
func (a *Alerts) review(name string) {
	w, now, to := a.troubles[name], time.Now(), a.onFailure(name)
	if w == nil {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	if to == "" || a.shared[name] {
		a.forget(name)
		return
	}
	stage, wait := w.due(now, a.remindAfter)
	if _, runnable := a.opts.Jobs.Snapshot(to); stage != "" && (a.closed || !runnable) {
		a.save(name, w) // the next review sends it, or the next daemon
		return
	}
	if stage != "" {
		w.told(now, stage)
		a.courier.send(letter{to: to, about: name, stage: stage, trouble: w.trouble, onRun: func() { a.hear(name, w, stage) }})
		a.save(name, w)
		_, wait = w.due(now, a.remindAfter)
	}
	if _, isProcess := a.opts.Process(name); isProcess && w.Active {
		wait = min(wait, recoveryPoll)
	}
	if wait > 0 && !a.closed {
		w.timer = time.AfterFunc(wait, func() {
			a.checkRecovery(name)
			a.mu.Lock()
			defer a.mu.Unlock()
			a.review(name)
		})
	}
}

func (a *Alerts) hear(name string, w *watched, stage Stage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w.heard = stage != Recovered; a.troubles[name] == w {
		a.save(name, w)
	}
}

func (a *Alerts) forget(name string) {
	delete(a.troubles, name)
	a.opts.State.Set(store.Trouble, name, store.Mark{})
}

func (a *Alerts) save(name string, w *watched) {
	var mark store.Mark
	stored := w.trouble
	stored.Told = w.heard
	// Trouble with a file of the store is not known to end in another daemon's life.
	if (stored.Active || stored.Told) && !strings.HasSuffix(name, ".db") {
		encoded, _ := json.Marshal(stored) // all its fields encode
		mark = store.Mark{At: time.Now(), Note: string(encoded)}
	}
	a.opts.State.Set(store.Trouble, name, mark)
}

// Close sends no new alert, and gives those on their way that long to be done.
func (a *Alerts) Close(limit time.Duration) {
	if a.sharer != nil {
		a.sharer.Close()
	}
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	a.Review()
	a.courier.close(limit)
}

func subject(name string) string { return strings.TrimPrefix(name, own) }
