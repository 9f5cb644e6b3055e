package process

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ErrUnknown is the error for a target that names no process or instance.
var ErrUnknown = errors.New("no such process")

// A target is "NAME" for a whole process, or "NAME/INDEX".
type target struct {
	owner *owner
	name  string
	index int
	whole bool
}

// resolve checks all targets before any is acted on, and puts each after those that it needs.
func (s *Set) resolve(texts ...string) ([]target, error) {
	roster := s.roster.Load()
	var targets []target
	for _, text := range texts {
		name, number, one := strings.Cut(text, "/")
		process := s.published(name)
		if process == nil || process.Removed {
			return nil, fmt.Errorf("%w: %s", ErrUnknown, name)
		}
		index, err := strconv.Atoi(number)
		if one && (err != nil || index < 0 || index >= len(process.instances)) {
			return nil, fmt.Errorf("%w: %s has %d instances, numbered from 0, and so no %s", ErrUnknown, name, len(process.instances), text)
		}
		targets = append(targets, target{roster.owners[name], name, index, !one})
	}
	slices.SortStableFunc(targets, func(a, b target) int { return slices.Index(roster.order, a.name) - slices.Index(roster.order, b.name) })
	return targets, nil
}

// request has the target's owner act on its instances, and yields once the conditions that act returns hold.
func (t target) request(act func(o *owner, instances []*instance) []condition) <-chan error {
	gone := make(chan error, 1)
	gone <- fmt.Errorf("%s: %w", t.name, errRetired)
	var outcome <-chan error = gone
	o := t.owner
	o.ask(func() {
		switch {
		case o.retired:
		case t.whole:
			outcome = o.await(act(o, o.instances[:o.count])...)
		case t.index < o.count:
			outcome = o.await(act(o, o.instances[t.index:t.index+1])...)
		}
	})
	return outcome
}

func (o *owner) start(inst *instance) {
	if !inst.State.Alive() || !inst.wanted {
		inst.wanted, inst.Failures, inst.proven, inst.neverReady = true, 0, false, false
		o.update(inst)
		o.feed(inst, revive, "")
	}
}

// Start starts targets and whatever they need, and waits until they are ready.
func (s *Set) Start(ctx context.Context, names ...string) error {
	return s.bringUp(ctx, names, func(o *owner, instances []*instance) []condition {
		for _, inst := range instances {
			o.start(inst)
		}
		return []condition{o.started(instances)}
	})
}

// bringUp starts what the targets need, acts on each, and waits.
func (s *Set) bringUp(ctx context.Context, names []string, act func(*owner, []*instance) []condition) error {
	targets, err := s.resolve(names...)
	if err != nil {
		return err
	}
	var outcomes []<-chan error
	seen := map[string]bool{}
	for _, t := range targets {
		s.startNeeds(t.name, seen)
		outcomes = append(outcomes, t.request(func(o *owner, instances []*instance) []condition {
			o.enabled = o.enabled || t.whole
			return act(o, instances)
		}))
	}
	return awaitAll(ctx, outcomes)
}

// startNeeds starts what a process needs and is down, but none that this request has seen to already.
func (s *Set) startNeeds(name string, seen map[string]bool) {
	seen[name] = true
	process := s.published(name)
	if process == nil {
		return
	}
	for _, needed := range process.Definition.Needs {
		if targets, err := s.resolve(needed); err == nil && !seen[needed] {
			s.startNeeds(needed, seen)
			targets[0].request(func(o *owner, instances []*instance) []condition {
				if o.availability() != down {
					return nil
				}
				o.enabled = true
				for _, inst := range instances {
					if inst.State != Finished {
						o.start(inst)
					}
				}
				return nil
			})
		}
	}
}

// Stop stops targets, each before those that it needs, and waits until they are gone.
func (s *Set) Stop(ctx context.Context, names ...string) error {
	targets, err := s.resolve(names...)
	if err != nil {
		return err
	}
	var outcomes []<-chan error
	for i, t := range slices.Backward(targets) {
		if needed := s.roster.Load().dependents[t.name]; slices.ContainsFunc(targets[i:], func(other target) bool { return slices.Contains(needed, other.owner) }) {
			err, outcomes = errors.Join(err, awaitAll(ctx, outcomes)), nil
		}
		outcomes = append(outcomes, t.request(func(o *owner, instances []*instance) []condition {
			if t.whole {
				o.enabled = false
				o.endRoll(errStopped)
			}
			for _, inst := range instances {
				inst.wanted = false
			}
			return []condition{o.stopped(instances)}
		}))
	}
	return errors.Join(err, awaitAll(ctx, outcomes))
}

// Restart rolls targets, starts those of their instances that are stopped, and waits for the result.
func (s *Set) Restart(ctx context.Context, names ...string) error {
	return s.bringUp(ctx, names, func(o *owner, instances []*instance) []condition {
		var revived []*instance
		for _, inst := range instances {
			if inst.forced = inst.wanted; !inst.wanted || inst.State == Waiting {
				o.start(inst)
				revived = append(revived, inst)
			}
		}
		o.beginRoll("restarted on request")
		return []condition{o.rolled(), o.started(revived)}
	})
}

// Scale sets the number of instances until the configuration's own changes, and waits for those that it adds or removes.
func (s *Set) Scale(ctx context.Context, name string, count int) error {
	targets, err := s.resolve(name)
	switch {
	case err != nil:
		return err
	case !targets[0].whole:
		return fmt.Errorf("%w: scale takes a process, and %s is one instance", ErrUnknown, name)
	}
	return awaitAll(ctx, []<-chan error{targets[0].request(func(o *owner, _ []*instance) []condition {
		kept := min(count, o.count)
		if o.resize(count); !o.enabled {
			kept = count
		}
		return []condition{o.started(o.instances[kept:count]), o.stopped(o.instances[count:])}
	})})
}

// Signal sends sig to the main process of each of the targets' instances.
func (s *Set) Signal(ctx context.Context, sig syscall.Signal, names ...string) error {
	targets, err := s.resolve(names...)
	if err != nil {
		return err
	}
	var outcomes []<-chan error
	for _, t := range targets {
		outcomes = append(outcomes, t.request(func(_ *owner, instances []*instance) []condition {
			err := fmt.Errorf("%s is not running", t.name)
			for _, inst := range instances {
				if inst.child != nil && inst.child.Signal(sig) == nil {
					err = nil
				}
			}
			return []condition{func() (bool, error) { return true, err }}
		}))
	}
	return awaitAll(ctx, outcomes)
}
