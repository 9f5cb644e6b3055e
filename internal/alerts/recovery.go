package alerts

import (
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/supervisor"
)

const (
	// recoveryPoll is how often a process in trouble is looked at.
	recoveryPoll = time.Second
	// minRecovery is the least that it has to stay ready.
	minRecovery = 5 * time.Second
)

func (a *Alerts) checkRecovery(name string) {
	a.mu.Lock()
	w := a.troubles[name]
	active := w != nil && w.Active
	a.mu.Unlock()
	if p, ok := a.opts.Process(name); active && ok && hasRecovered(p, time.Now()) {
		a.opts.Bus.Emit(event.Source{Process: name, Instance: event.AllInstances}, event.Info(event.ProcessRecovered, "no instance is failing any more"))
	}
}

// hasRecovered holds once each instance has finished, was stopped, or has been
// ready for twice as long as the life before, and so is not just between two crashes.
func hasRecovered(p process.Snapshot, now time.Time) bool {
	for _, inst := range p.Instances {
		proof := minRecovery
		if inst.LastExit != nil && inst.LastExit.Failures > 0 {
			proof = min(max(proof, 2*inst.LastExit.Uptime), supervisor.StableAfter)
		}
		switch {
		case inst.Outdated || p.Rolling:
			return false
		case inst.State == process.Finished, inst.State == process.Stopped:
		case inst.Failures == 0 && inst.LastExit != nil && inst.State.Alive() && inst.LastExit.Uptime >= minRecovery:
		case inst.State != process.Running || now.Sub(inst.Since) < proof:
			return false
		}
	}
	return true
}
