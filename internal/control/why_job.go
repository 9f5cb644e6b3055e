package control

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
)

func (x *explainer) job(job JobStatus, defined *config.Job) {
	if job.Paused != "" {
		x.sayf("%s was paused %s", job.Name, job.Paused)
		x.sayf(`Its slots are skipped until "scheduld resume %s"`, job.Name)
	}
	x.activeRuns(job, defined)
	if job.Batch != nil {
		x.batch(job.Name, job.Batch)
	}
	switch {
	case job.Last != nil:
		x.lastRun(job)
	case len(job.Running) > 0:
	case x.current.History:
		x.sayf("%s has not run yet", job.Name)
	default:
		x.sayf("%s has not run since the daemon started, and no history is kept", job.Name)
	}
	if job.Overdue {
		x.sayf("It is overdue: no run has succeeded within %s, its expect_success_within", duration.Format(job.within))
	}
	if skip := job.LastSkip; skip != nil && job.Paused == "" {
		x.sayf("It skipped %s, the last %s ago: %s", english.Plural(job.Skipped, "slot", ""), since(skip.Slot), skip.Reason)
	}
	if job.Missed > 0 {
		x.sayf("It missed %s while the daemon was down, suspended or overloaded, or the clock jumped", english.Plural(job.Missed, "slot", ""))
	}
	for _, warning := range x.current.Warnings(func(name string) bool { return name == job.Name }) {
		x.sayf("It cannot start as things are: %v", warning.Err)
	}
	if name := defined.Workers(); name != "" {
		x.workers(name)
	}
	x.pools(defined.Pools())
	x.nextRun(job, defined)
}

func (x *explainer) batch(name string, b *BatchStatus) {
	if b.Running {
		x.sayf("The run %s, with %s at work on chunks of %d rows", b.Course, english.Plural(b.InFlight, "cell", ""), b.ChunkSize)
		if i := b.At(); i >= 0 {
			x.sayf("It is at table %d of %d, %s", i+1, len(b.Tables), b.Tables[i])
		}
		if b.Hold != "" {
			x.sayf("It is held: %s", b.Hold)
		}
	}
	if b.Limits.ByHand {
		x.sayf(`Its limits were set by hand (%s); "scheduld throttle %s --reset" undoes that`, b.Limits, name)
	}
}

func (x *explainer) activeRuns(job JobStatus, defined *config.Job) {
	if len(job.Running) == 0 {
		return
	}
	oldest := job.Running[0]
	if x.sayf("Run %s has been going for %s", oldest.Label(), since(oldest.Started)); len(job.Running) > 1 {
		x.sayf("%d runs are under way in all", len(job.Running))
	}
	limit := "it has no timeout"
	if defined.Timeout > 0 {
		limit = "its timeout is " + duration.Format(defined.Timeout)
	}
	switch {
	case job.Queued:
		x.sayf(`It blocks a run that is queued behind it; %s, and "scheduld cancel %s" stops it`, limit, job.Name)
	case defined.Overlap == jobs.OverlapSkip:
		x.sayf(`It blocks new runs, as overlap is "skip"; %s, and "scheduld cancel %s" stops it`, limit, job.Name)
	}
	x.quote("Its output so far ends with:", cmp.Or(x.History.Tail(oldest.Run), x.Recent.LastWords(event.Source{Job: job.Name, Run: oldest.Run})))
}

func (x *explainer) lastRun(job JobStatus) {
	last := job.Last
	took := duration.Rough(time.Duration(last.DurationMS * float64(time.Millisecond)))
	if last.Status == jobs.OK {
		x.sayf("The last run of %s, %s, began %s ago and succeeded in %s", job.Name, last.Label(), since(last.Started), took)
		return
	}
	ending := fmt.Sprintf("ended as %s: %s", last.Status, last.Error)
	switch { // the error may say it all
	case strings.HasPrefix(last.Error, string(last.Status)+" ") && last.Status != jobs.Failed:
		ending = "was " + last.Error
	case last.Status == jobs.TimedOut && strings.HasPrefix(last.Error, "timed out"):
		ending = last.Error
	}
	x.sayf("The last run of %s, %s, began %s ago and %s", job.Name, last.Label(), since(last.Started), Brief(ending, 500))
	if output := x.Recent.LastWords(event.Source{Job: job.Name, Run: last.Run}); output != "" {
		x.quote("Its output ended with:", output)
	} else if x.current.History && last.Status != jobs.Interrupted && (last.Host != "" || last.Started.Before(x.Started)) {
		x.sayf(`"scheduld history %s %s" shows the end of its output`, job.Name, last.Run)
	}
	if job.LastSuccess != nil {
		x.sayf("The last success was %s ago", since(*job.LastSuccess))
	}
}

func (x *explainer) nextRun(job JobStatus, defined *config.Job) {
	switch {
	case x.Stopping.Err() != nil:
		return
	case job.Next != nil:
		x.sayf("Its next slot is in %s, at %s (%s)", until(*job.Next), job.Next.Format("2006-01-02 15:04:05 MST"), job.Schedule)
	case job.Schedule == "":
		x.sayf(`It has no schedule: it runs on "scheduld run %s", or as an alert`, job.Name)
	default:
		x.sayf("It has no slot left (%s)", job.Schedule)
	}
	if defined.Jitter > 0 {
		x.sayf("Jitter delays each slot by up to %s", duration.Format(defined.Jitter))
	}
}

func (x *explainer) cluster(hosts *ClusterStatus, shared bool) {
	switch {
	case hosts == nil:
	case !shared:
		x.sayf("It runs on each host; this is about %s", x.Cluster.Node())
	case hosts.Error != "":
		x.sayf("%s skips its slots, and cannot tell what other hosts do: %s", x.Cluster.Node(), hosts.Error)
	default:
		x.sayf("Each slot runs on one of %s", english.Plural(len(hosts.Nodes), "host", ""))
		for _, node := range hosts.Nodes {
			for _, difference := range node.Differs {
				x.sayf("%s is out of step: %s", node.Name, difference)
			}
		}
	}
}
