package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/batches"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/jobs"
)

func historyCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{
		Use: "history [JOB [RUN]]", Short: "Show past runs, newest first, or one run with the end of its output",
		Example: "  scheduld history --failed --since 12h\n  scheduld history report -n 1 --output",
		Args:    cobra.MaximumNArgs(2), ValidArgsFunction: p.complete("job", true),
	}
	var q history.Query
	cmd.Flags().IntVarP(&q.Limit, "limit", "n", history.DefaultLimit, "show up to `N` runs")
	failed := cmd.Flags().Bool("failed", false, "only runs that did not succeed; for a batch, also what it has left to retry")
	statuses := cmd.Flags().StringSlice("status", nil, "only runs with this `STATUS`: ok, failed, timeout, cancelled, interrupted")
	since := cmd.Flags().String("since", "", "only runs that began at or after this `TIME`, or this long ago")
	until := cmd.Flags().String("until", "", "only runs that began before this `TIME`, or this long ago")
	withOutput := cmd.Flags().BoolP("output", "o", false, "show the end of each run's output")
	cmd.Flags().BoolVar(&q.Local, "local", false, "in a cluster, only this host's runs, which need no database")
	asJSON := jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("failed", "status")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if q.Jobs = args[:min(len(args), 1)]; len(args) == 2 {
			q.Run, *withOutput = args[1], true
		}
		for _, status := range *statuses {
			q.Statuses = append(q.Statuses, jobs.Status(status))
		}
		if *failed {
			q.Statuses = jobs.Endings[1:]
		}
		if q.Since, err = parsePast("--since", *since); err != nil {
			return err
		}
		if q.Until, err = parsePast("--until", *until); err != nil {
			return err
		}
		q.NoOutput = !*withOutput && !*asJSON
		runs, err := findRuns(p, q)
		var left []batches.Failure
		if err == nil && *failed && len(args) == 1 {
			left, err = findFailures(p, args[0])
		}
		if len(left) == batches.MaxListed {
			say("Only the first %d failed chunks and rows are listed.", len(left))
		}
		switch {
		case err != nil:
			return err
		case q.Run != "" && len(runs) == 0:
			return fmt.Errorf("the history of %s has no run %s that has ended", args[0], q.Run)
		case *asJSON:
			return printJSON(withFailures(runs, left))
		}
		return errors.Join(printRuns(runs, *withOutput), section(left, printFailures))
	}
	return cmd
}

type failedRun struct {
	history.Run
	Failed []batches.Failure `json:"failed,omitempty"`
}

// withFailures gives the newest run what its batch has left to retry.
func withFailures(runs []history.Run, left []batches.Failure) []failedRun {
	all := make([]failedRun, max(len(runs), min(len(left), 1)))
	for i, run := range runs {
		all[i].Run = run
	}
	if len(left) > 0 {
		all[0].Failed = left
	}
	return all
}

func parsePast(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := duration.Parse(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	t, err := parseTime(text, time.Local)
	if err != nil {
		return t, usagef("%s: %w, nor a duration such as 12h", flag, err)
	}
	return t, nil
}

// findRuns reads the file itself if no daemon runs.
func findRuns(p *paths, q history.Query) ([]history.Run, error) {
	runs, err := call(p, control.History, q)
	if dir, _ := p.stateDir(); errors.Is(err, control.ErrNoDaemon) {
		if _, missing := os.Stat(history.Path(dir)); missing == nil {
			stored := history.Look(dir)
			defer stored.Close()
			return stored.Find(context.Background(), q)
		}
	}
	return runs, err
}

func printRuns(runs []history.Run, withOutput bool) error {
	if len(runs) == 0 {
		say("No stored run matches.")
		return nil
	}
	t := newListing("STARTED", "JOB", "STATUS", "TOOK", "RUN")
	t.whole = withOutput
	for _, run := range runs {
		tone, note := plain, cmp.Or(run.Error, run.Note)
		if run.Status != jobs.OK {
			tone = bad
		}
		if run.Rows != nil {
			note = strings.TrimSuffix(event.CountRows(*run.Rows)+"; "+note, "; ")
		}
		took := duration.Rough(run.Duration())
		if run.Status == jobs.Interrupted && run.DurationMS == 0 {
			took = "-" // a crash left no duration
		}
		t.row(tone, note, run.Started.Local().Format(time.DateTime), run.Job, string(run.Status), took, control.ActiveRun{Run: run.Run, Host: run.Host}.Label())
		if withOutput {
			t.quote(run.Output)
		}
	}
	return t.print()
}
