package process

import (
	"fmt"
	"slices"
)

// availability is what a process has to offer to those that need it.
type availability int

const (
	ready  availability = iota
	coming              // it should be ready soon
	down                // it is stopped, or failing
)

// A need is the least available of the processes that one needs.
type need struct {
	name         string
	availability availability
	rolling      bool // any of them
}

func (n need) err() error { return fmt.Errorf("it needs %s, which is not running", n.name) }

// availability is ready once every instance has been ready, for as long as one
// still is. A one-shot process must have finished.
func (o *owner) availability() availability {
	var wanted, good, awaited, troubled int
	for _, inst := range o.instances {
		if !inst.wanted {
			continue
		}
		wanted++
		switch {
		case inst.State == Finished, inst.State == Running && !o.def.oneShot():
			good++
		case !inst.proven || o.def.oneShot():
			awaited++
		}
		if inst.State == Failed || inst.State == Backoff || inst.neverReady || inst.State == Waiting && o.needs.availability == down {
			troubled++
		}
	}
	switch {
	case good > 0 && awaited == 0:
		return ready
	case wanted == 0 || troubled > 0 && o.roll == nil: // a roll may mend them
		return down
	}
	return coming
}

func (s *Set) needsOf(def *Definition) (worst need) {
	for _, name := range def.Needs {
		availability := down
		if needed := s.published(name); needed != nil {
			availability, worst.rolling = needed.availability, worst.rolling || needed.Rolling
		}
		if availability > worst.availability {
			worst.name, worst.availability = name, availability
		}
	}
	return worst
}

// stillNeeded reports whether a process that needs this one has yet to stop.
func (s *Set) stillNeeded(name string) bool {
	return slices.ContainsFunc(s.roster.Load().dependents[name], func(o *owner) bool {
		dependent := o.snapshot.Load()
		return dependent != nil && dependent.Removed && dependent.alive
	})
}

// pokeNeighbours has those that need a process, or that it needs, look at it again.
func (s *Set) pokeNeighbours(name string) {
	roster := s.roster.Load()
	for _, o := range slices.Concat(roster.dependents[name], roster.needs[name]) {
		o.wake()
	}
}

// link ties each process to all that it needs, directly or not, so that the
// order of stops holds across a one-shot process that has finished.
func (r *roster) link(defs map[string]*Definition) {
	for name, def := range defs {
		seen := map[string]bool{}
		for queue := slices.Clone(def.Needs); len(queue) > 0; queue = queue[1:] {
			if needed := defs[queue[0]]; needed != nil && !seen[needed.Name] {
				seen[needed.Name], queue = true, append(queue, needed.Needs...)
				r.needs[name] = append(r.needs[name], r.owners[needed.Name])
				r.dependents[needed.Name] = append(r.dependents[needed.Name], r.owners[name])
			}
		}
	}
}
