package process

import (
	"cmp"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/supervisor"
)

// An instance is one numbered place in a process. It belongs to the owner's goroutine.
type instance struct {
	Instance
	published *Instance

	wanted bool
	launch *Launch // for its next start
	proven bool    // it has been ready, or has finished
	life   *life
	child  *supervisor.Child
	timer  *time.Timer

	stopReason string // set once the owner has asked for a stop
	restarting bool   // its next start follows an end
	owedSignal bool   // a reload came while it was starting
	wasReady   bool   // in this life
	neverReady bool   // its last life ended cleanly, but before it was ready
	// These count over all its lives, for those who wait on it.
	successes, mishaps int

	stale    bool    // a roll replaces it, as a reload changed its launch
	forced   bool    // a roll replaces it even if its launch is current
	fallback *Launch // what a halted roll returns it to

	aged, recycling bool
}

func (o *owner) source(inst *instance) event.Source {
	return event.Source{Process: o.def.Name, Instance: inst.Index}
}

// feed steps an instance, and does what the step calls for.
func (o *owner) feed(inst *instance, in input, reason string) {
	state, action := step(inst.State, in)
	if state != inst.State {
		inst.State, inst.Since = state, time.Now()
	}
	switch action {
	case nothing:
	case spawn:
		if inst.restarting {
			inst.Restarts++
		}
		inst.life = o.beginLife(inst)
	case stop:
		if inst.stopReason == "" {
			inst.stopReason = reason
			inst.life.stop <- reason
		}
	case arm:
		var timer *time.Timer
		timer = time.AfterFunc(time.Until(inst.RestartAt), func() {
			o.tell(func() {
				if inst.timer == timer {
					o.feed(inst, delayOver, "")
				}
			})
		})
		inst.timer = timer
	case disarm:
		inst.timer.Stop()
		inst.timer, inst.RestartAt = nil, time.Time{}
	}
}

func (o *owner) onReady(inst *instance) {
	if inst.State == Starting {
		o.feed(inst, becameReady, "")
		o.opts.Bus.Emit(o.source(inst), event.ProcessReady{PID: event.PID(inst.PID)})
		inst.wasReady = true
		o.prove(inst)
		o.sendReloadSignal(inst)
	}
}

func (o *owner) prove(inst *instance) {
	inst.successes++
	inst.proven, inst.neverReady, inst.recycling, inst.fallback = true, false, false, nil
	if o.roll != nil && o.roll.current == inst {
		o.roll.current = nil
	}
}

func (o *owner) onStable(inst *instance) {
	if inst.Failures > 0 && inst.wasReady {
		inst.Failures = 0
		o.opts.Bus.Emit(o.source(inst), event.ProcessStable{PID: event.PID(inst.PID)})
	}
}

func (o *owner) onEnded(inst *instance, end ending) {
	if o.opts.Spawner.Closed() {
		o.retire("shutting down")
		inst.stopReason = cmp.Or(inst.stopReason, o.stopReason)
	}
	verdict := o.judge(inst, end)
	// The policy sees no failure in this, but those who wait for it must not wait for ever.
	inst.neverReady = !inst.wasReady && !verdict.Failed && verdict.Next == supervisor.StartAgain && inst.plannedEnd(end) == ""
	if inst.neverReady {
		verdict.Reason += ", but was never ready"
	}
	var haltRoll bool
	if verdict.Failed || inst.neverReady {
		inst.mishaps++
		inst.recycling = false
		haltRoll = o.roll != nil && o.roll.current == inst
	}
	exit := event.ProcessExited{PID: inst.PID, Err: end.startErr, Exit: end.Exit, Uptime: end.Uptime, Reason: verdict.Reason}
	if end.stopErr != nil {
		exit.Reason += "; " + end.stopErr.Error()
	}
	if verdict.Failed {
		exit.Failures = verdict.Failures
	}
	if haltRoll && inst.fallback != nil {
		inst.launch, inst.fallback = inst.fallback, nil
		verdict = supervisor.Verdict{Next: supervisor.StartAgain}
		exit.Reason = cmp.Or(end.Fault, "never ready") + "; going back to its earlier definition"
	}

	in := ended
	switch {
	case verdict.Next == supervisor.Finished:
		in = endedForGood
		o.prove(inst)
	case verdict.Next == supervisor.GiveUp:
		in, exit.GaveUp = gaveUp, true
	case inst.wanted && !o.retired:
		if exit.RestartIn = &verdict.Delay; verdict.Delay > 0 {
			in, inst.RestartAt = endedEarly, time.Now().Add(verdict.Delay)
		}
	}
	inst.life, inst.child, inst.PID, inst.stopReason = nil, nil, 0, ""
	inst.aged, inst.wasReady, inst.owedSignal = false, false, false
	inst.Failures, inst.restarting = verdict.Failures, exit.RestartIn != nil
	inst.LastExit = &Exit{Time: time.Now(), ProcessExited: exit}
	o.feed(inst, in, "")
	o.opts.Bus.Emit(o.source(inst), exit)

	if haltRoll {
		o.haltRoll(o.mishap(inst))
	}
	if exit.GaveUp && o.def.Critical && !o.retired {
		o.opts.OnCritical(o.mishap(inst))
	}
}

// plannedEnd returns why the daemon ended a life that did nothing wrong.
func (inst *instance) plannedEnd(end ending) string { return cmp.Or(inst.stopReason, end.recycled) }

// judge leaves to the restart policy every end that the daemon did not plan.
func (o *owner) judge(inst *instance, end ending) supervisor.Verdict {
	if reason := inst.plannedEnd(end); reason != "" {
		return supervisor.Verdict{Next: supervisor.StartAgain, Failures: inst.Failures, Reason: reason}
	}
	if !inst.wasReady {
		end.Uptime = min(end.Uptime, supervisor.MinUptime) // a long wait for it is no health
	}
	return o.def.Restart.Decide(inst.Failures, end.Ending)
}
