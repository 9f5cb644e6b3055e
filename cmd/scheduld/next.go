package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/scheduler"
)

const maxNext = 100_000

func nextCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{
		Use: "next [JOB]", Short: "Show when jobs, or a cron expression, fire next", Args: cobra.MaximumNArgs(1),
		Example:           `  scheduld next report -n 3` + "\n" + `  scheduld next --cron "30 2 * * *" --timezone Europe/Berlin --from 2030-03-30T00:00:00Z`,
		ValidArgsFunction: p.complete("job", true),
	}
	cron := cmd.Flags().String("cron", "", "a cron `EXPRESSION`, in place of a job")
	zone := cmd.Flags().String("timezone", "", "the `ZONE` of --cron (default: the host's)")
	from := cmd.Flags().String("from", "", "show slots after this `TIME` (default: now)")
	n := cmd.Flags().IntP("count", "n", 0, "show `N` slots (default: 5, or 1 of each job)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		hasCron := cmd.Flags().Changed("cron")
		switch {
		case hasCron && len(args) > 0:
			return usagef("give a job or --cron, not both")
		case !hasCron && *zone != "":
			return usagef("--timezone goes with --cron; a job has its own zone")
		case *n < 1 && cmd.Flags().Changed("count") || *n > maxNext:
			return usagef("-n must be from 1 to %d", maxNext)
		}

		var when config.When
		var c *config.Config
		if hasCron {
			when, err = cronSchedule(*cron, *zone)
		} else if c, err = p.load(config.LoadSchedules); err == nil {
			when, err = jobSchedule(c, args)
		}
		if err != nil {
			return err
		}
		start, err := parseTime(*from, when.Zone)
		switch {
		case err != nil:
			return usagef("--from: %w", err)
		case when.Schedule != nil:
			found := slots(when, start, cmp.Or(*n, 5))
			if len(found) == 0 && len(args) > 0 {
				say("%s has no slot left: it fires once, %s", args[0], when.Text)
			}
			return printSlots(found, *asJSON)
		case *asJSON:
			return printJSON(upcomingSlots(c, start, cmp.Or(*n, 1)))
		}
		return printUpcoming(upcomingSlots(c, start, cmp.Or(*n, 1)))
	}
	return cmd
}

func cronSchedule(expression, zoneName string) (config.When, error) {
	zone, err := time.Local, error(nil)
	if zoneName != "" {
		if zone, err = scheduler.LoadZone(zoneName); err != nil {
			return config.When{}, usagef("--timezone: %w", err)
		}
	}
	cron, err := scheduler.ParseCron(expression, zone)
	if err != nil {
		return config.When{}, usagef("--cron: %w", err)
	}
	return config.When{Schedule: cron, Zone: cron.Location()}, nil
}

// jobSchedule returns that of the named job, or with no name only the file's zone.
func jobSchedule(c *config.Config, args []string) (config.When, error) {
	if len(args) == 0 {
		return config.When{Zone: c.Zone}, nil
	}
	switch job := c.Job(args[0]); {
	case job == nil:
		return config.When{}, control.UsageError{Err: c.NoSuch("job", args[0])}
	case job.When.After != nil:
		return config.When{}, fmt.Errorf("%s fires once, %s from the daemon's start; status shows when that is", job.Name, job.When.Text)
	case job.When.Schedule == nil:
		return config.When{}, fmt.Errorf("%s has no schedule, and runs on request", job.Name)
	default:
		return job.When, nil
	}
}

// parseTime reads RFC 3339, or a local date or time. Empty text is now.
func parseTime(text string, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Now(), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil && t.Year() >= 1970 && t.Year() < 2262 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time from 1970 to 2261, such as 2030-01-31T09:00:00Z or 2030-01-31", text)
}

func slots(when config.When, from time.Time, n int) []time.Time {
	found := []time.Time{}
	for when.Schedule != nil && len(found) < n {
		if from = when.Schedule.Next(from); from.IsZero() {
			break
		}
		found = append(found, from.In(when.Zone))
	}
	return found
}

func printSlots(slots []time.Time, asJSON bool) error {
	if asJSON {
		return printJSON(slots)
	}
	if isTerminal(os.Stdout) {
		t := newTable("NEXT", "")
		for _, slot := range slots {
			t.row(plain, calendar(slot), relative(slot))
		}
		return t.print()
	}
	out := bufio.NewWriter(os.Stdout)
	for _, slot := range slots {
		fmt.Fprintln(out, slot.Format(time.RFC3339Nano))
	}
	return out.Flush()
}
