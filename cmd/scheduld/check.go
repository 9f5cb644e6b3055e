package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/pool"
)

type checkReport struct {
	Config    string            `json:"config"`
	Jobs      []upcoming        `json:"jobs"`
	Processes []string          `json:"processes"`
	Pools     []connectionCheck `json:"pools,omitempty"`
	Batches   []connectionCheck `json:"batches,omitempty"`
	Warnings  []string          `json:"warnings"`
}

// upcoming is a job and its next slots.
type upcoming struct {
	Name     string      `json:"name"`
	Schedule string      `json:"schedule"`
	Next     []time.Time `json:"next"`
}

func checkCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Validate the configuration, and show next firings", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	connect := cmd.Flags().Bool("connect", false, "try the pools too, and check the tables of each batch with delete_source")
	cmd.RunE = func(*cobra.Command, []string) error {
		c, err := p.load(config.Load)
		if err != nil {
			return err
		}
		report := checkReport{Config: c.Path, Jobs: upcomingSlots(c, time.Now(), 1), Processes: append([]string{}, c.Names("process")...), Warnings: []string{}}
		selectAll := func(string) bool { return true }
		for _, warning := range slices.Concat(c.Warnings(selectAll), c.ListWithheldVariables(selectAll), c.ListEnvFileWarnings()) {
			report.Warnings = append(report.Warnings, warning.String())
		}
		var connectErr error
		if *connect {
			report.Pools, connectErr = tryPools(c.Pools)
		}
		if *connect && connectErr == nil {
			report.Batches, connectErr = checkArchives(c)
		}
		if *asJSON {
			return errors.Join(printJSON(report), connectErr)
		}
		if err := printUpcoming(report.Jobs); err != nil {
			return err
		}
		for _, warning := range report.Warnings {
			say("warning: %s", warning)
		}
		fmt.Fprintf(stdout, "%s is valid: %s\n", c.Path, event.Inventory(len(c.Jobs), len(c.Processes)))
		for _, p := range report.Pools {
			if p.Error == "" {
				fmt.Fprintf(stdout, "pool %s answers\n", p.Name)
			}
		}
		for _, b := range report.Batches {
			if b.Error == "" {
				fmt.Fprintf(stdout, "job %s can archive its tables\n", b.Name)
			}
		}
		return connectErr
	}
	return cmd
}

type connectionCheck struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
}

func tryPools(configs []pool.Config) ([]connectionCheck, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	checks, failures := make([]connectionCheck, len(configs)), make([]error, len(configs))
	var tries sync.WaitGroup
	for i, c := range configs {
		tries.Go(func() {
			p, err := pool.Open(c)
			if err == nil {
				defer p.Close()
				err = p.Ping(ctx)
			}
			checks[i].Name, failures[i] = c.Name, err
			if err != nil {
				checks[i].Error = err.Error()
			}
		})
	}
	tries.Wait()
	return checks, errors.Join(failures...)
}

// checkArchives runs the checks that precede the first change of each batch with delete_source.
func checkArchives(c *config.Config) (checks []connectionCheck, err error) {
	const timeoutPerJob = time.Minute
	var pools pool.Registry
	defer pools.Close()
	if err := pools.Apply(c.Pools); err != nil {
		return nil, err
	}
	for _, job := range c.Jobs {
		b := job.Batch
		if b == nil || !b.DeleteSource {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeoutPerJob)
		rejection := action.Batch{Spec: b.Spec, Pools: &pools, Source: b.Source, Target: b.Target}.CheckTables(ctx, job.Name)
		cancel()
		check := connectionCheck{Name: job.Name}
		if rejection != nil {
			check.Error = rejection.Error()
			err = errors.Join(err, fmt.Errorf("job %s: %w", job.Name, rejection))
		}
		checks = append(checks, check)
	}
	return checks, err
}

func upcomingSlots(c *config.Config, from time.Time, n int) []upcoming {
	all := make([]upcoming, len(c.Jobs))
	for i, job := range c.Jobs {
		all[i] = upcoming{job.Name, job.When.Text, slots(job.When, from, n)}
	}
	return all
}

func printUpcoming(jobs []upcoming) error {
	if len(jobs) == 0 {
		return nil
	}
	t := newTable("JOB", "SCHEDULE", "NEXT", "")
	for _, job := range jobs {
		if len(job.Next) == 0 {
			t.row(plain, job.Name, cmp.Or(job.Schedule, "on request"), "-", "")
		}
		for _, slot := range job.Next {
			t.row(plain, job.Name, job.Schedule, calendar(slot), relative(slot))
		}
	}
	return t.print()
}
