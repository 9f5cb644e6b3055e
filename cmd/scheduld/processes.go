package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/supervisor"
)

func startCommand(p *paths) *cobra.Command {
	return targetsCommand(p, control.Start, "start", "Start processes and what they need, and wait until they are ready")
}

func stopCommand(p *paths) *cobra.Command {
	return targetsCommand(p, control.Stop, "stop", "Stop processes, and wait until they are gone")
}

func restartCommand(p *paths) *cobra.Command {
	return targetsCommand(p, control.Restart, "restart", "Replace instances one at a time, and halt if one does not become ready")
}

func targetsCommand(p *paths, endpoint control.Endpoint[control.Targets, control.None], verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME[/INDEX]...", Short: short, ValidArgsFunction: p.complete("process", false)}
	all := cmd.Flags().Bool("all", false, verb+" every process")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		if *all == (len(names) > 0) {
			return usagef("name the processes to %s, or else give --all", verb)
		}
		if _, err := call(p, endpoint, control.Targets{Names: names, All: *all}); err != nil {
			return err
		}
		return showInstances(p, names, *asJSON)
	}
	return cmd
}

func showInstances(p *paths, names []string, asJSON bool) error {
	status, err := call(p, control.Status, control.StatusRequest{Names: names})
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(status.Processes)
	}
	return printInstances(status.Processes)
}

func scaleCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{
		Use: "scale NAME COUNT", Short: "Set the number of instances, until the file's count changes",
		Args: cobra.ExactArgs(2), ValidArgsFunction: p.complete("process", true),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		count, err := strconv.Atoi(args[1])
		if err != nil {
			return usagef("the count must be a whole number, not %q", args[1])
		}
		if _, err := call(p, control.Scale, control.ScaleRequest{Name: args[0], Count: count}); err != nil {
			return err
		}
		return showInstances(p, args[:1], *asJSON)
	}
	return cmd
}

func signalCommand(p *paths) *cobra.Command {
	return &cobra.Command{
		Use: "signal NAME[/INDEX] SIGNAL", Short: "Send a signal to the main process of each instance", Example: "  scheduld signal nginx USR1",
		Args: cobra.ExactArgs(2), ValidArgsFunction: p.complete("process", true),
		RunE: func(_ *cobra.Command, args []string) error {
			name, signal := args[0], args[1]
			// kill and supervisorctl take the signal first.
			if _, err := supervisor.ParseSignal(signal); err != nil {
				if _, err := supervisor.ParseSignal(name); err == nil {
					name, signal = signal, name
				}
			}
			_, err := call(p, control.Signal, control.SignalRequest{Names: []string{name}, Signal: signal})
			return err
		},
	}
}
