package process

import (
	"slices"

	"github.com/scheduld/scheduld/internal/event"
)

// reconcile moves every instance towards what is wanted of it.
func (o *owner) reconcile() {
	o.needs = o.set.needsOf(o.def)
	if o.retired {
		held := o.set.stillNeeded(o.def.Name)
		for _, inst := range o.instances {
			inst.wanted = inst.wanted && held && inst.State.Alive()
		}
	}
	o.advanceRoll()
	o.recycleAged()
	o.stopUnwanted()
	o.declareWorkers()
	o.startWanted()
}

func (o *owner) stopUnwanted() {
	for _, inst := range o.instances {
		if !inst.wanted {
			inst.restarting, inst.recycling = false, false
			o.feed(inst, unwanted, o.whyUnwanted(inst))
		}
	}
	for last := len(o.instances) - 1; last >= o.count && o.instances[last].State == Stopped; last-- {
		o.instances = o.instances[:last]
	}
}

func (o *owner) startWanted() {
	var beganWaiting bool
	for _, inst := range o.instances {
		switch {
		case !inst.wanted:
		case o.needs.availability == ready:
			o.feed(inst, wanted, "")
		default:
			beganWaiting = beganWaiting || inst.State == Stopped
			o.feed(inst, blocked, "")
		}
	}
	if beganWaiting {
		o.announce(event.Info("process.waiting", "needs %s", o.needs.name))
	}
}

func (o *owner) whyUnwanted(inst *instance) string {
	switch {
	case o.retired:
		return o.stopReason
	case inst.Index >= o.count:
		return "scaled down"
	}
	return "stopped on request"
}

// recycleAged replaces one at a time, as instances that start together also age together.
func (o *owner) recycleAged() {
	if o.roll != nil || o.retired || o.needs.availability != ready ||
		slices.ContainsFunc(o.instances, func(inst *instance) bool { return inst.recycling }) {
		return
	}
	if i := slices.IndexFunc(o.instances, func(inst *instance) bool { return inst.aged && inst.State == Running }); i >= 0 {
		o.instances[i].recycling = true
		o.feed(o.instances[i], replace, "reached max_age")
	}
}

// declareWorkers tells the hub for which instances messages should wait.
func (o *owner) declareWorkers() {
	expected, isWorker := make([]bool, len(o.instances)), o.def.Launch.Worker
	for i, inst := range o.instances {
		expected[i] = inst.wanted && inst.launch.Worker && inst.State != Finished && inst.State != Failed
		isWorker = isWorker || inst.launch.Worker || inst.life != nil && inst.life.launch.Worker
	}
	switch {
	case isWorker && (!o.retired || o.alive()):
		if o.expected == nil || !slices.Equal(expected, o.expected) {
			o.expected = expected
			o.opts.Hub.Expect(o.def.Name, expected)
		}
	case o.expected != nil:
		o.expected = nil
		o.opts.Hub.Forget(o.def.Name)
	}
}
