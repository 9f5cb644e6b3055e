package config

import (
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/scheduler"
)

func (l *loader) job(n node) *Job {
	keys := decodeTable[jobKeys](n)
	job := &Job{
		Name: n.name(), When: l.when(n, keys), Action: l.action(n, keys), LogFiles: logFiles(n, &keys.commandKeys),
		Overlap: jobs.Overlap(keys.Overlap), Timeout: time.Duration(keys.Timeout), StopTimeout: time.Duration(keys.StopTimeout),
		Retries: keys.Retries, RetryDelay: time.Duration(keys.RetryDelay), Idempotent: keys.Idempotent,
		Jitter: time.Duration(keys.Jitter), CatchUp: keys.CatchUp, Quiet: keys.Quiet,
		Remember: keys.CatchUp || n.has("cron") || n.has("at"), Shared: l.config.Cluster != Cluster{} && !keys.EachHost,
		Alerts: Alerts{OnFailure: l.alertOnFailure(n, keys.OnFailure), OnSuccess: keys.OnSuccess, ExpectSuccessWithin: time.Duration(keys.ExpectSuccessWithin)},
	}
	if n.at("batch").table() != nil {
		l.makeBatch(job, n, keys)
	}
	if keys.Every > 0 && keys.Jitter > keys.Every {
		n.at("jitter").failf("is longer than the period, so runs would overtake each other: use %s or less", duration.Format(time.Duration(keys.Every)))
	}
	return job
}

func (l *loader) when(n node, keys *jobKeys) When {
	kind := n.oneOf("schedule", "every", "cron", "after", "at")
	n.only(n.has("every"), "every", "offset")
	n.only(n.has("cron") || n.has("at"), "cron or at", "timezone")
	n.only(kind != "" || keys.Jitter == 0, "a schedule", "jitter")
	n.only(kind != "" && kind != "after" || !keys.CatchUp, "every, cron or at", "catch_up")

	when := When{Zone: l.zone(n.at("timezone"), keys.Timezone)}
	switch kind {
	case "every":
		period, offset := time.Duration(keys.Every), time.Duration(keys.Offset)
		interval, err := scheduler.Every(period, offset)
		if err != nil && !n.at("every").faulted() {
			n.at("offset").failf("%v", err)
		}
		when.Schedule, when.Text = interval, "every "+duration.Format(period)
		if offset > 0 {
			when.Text += " + " + duration.Format(offset)
		}
	case "cron":
		cron, err := scheduler.ParseCron(keys.Cron, when.Zone)
		if err != nil {
			n.at("cron").failf("%v", err)
			break
		}
		when.Text = strings.Join(strings.Fields(keys.Cron), " ")
		if cron.Location() == when.Zone && when.Zone != time.Local {
			when.Text += " " + when.Zone.String()
		}
		when.Schedule, when.Zone = cron, cron.Location()
	case "after":
		when.After = new(time.Duration(keys.After))
		when.Text = "after " + duration.Format(*when.After)
	case "at":
		at := keys.At.in(when.Zone)
		when.Schedule, when.Text = scheduler.At(at), "at "+at.Format(time.RFC3339Nano)
	}
	return when
}
