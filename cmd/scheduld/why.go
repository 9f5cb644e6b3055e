package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/printable"
)

func whyCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{
		Use: "why NAME", Short: "Say in plain sentences what a job or a process is doing, and what holds it up",
		Args: cobra.ExactArgs(1), ValidArgsFunction: p.complete("job or process", true),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		reply, err := call(p, control.Why, control.WhyRequest{Name: args[0]})
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(reply)
		}
		for _, reason := range reply.Reasons {
			fmt.Fprintln(stdout, printable.String(reason.Text))
			printQuoted(reason.Output)
		}
		return nil
	}
	return cmd
}
