package process

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/supervisor"
)

// Options configure a [Set]. All are required.
type Options struct {
	Spawner *supervisor.Spawner
	Hub     *ipc.Hub
	Bus     *event.Bus
	// OnCritical is told when a critical process gives up. It must not block.
	OnCritical func(error)
}

// A Set runs processes. It is safe for concurrent use, except that [Set.Apply]
// and [Set.Shutdown] take turns.
type Set struct {
	opts   Options
	roster atomic.Pointer[roster]
}

// A roster is replaced as a whole, so that owners read it without a lock.
type roster struct {
	owners            map[string]*owner
	needs, dependents map[string][]*owner
	order             []string // of the defined processes; each comes after those that it needs
}

// NewSet returns a set with no processes.
func NewSet(opts Options) *Set {
	s := &Set{opts: opts}
	s.roster.Store(&roster{owners: map[string]*owner{}})
	return s
}

// A Change is what [Set.Apply] has set in motion.
type Change struct {
	// Undisturbed names the processes whose instances go on as they were.
	Undisturbed []string
	outcomes    []<-chan error
}

// Wait returns once rolls and stops are over, with the errors of rolls that halted.
func (c Change) Wait(ctx context.Context) error { return awaitAll(ctx, c.outcomes) }

// Apply broadcasts the processes that are to be, and returns when every owner
// has acknowledged. They must be sorted by priority, and each come after those that
// it needs. handOver is called while both the new ones and those that are to go take messages.
func (s *Set) Apply(defs []*Definition, handOver func()) Change {
	next := &roster{owners: map[string]*owner{}, needs: map[string][]*owner{}, dependents: map[string][]*owner{}}
	byName := map[string]*Definition{}
	old := s.roster.Load()
	removed := maps.Clone(old.owners)
	for _, def := range defs {
		o := removed[def.Name]
		if delete(removed, def.Name); o == nil {
			o = startOwner(s)
		}
		next.owners[def.Name], byName[def.Name] = o, def
		next.order = append(next.order, def.Name)
	}
	// One that is still stopping stays, in case it comes back before it is gone.
	for name, o := range removed {
		if last := o.snapshot.Load(); last.Removed && !last.alive {
			o.ask(func() { o.closing = true })
			delete(removed, name)
		} else {
			next.owners[name], byName[name] = o, last.Definition
		}
	}
	next.link(byName)
	s.roster.Store(next)

	var change Change
	var forked []<-chan error
	for i, def := range defs {
		if i > 0 && def.Priority != defs[i-1].Priority {
			awaitForks(forked)
			forked = nil
		}
		o := next.owners[def.Name]
		o.ask(func() {
			forked = append(forked, o.await(o.forked))
			if o.define(def) {
				change.Undisturbed = append(change.Undisturbed, def.Name)
			}
			change.outcomes = append(change.outcomes, o.await(o.rolled(), o.stopped(o.instances[o.count:])))
		})
	}
	handOver()
	for _, o := range old.dependentsFirst(removed) {
		o.ask(func() {
			o.retire("removed from the configuration")
			change.outcomes = append(change.outcomes, o.await(o.stopped(o.instances)))
		})
	}
	for _, o := range removed {
		o.wake() // what held it up may have come back, and need it no more
	}
	return change
}

// awaitForks does not wait out a start that hangs, on a lost network disk for one.
func awaitForks(forked []<-chan error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = awaitAll(ctx, forked)
}

// dependentsFirst returns those of owners that are defined here, each before what it needs.
func (r *roster) dependentsFirst(owners map[string]*owner) (sorted []*owner) {
	for _, name := range slices.Backward(r.order) {
		if o := owners[name]; o != nil {
			sorted = append(sorted, o)
		}
	}
	return sorted
}

// Shutdown stops every process, each after those that need it or have a higher priority.
func (s *Set) Shutdown() {
	roster := s.roster.Load()
	var level []*owner
	for _, o := range roster.dependentsFirst(roster.owners) {
		if len(level) > 0 && o.priority() != level[0].priority() {
			awaitQuit(level)
			level = nil
		}
		o.ask(func() { o.retire("shutting down") })
		level = append(level, o)
	}
	awaitQuit(slices.Collect(maps.Values(roster.owners)))
}

func (o *owner) priority() int { return o.snapshot.Load().Definition.Priority }

func awaitQuit(owners []*owner) {
	for _, o := range owners {
		o.ask(func() { o.closing = true })
		<-o.quit
	}
}

// StopBudget returns the longest that [Set.Shutdown] lets processes take.
func (s *Set) StopBudget() (longest time.Duration) {
	chain := map[string]time.Duration{}
	var priority int
	var lowerLevels time.Duration
	for _, name := range s.roster.Load().order {
		def := s.published(name).Definition
		if def.Priority != priority {
			priority, lowerLevels = def.Priority, longest
		}
		chain[name] = lowerLevels
		for _, needed := range def.Needs {
			chain[name] = max(chain[name], chain[needed])
		}
		chain[name] += def.Launch.Stop.Timeout
		longest = max(longest, chain[name])
	}
	return longest
}

// MayUse reports whether a worker may query the pool with that name.
func (s *Set) MayUse(worker *ipc.Peer, pool string) bool {
	process := s.published(worker.Address().Process)
	return process != nil && slices.Contains(process.Definition.Pools, pool)
}
