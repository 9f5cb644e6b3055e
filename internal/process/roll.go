package process

import (
	"errors"
	"fmt"

	"github.com/scheduld/scheduld/internal/event"
)

// A roll replaces instances one at a time, and halts at the first that does not become ready.
type roll struct {
	reason  string
	current *instance
	over    bool
	err     error
}

var (
	errSuperseded = errors.New("a newer reload took over")
	errStopped    = errors.New("it was stopped before the roll was over")
	errRetired    = errors.New("it was removed, or the daemon is stopping")
)

// update gives an instance the current launch for its next start.
func (o *owner) update(inst *instance) {
	inst.launch, inst.stale, inst.forced = o.def.Launch, false, false
}

// beginRoll starts a roll if an instance is due for one, or leaves it to the one under way.
func (o *owner) beginRoll(reason string) {
	if o.nextToRoll() != nil && o.roll == nil {
		o.roll = &roll{reason: reason}
	}
}

// nextToRoll prefers an instance that does no work now. Those that have yet to
// start need no turn, and are brought up to date on the way.
func (o *owner) nextToRoll() (next *instance) {
	for _, inst := range o.instances {
		switch {
		case !inst.stale && !inst.forced:
		case !inst.wanted || inst.State == Waiting || inst.State == Stopped && inst.LastExit == nil:
			o.update(inst)
		case next == nil || next.State == Running && inst.State != Running:
			next = inst
		}
	}
	return next
}

func (o *owner) advanceRoll() {
	r := o.roll
	if r == nil {
		return
	}
	if r.current != nil && !r.current.wanted {
		r.current = nil
	}
	var next *instance
	if r.current == nil {
		if next = o.nextToRoll(); next == nil {
			o.endRoll(nil)
			o.announce(event.Info(event.ProcessRolled, "every instance is up to date"))
			return
		}
	}
	switch {
	case o.needs.availability == down && (next != nil || r.current.State == Waiting || r.current.State == Stopped):
		o.haltRoll(o.needs.err())
	case next != nil && o.needs.availability == ready && !o.needs.rolling:
		// There is no going back to a launch that never worked, nor to work that is done.
		if worked := next.proven || next.mishaps == 0; next.fallback == nil && worked && next.launch != o.def.Launch && !o.def.oneShot() {
			next.fallback = next.launch
		}
		r.current, next.Failures = next, 0
		o.update(next)
		o.feed(next, replace, r.reason)
	}
}

func (o *owner) haltRoll(cause error) {
	err := fmt.Errorf("the roll halted: %w", cause)
	o.endRoll(err)
	for _, inst := range o.instances {
		inst.stale, inst.forced = false, false
	}
	o.announce(event.Failure(event.RollHalted, err))
}

func (o *owner) endRoll(err error) {
	if o.roll != nil {
		o.roll.over, o.roll.err = true, err
		o.roll = nil
	}
}

// rolled is the condition that the roll under way, if any, is over.
func (o *owner) rolled() condition {
	r := o.roll
	return func() (bool, error) {
		if r == nil || r.err == nil {
			return r == nil || r.over, nil
		}
		return true, fmt.Errorf("%s: %w", o.def.Name, r.err)
	}
}
