package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/control"
)

func logsCommand(p *paths) *cobra.Command {
	cmd := &cobra.Command{Use: "logs [NAME]...", Short: "Show recent events and output, and follow new ones", ValidArgsFunction: p.complete("job or process", false)}
	var request control.LogsRequest
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, "keep showing new lines")
	cmd.Flags().IntVarP(&request.Lines, "lines", "n", 100, "show the last `N` lines")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		request.Names, request.Text, request.Colour = names, !*asJSON, wantsColour()
		client, err := p.client()
		if err != nil {
			return err
		}
		lines, err := control.Logs.Open(context.Background(), client, request)
		if err != nil {
			return err
		}
		defer lines.Close()
		if _, err = io.Copy(os.Stdout, lines); request.Follow && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)) {
			say("The daemon has stopped.")
			return nil
		}
		return err
	}
	return cmd
}
