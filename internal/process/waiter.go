package process

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A condition is read in the owner's goroutine. Each comes true, or fails, in bounded time.
type condition func() (settled bool, err error)

// A waiter is a caller that awaits conditions.
type waiter struct {
	conditions []condition
	outcome    chan error
}

// await yields nil once all conditions hold, or the first error.
func (o *owner) await(conditions ...condition) <-chan error {
	w := waiter{conditions, make(chan error, 1)}
	o.waiters = append(o.waiters, w)
	return w.outcome
}

func (w waiter) answer() (answered bool) {
	all := true
	for _, holds := range w.conditions {
		settled, err := holds()
		if err != nil {
			w.outcome <- err
			return true
		}
		all = all && settled
	}
	if all {
		w.outcome <- nil
	}
	return all
}

func awaitAll(ctx context.Context, outcomes []<-chan error) (all error) {
	for _, outcome := range outcomes {
		select {
		case err := <-outcome:
			all = errors.Join(all, err)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return all
}

// stopped is the condition that those instances have ended, or are wanted again.
func (o *owner) stopped(instances []*instance) condition {
	instances = slices.Clone(instances)
	return func() (bool, error) {
		return !slices.ContainsFunc(instances, func(inst *instance) bool { return inst.State.Alive() && (!inst.wanted || o.retired) }), nil
	}
}

// forked is the condition that no instance is just being started.
func (o *owner) forked() (bool, error) {
	return !slices.ContainsFunc(o.instances, func(inst *instance) bool { return inst.State == Starting && inst.PID == 0 }), nil
}

// started is the condition that those instances become ready before any fails.
func (o *owner) started(instances []*instance) condition {
	type tally struct{ successes, mishaps int }
	awaited := map[*instance]tally{}
	for _, inst := range instances {
		awaited[inst] = tally{inst.successes, inst.mishaps}
	}
	return func() (bool, error) {
		for inst, before := range awaited {
			switch {
			case inst.State == Running || inst.State == Finished || inst.successes > before.successes:
				delete(awaited, inst)
			case inst.mishaps > before.mishaps:
				return true, o.mishap(inst)
			case !inst.wanted:
				return true, fmt.Errorf("%s was stopped before it was ready", o.source(inst).Label())
			case inst.State == Waiting && o.needs.availability == down:
				return true, fmt.Errorf("%s cannot start: %w", o.def.Name, o.needs.err())
			}
		}
		return len(awaited) == 0, nil
	}
}

func (o *owner) mishap(inst *instance) error {
	return fmt.Errorf("%s: %s", o.source(inst).Label(), inst.LastExit.Cause())
}
