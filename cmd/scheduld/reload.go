package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/control"
)

func reloadCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{
		Use: "reload", Short: "Load the configuration again, and wait for the result", Args: cobra.NoArgs,
		Long: `Load the configuration again. If anything in it is wrong, nothing changes and the
exit status is 2. Changed processes are rolled; if a roll halts, the status is 1.`,
	}
	var request control.ReloadRequest
	cmd.Flags().BoolVar(&request.Force, "force", false, "accept a configuration that looks empty or cut short")
	cmd.Flags().BoolVar(&request.NoWait, "no-wait", false, "do not wait for rolls")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		reply, err := call(p, control.Reload, request)
		if err != nil {
			return err
		}
		for _, warning := range reply.Warnings {
			say("warning: %s", warning)
		}
		if *asJSON {
			err = printJSON(reply)
		} else {
			fmt.Fprintln(stdout, reply.String())
		}
		if reply.Error != "" {
			return errors.New(reply.Error)
		}
		return err
	}
	return cmd
}
