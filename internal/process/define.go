package process

import (
	"reflect"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/supervisor"
)

// define takes a reload, and reports whether the instances go on undisturbed.
func (o *owner) define(def *Definition) (undisturbed bool) {
	old := o.def
	isNew := old == nil || o.retired
	o.def, o.retired = def, false
	if isNew || def.Autostart && !old.Autostart {
		o.enabled = def.Autostart
		for _, inst := range o.instances[:o.count] {
			inst.wanted = o.enabled
		}
	}
	// A count set by hand holds until the file's own changes.
	if isNew || def.Count != old.Count {
		o.resize(def.Count)
	}
	if old != nil && !reflect.DeepEqual(old.Launch, def.Launch) {
		o.endRoll(errSuperseded)
	}
	undisturbed = !isNew && !def.RestartOnReload
	for _, inst := range o.instances {
		if inst.stale = !reflect.DeepEqual(inst.launch, def.Launch); !inst.stale {
			inst.launch = def.Launch
		}
		inst.forced = inst.forced || def.RestartOnReload && !isNew
		undisturbed = undisturbed && (!inst.stale || !inst.wanted)
	}
	o.beginRoll("replaced after a reload")
	if undisturbed {
		for _, inst := range o.instances {
			inst.owedSignal = inst.State.Alive()
			o.sendReloadSignal(inst)
		}
	}
	return undisturbed
}

// sendReloadSignal puts off an instance that is starting: it may have no handler yet, and would die.
func (o *owner) sendReloadSignal(inst *instance) {
	if !inst.owedSignal || inst.State != Running {
		return
	}
	inst.owedSignal = false
	if sig := o.def.ReloadSignal; sig != 0 && inst.child.Signal(sig) == nil {
		o.opts.Bus.Emit(o.source(inst), event.Info("process.signal", "sent %s after a reload", supervisor.SignalName(sig)))
	}
}

func (o *owner) resize(count int) {
	for i := len(o.instances); i < count; i++ {
		o.instances = append(o.instances, &instance{Index: i, State: Stopped})
	}
	for i, inst := range o.instances {
		if i >= count {
			inst.wanted = false
		} else if i >= o.count {
			inst.wanted = o.enabled
			o.update(inst)
		}
	}
	o.count = count
}

// retire stops the process, once those that need it have stopped.
func (o *owner) retire(reason string) {
	if !o.retired {
		o.retired, o.stopReason = true, reason
		o.endRoll(errRetired)
	}
}
