package process

import (
	"maps"
	"slices"
	"time"

	"github.com/scheduld/scheduld/internal/event"
)

// A Snapshot is the state of one process at one moment.
type Snapshot struct {
	Definition *Definition
	Instances  []Instance
	Rolling    bool
	// Removed marks a process that is no longer defined, and is stopping.
	Removed bool
	// WaitsFor names a process that it needs and that is not ready.
	WaitsFor string

	availability availability
	alive        bool
	// instances are shared between snapshots while they do not change. Readers get them as Instances.
	instances []*Instance
}

// An Instance is the state of one instance.
type Instance struct {
	Index int
	State State
	// Since is when it entered that state.
	Since time.Time
	// PID and Started belong to the process that it has now.
	PID     int
	Started time.Time
	// Restarts counts the starts that replaced a process. Failures counts those in a row.
	Restarts, Failures int
	LastExit           *Exit
	// RestartAt is the end of its backoff.
	RestartAt time.Time
	// Outdated says that it follows an earlier definition.
	Outdated bool
}

// An Exit is the end of a life.
type Exit struct {
	Time time.Time
	event.ProcessExited
}

func (o *owner) publish() {
	s := &Snapshot{
		Definition: o.def, instances: make([]*Instance, len(o.instances)), Rolling: o.roll != nil, Removed: o.retired,
		WaitsFor: o.needs.name, availability: o.availability(), alive: o.alive(),
	}
	for i, inst := range o.instances {
		if inst.Outdated = inst.launch != o.def.Launch; inst.published == nil || *inst.published != inst.Instance {
			inst.published = new(inst.Instance)
		}
		s.instances[i] = inst.published
	}
	old := o.snapshot.Swap(s)
	if old == nil || old.availability != s.availability || old.Rolling != s.Rolling || old.alive != s.alive || old.Removed != s.Removed {
		o.set.pokeNeighbours(o.def.Name)
	}
}

func (s *Set) published(name string) *Snapshot {
	if o := s.roster.Load().owners[name]; o != nil {
		return o.snapshot.Load()
	}
	return nil
}

// Snapshot returns the state of one process. It waits for no owner.
func (s *Set) Snapshot(name string) (Snapshot, bool) {
	published := s.published(name)
	if published == nil || published.Removed && !published.alive {
		return Snapshot{}, false
	}
	snapshot := *published
	for _, inst := range published.instances {
		snapshot.Instances = append(snapshot.Instances, *inst)
	}
	return snapshot, true
}

// Snapshots returns the state of every process, by name.
func (s *Set) Snapshots() []Snapshot {
	var all []Snapshot
	for _, name := range slices.Sorted(maps.Keys(s.roster.Load().owners)) {
		if snapshot, ok := s.Snapshot(name); ok {
			all = append(all, snapshot)
		}
	}
	return all
}
