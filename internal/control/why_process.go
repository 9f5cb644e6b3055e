package control

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
)

func (x *explainer) process(p process.Snapshot, target string) {
	const shown = 5
	name := p.Definition.Name
	if len(p.Instances) == 0 && target == name {
		x.sayf(`%s has a count of 0; "scheduld scale %s 1" starts one`, name, name)
	}
	var routine, notable []process.Instance
	for _, inst := range p.Instances {
		switch {
		case target != name && target != instanceStatus(p, inst).Label():
		case target == name && len(p.Instances) > 1 && inst.State == process.Running && !inst.Outdated && (inst.LastExit == nil || inst.LastExit.Failures == 0):
			routine = append(routine, inst)
		default:
			notable = append(notable, inst)
		}
	}
	if len(routine) > 0 {
		x.sayf("%d of the %d instances of %s are running, with nothing to report", len(routine), len(p.Instances), name)
	}
	slices.SortStableFunc(notable, func(a, b process.Instance) int { return b.Failures - a.Failures })
	for _, inst := range notable[:min(len(notable), shown)] {
		x.instance(p, inst)
	}
	if len(notable) > shown {
		x.sayf(`%d more instances are not shown; see "scheduld status %s"`, len(notable)-shown, name)
	}
	if p.Rolling {
		x.sayf("A roll is replacing its instances, one at a time")
	}
	x.pools(p.Definition.Pools)
	if load := x.Hub.Load(name); load.Running+load.Queued > 0 {
		x.workers(name)
	}
}

func (x *explainer) instance(p process.Snapshot, inst process.Instance) {
	source := event.Source{Process: p.Definition.Name, Instance: inst.Index}
	label, launch, age := source.Label(), p.Definition.Launch, since(inst.Since)
	switch inst.State {
	case process.Running:
		x.sayf("%s is running as pid %d, and has been ready for %s", label, inst.PID, age)
	case process.Starting:
		x.sayf("%s started %s ago as pid %d, and is ready once %s", label, age, inst.PID, readiness(launch))
	case process.Stopping:
		x.sayf("%s has been stopping for %s; its stop_timeout is %s, and then it is killed", label, age, duration.Format(launch.Stop.Timeout))
	case process.Waiting:
		x.sayf(`%s has waited %s for %s, which it needs; see "scheduld why %s"`, label, age, p.WaitsFor, p.WaitsFor)
	case process.Backoff:
		x.sayf("%s has failed %s in a row, and starts again in %s", label, english.Plural(inst.Failures, "time", ""), until(inst.RestartAt))
	case process.Failed:
		x.sayf(`%s gave up %s ago; "scheduld start %s" tries again`, label, age, label)
	case process.Finished:
		x.sayf("%s finished its work %s ago, and its restart is %q", label, age, p.Definition.Restart.When)
	case process.Stopped:
		cause := "was stopped on request"
		if inst.LastExit == nil && !p.Definition.Autostart {
			cause = "has not been started, as autostart is false"
		}
		x.sayf(`%s %s; "scheduld start %s" starts it`, label, cause, label)
	}
	if inst.Outdated && !p.Rolling {
		x.sayf(`It follows an earlier definition, as a roll halted; "scheduld restart %s" tries the new one again`, p.Definition.Name)
	}
	if exit := inst.LastExit; exit != nil {
		x.sayf("It last ended %s ago: %s", since(exit.Time), exit.Cause())
		x.quote("Its last lines on stderr were:", x.Recent.LastWords(source))
	}
}

func readiness(launch *process.Launch) string {
	var conditions []string
	if launch.Worker {
		conditions = append(conditions, `it sends {"op":"ready"}`)
	}
	if launch.Ready != nil {
		conditions = append(conditions, "its ready probe succeeds")
	}
	return cmp.Or(strings.Join(conditions, " and "), "it has lived for "+duration.Format(launch.StartTime))
}

// workers says what a task for that process would meet.
func (x *explainer) workers(name string) {
	switch load := x.Hub.Load(name); {
	case load.Capacity == 0:
		x.sayf(`No worker of %s is ready, and %s for one; see "scheduld why %s"`, name, english.Plural(load.Queued, "task waits", "tasks wait"), name)
	case load.Running >= load.Capacity:
		x.sayf("Every worker of %s is busy, with %s running and %d queued", name, english.Plural(load.Running, "task", ""), load.Queued)
	}
}
