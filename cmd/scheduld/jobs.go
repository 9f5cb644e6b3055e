package main

import (
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/jobs"
)

func pauseCommand(p *paths) *cobra.Command {
	var request control.PauseRequest
	cmd := switchCommand(p, control.Pause, &request, "pause", "Skip a job's slots and hold its batch, also over restarts")
	cmd.Flags().StringVarP(&request.Reason, "reason", "m", "", "the `TEXT` that status and why will show")
	return cmd
}

func resumeCommand(p *paths) *cobra.Command {
	return switchCommand(p, control.Resume, &control.PauseRequest{}, "resume", "Undo a pause")
}

func switchCommand(p *paths, endpoint control.Endpoint[control.PauseRequest, control.None], request *control.PauseRequest, verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " JOB...", Short: short, ValidArgsFunction: p.complete("job", false)}
	cmd.Flags().BoolVar(&request.All, "all", false, verb+" every job")
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		if request.All == (len(names) > 0) {
			return usagef("name the jobs to %s, or else give --all", verb)
		}
		request.Names, request.By = names, whoAmI()
		_, err := call(p, endpoint, *request)
		return err
	}
	return cmd
}

func whoAmI() string {
	if name := os.Getenv("SUDO_USER"); name != "" {
		return name
	}
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return fmt.Sprintf("user %d", os.Getuid())
}

func cancelCommand(p *paths) *cobra.Command {
	return &cobra.Command{
		Use: "cancel JOB [RUN]", Short: "Stop a job's runs, and wait until they have ended", Args: cobra.RangeArgs(1, 2), ValidArgsFunction: p.complete("job", true),
		RunE: func(_ *cobra.Command, args []string) error {
			runs, err := call(p, control.StopRun, control.StopRunRequest{Job: args[0], Run: strings.Join(args[1:], ""), Firmness: jobs.Cancel})
			if err == nil && len(runs) == 0 {
				return fmt.Errorf("%s is not running", strings.Join(args, " run "))
			}
			for _, run := range runs {
				fmt.Fprintln(stdout, "cancelled run", run)
			}
			return err
		},
	}
}
