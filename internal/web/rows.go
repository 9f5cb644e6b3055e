package web

import (
	"fmt"
	"slices"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/jobs"
)

func runTone(status jobs.Status) control.Tone {
	switch status {
	case jobs.OK:
		return control.Good
	case jobs.Failed, jobs.TimedOut:
		return control.Bad
	default:
		return control.Unusual
	}
}

// A jobRow is a job, with its charts if it is shown.
type jobRow struct {
	*control.JobStatus
	Strip strip
	Spark spark
}

// State puts a failure before a run that is under way, so that the word agrees with the tone.
func (j jobRow) State() string {
	if j.Failing() && j.Paused == "" {
		return "failing"
	}
	return j.JobStatus.State
}

// Note says what is wrong or unusual.
func (j jobRow) Note() string {
	if j.Paused != "" {
		return "paused " + j.Paused
	}
	if j.Blocked() && !j.Failing() {
		return "slots are being skipped"
	}
	return j.Trouble()
}

// Is reports whether the job is in a state. Unlike with State, it may be in several.
func (j jobRow) Is(state string) bool {
	return state == "failing" && j.Failing() || state == "running" && len(j.Running) > 0 || state == "paused" && j.Paused != ""
}

// Tables returns a few of a batch's tables, from just before the one that it is at.
func (j jobRow) Tables() []event.BatchProgress {
	const most = 4
	all := j.Batch.Tables
	from := max(0, min(j.Batch.At()-1, len(all)-most))
	return all[from:min(from+most, len(all))]
}

type instanceRow struct{ *control.InstanceStatus }

// Down reports whether it stays without a process until someone starts it.
func (i instanceRow) Down() bool {
	return i.State == process.Stopped || i.State == process.Failed || i.State == process.Finished
}

// A processRow sums up the instances of a process. The one in most trouble speaks for all.
type processRow struct {
	instanceRow
	Instances []instanceRow
}

// processRows takes instances in the order of their processes.
func processRows(instances []control.InstanceStatus) (rows []processRow) {
	for i := range instances {
		if i == 0 || instances[i].Name != instances[i-1].Name {
			rows = append(rows, processRow{})
		}
		row := &rows[len(rows)-1]
		row.Instances = append(row.Instances, instanceRow{&instances[i]})
	}
	for i := range rows {
		rows[i].instanceRow = control.TroubleFirst(rows[i].Instances)[0]
	}
	return rows
}

// Label names the whole process, for its buttons.
func (p processRow) Label() string { return p.Name }

// Down reports whether every instance is.
func (p processRow) Down() bool {
	return !slices.ContainsFunc(p.Instances, func(i instanceRow) bool { return !i.Down() })
}

func (p processRow) Ready() (n int) {
	for _, inst := range p.Instances {
		if inst.State == process.Running {
			n++
		}
	}
	return n
}

func (p processRow) AllRestarts() (n int) {
	for _, inst := range p.Instances {
		n += inst.Restarts
	}
	return n
}

func (p processRow) Strip() strip {
	var tones []control.Tone
	for _, inst := range p.Instances[:min(len(p.Instances), stripLength)] {
		tones = append(tones, inst.Tone())
	}
	return newStrip(tones, 0, fmt.Sprintf("%d of %d instances running", p.Ready(), len(p.Instances)))
}
