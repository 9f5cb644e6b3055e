package control

import (
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
)

// InstanceStatus is the state of one instance of a process.
type InstanceStatus struct {
	Name     string        `json:"name"`
	Instance int           `json:"instance"`
	State    process.State `json:"state"`
	Since    time.Time     `json:"since"`
	PID      int           `json:"pid"`
	Restarts int           `json:"restarts"`
	// Failures counts those in a row.
	Failures  int        `json:"failures"`
	LastExit  string     `json:"last_exit,omitempty"`
	RestartAt *time.Time `json:"restart_at,omitempty"`
	WaitsFor  string     `json:"waits_for,omitempty"`
	// Outdated says that it follows an earlier definition.
	Outdated bool `json:"outdated,omitempty"`
	Rolling  bool `json:"rolling,omitempty"`
}

// Failing reports whether the instance has given up, is in a crash loop, or was left behind by a roll that halted.
func (i InstanceStatus) Failing() bool {
	return i.State == process.Failed || i.State == process.Backoff || i.Failures > 1 && i.State.Alive() || i.Outdated && !i.Rolling
}

// Note says what is wrong or unusual.
func (i InstanceStatus) Note() string {
	switch {
	case i.WaitsFor != "":
		return "needs " + i.WaitsFor
	case i.RestartAt != nil:
		return "starts in " + until(*i.RestartAt) + "; " + i.LastExit
	case i.Outdated && i.Rolling:
		return "waits its turn in a roll"
	case i.Outdated:
		return "follows an earlier definition, as a roll halted"
	case i.Failures > 0:
		return i.LastExit
	}
	return ""
}

// Label returns "NAME/INDEX".
func (i InstanceStatus) Label() string {
	return event.Source{Process: i.Name, Instance: i.Instance}.Label()
}

// WorkersStatus counts the tasks of a process.
type WorkersStatus struct {
	Name     string `json:"name"`
	Capacity int    `json:"capacity"`
	Running  int    `json:"running"`
	Queued   int    `json:"queued"`
}

func instanceStatus(p process.Snapshot, inst process.Instance) InstanceStatus {
	status := InstanceStatus{
		Name: p.Definition.Name, Instance: inst.Index, State: inst.State, Since: inst.Since, PID: inst.PID,
		Restarts: inst.Restarts, Failures: inst.Failures, RestartAt: optional(inst.RestartAt), Outdated: inst.Outdated, Rolling: p.Rolling,
	}
	if inst.LastExit != nil {
		status.LastExit = inst.LastExit.Cause()
	}
	if inst.State == process.Waiting {
		status.WaitsFor = p.WaitsFor
	}
	return status
}
