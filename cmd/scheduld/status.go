package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/printable"
)

func statusCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{Use: "status [NAME]...", Short: "Show jobs, processes and pools, trouble first", ValidArgsFunction: p.complete("job or process", false)}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		status, err := call(p, control.Status, control.StatusRequest{Names: names})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(status)
		}
		return printStatus(status)
	}
	return cmd
}

// verdict names the first few things that are failing.
func verdict(s control.StatusReply) string {
	const shown = 5
	var failing []string
	if s.Cluster != nil && s.Cluster.Error != "" {
		failing = append(failing, "the cluster's database")
	}
	for _, trouble := range s.Daemon.Troubles {
		failing = append(failing, trouble.Part)
	}
	for _, inst := range s.Processes {
		if inst.Failing() {
			failing = append(failing, inst.Label())
		}
	}
	for _, job := range s.Jobs {
		if job.Failing() {
			failing = append(failing, job.Name)
		}
	}
	switch {
	case len(failing) == 0:
		return "nothing is failing"
	case len(failing) > shown:
		return fmt.Sprintf("FAILING: %s and %d more", strings.Join(failing[:shown], ", "), len(failing)-shown)
	}
	return "FAILING: " + strings.Join(failing, ", ")
}

func printStatus(s control.StatusReply) error {
	fmt.Fprintf(stdout, "pid %d, up %s, generation %d\n%s\n", s.Daemon.PID, duration.Rough(time.Since(s.Daemon.Started)), s.Daemon.Generation, verdict(s))
	if s.Daemon.Stopping {
		fmt.Fprintln(stdout, "The daemon is stopping: it starts nothing more, and waits for what still runs.")
	}
	for _, trouble := range s.Daemon.Troubles {
		fmt.Fprintln(stdout, printable.String(trouble.String()))
	}
	var hosts []cluster.Node
	if s.Cluster != nil {
		if hosts = s.Cluster.Nodes; s.Cluster.Error != "" {
			fmt.Fprintln(stdout, printable.String("This is one host's view, and it skips shared jobs: "+s.Cluster.Error))
		}
	}
	return errors.Join(section(hosts, printHosts), section(s.Processes, printInstances), section(s.Jobs, printJobs), section(s.Workers, printWorkers), section(s.Pools, printPools))
}

func printInstances(instances []control.InstanceStatus) error {
	t := newListing("PROCESS", "STATE", "FOR", "PID", "RESTARTS")
	for _, inst := range control.TroubleFirst(instances) {
		pid := "-"
		if inst.PID != 0 {
			pid = strconv.Itoa(inst.PID)
		}
		t.row(tones[inst.Tone()], inst.Note(), inst.Label(), string(inst.State), duration.Rough(time.Since(inst.Since)), pid, strconv.Itoa(inst.Restarts))
	}
	return t.print()
}

func printJobs(jobs []control.JobStatus) error {
	t := newListing("JOB", "STATE", "SCHEDULE", "NEXT", "LAST", "FAILED")
	t.spare = "SCHEDULE"
	for _, job := range control.TroubleFirst(jobs) {
		next, last := "-", "-"
		if job.Next != nil && job.Paused == "" {
			next = relative(*job.Next)
		}
		if job.Last != nil {
			last = string(job.Last.Status) + " " + relative(job.Last.Started)
			if job.Last.Host != "" {
				last += " on " + job.Last.Host
			}
		}
		t.row(tones[job.Tone()], jobNote(job), job.Name, job.State, cmp.Or(job.Schedule, "-"), next, last, fmt.Sprintf("%d/%d", job.Failures, job.Runs))
	}
	return t.print()
}

func jobNote(job control.JobStatus) string {
	switch {
	case job.Paused != "":
		return "paused " + job.Paused
	case job.Batch != nil && job.Batch.Running:
		return batchNote(job)
	case len(job.Running) > 0 && !job.Failing():
		note := "run " + job.Running[0].Label() + " for " + duration.Rough(time.Since(job.Running[0].Started))
		if job.Blocked() {
			note += "; slots are being skipped"
		}
		return note
	case job.Last != nil:
		return cmp.Or(job.Trouble(), job.Last.Error)
	}
	return job.Trouble()
}

func batchNote(job control.JobStatus) string {
	note := job.Batch.Course
	if i := job.Batch.At(); i >= 0 {
		note = job.Batch.Tables[i].String()
	}
	if len(job.Running) > 0 && job.Running[0].Host != "" {
		note = "on " + job.Running[0].Host + ": " + note
	}
	if job.Batch.Hold != "" {
		note += "; " + job.Batch.Hold
	}
	return note
}

func printWorkers(workers []control.WorkersStatus) error {
	t := newTable("TASKS OF", "RUNNING", "QUEUED")
	for _, w := range workers {
		t.row(plain, w.Name, fmt.Sprintf("%d/%d", w.Running, w.Capacity), strconv.Itoa(w.Queued))
	}
	return t.print()
}

func printPools(pools []control.PoolStatus) error {
	t := newListing("POOL", "SERVER", "IN USE", "OPEN", "WAITING")
	t.spare = "SERVER"
	for _, p := range control.TroubleFirst(pools) {
		note := ""
		if p.Full() && len(p.Holders) > 0 {
			note = "full; held longest by " + p.Holders[0].Who
		}
		t.row(tones[p.Tone()], note, p.Name, p.Server, fmt.Sprintf("%d/%d", p.InUse, p.Size), strconv.Itoa(p.Open), strconv.Itoa(p.Waiting))
	}
	return t.print()
}

func printHosts(hosts []cluster.Node) error {
	t := newListing("HOST", "VERSION")
	t.whole = true
	for _, host := range hosts {
		tone, notes := plain, host.Differs
		if len(notes) > 0 {
			tone = unusual
		}
		if host.Self {
			notes = slices.Insert(notes, 0, "this host")
		}
		t.row(tone, strings.Join(notes, "; "), host.Name, host.Version)
	}
	return t.print()
}
