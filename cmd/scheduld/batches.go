package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/scheduld/scheduld/internal/batches"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/printable"
)

func throttleCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{
		Use: "throttle JOB [RATE | KEY=VALUE]...", Short: "Show or change a batch's limits, also while it runs",
		Long:    "Show or change a batch's limits, also while it runs. A change holds until --reset. Outside a cluster it also ends with the daemon.",
		Example: "  scheduld throttle purge 5000\n  scheduld throttle purge --concurrency 2 --max-lag 5s\n  scheduld throttle purge --reset",
		Args:    cobra.MinimumNArgs(1), ValidArgsFunction: p.complete("job", true),
	}
	var request control.ThrottleRequest
	flags := cmd.Flags()
	rate := flags.Float64("max-rate", 0, "`ROWS` a second; 0 for no limit")
	concurrency := flags.Int("concurrency", 0, "`CELLS` at once")
	threads := flags.Int("max-threads-running", 0, "hold while the server runs over `N` statements; 0 for no limit")
	flags.StringVar(&request.MaxLag, "max-lag", "", "hold while a replica is over this `DURATION` behind")
	flags.BoolVar(&request.Reset, "reset", false, "go back to the configuration's limits")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "rate" {
			return "max-rate"
		}
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		for _, setting := range args[1:] {
			key, value, named := strings.Cut(setting, "=")
			if !named {
				key, value = "max-rate", setting
			}
			if err := flags.Set(key, value); err != nil {
				return usagef("%s is neither a rate nor a limit such as concurrency=2", strconv.Quote(setting))
			}
		}
		request.Job = args[0]
		request.MaxRate, request.Concurrency = ifGiven(flags, "max-rate", rate), ifGiven(flags, "concurrency", concurrency)
		request.MaxThreadsRunning = ifGiven(flags, "max-threads-running", threads)
		limits, err := call(p, control.Throttle, request)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(limits)
		}
		_, err = fmt.Fprintf(stdout, "%s: %s\n", request.Job, limits)
		return err
	}
	return cmd
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value *T) *T {
	if flags.Changed(name) {
		return value
	}
	return nil
}

func (r *runner) dryRun() error {
	client, err := r.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() {
		select {
		case <-r.signals:
			cancel(exitError(exitInterrupted))
		case <-ctx.Done():
		}
	}()
	reply, err := control.DryRun.Call(ctx, client, r.request)
	switch {
	case err != nil:
		return err
	case r.asJSON:
		return printJSON(reply)
	}
	fmt.Fprintf(stdout, "%s: %s\n", r.request.Job, printable.String(reply.Note))
	for _, t := range reply.Tables {
		if t.Table != "" {
			fmt.Fprintln(stdout, printable.String(fmt.Sprintf("%s: %d rows, by the key (%s)", t.Table, t.Rows, strings.Join(t.Key, ", "))))
		}
		for _, sql := range t.SQL {
			printQuoted(strings.Split(strings.TrimSpace(sql), "\n"))
		}
	}
	say("This was a dry run: nothing has changed.")
	return nil
}

// findFailures reads the ledger itself if no daemon runs.
func findFailures(p *paths, job string) ([]batches.Failure, error) {
	failures, err := call(p, control.Failures, job)
	if dir, _ := p.stateDir(); errors.Is(err, control.ErrNoDaemon) {
		stored := batches.New(dir)
		defer stored.Close()
		return stored.Failures(context.Background(), job, false)
	}
	return failures, err
}

func printFailures(failures []batches.Failure) error {
	t := newTable("LEFT TO RETRY IN", "KEY", "ROWS", "")
	for _, f := range failures {
		t.row(plain, f.Table, f.Key, humanize.Comma(f.Rows), f.Error)
	}
	return t.print()
}
