package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/ipc"
)

const aboutData = "\n\nDATA is JSON, or else a string. With - it is read from stdin."

func sendCommand(p *paths) *cobra.Command {
	const short = "Send a message to one worker"
	return &cobra.Command{
		Use: "send NAME/INDEX DATA", Short: short, Long: short + "." + aboutData, Args: cobra.ExactArgs(2), ValidArgsFunction: p.complete("process", true),
		RunE: func(_ *cobra.Command, args []string) error {
			_, err := deliver(p, control.Send, control.Message{To: args[0]}, args[1])
			return err
		},
	}
}

func taskCommand(p *paths) *cobra.Command {
	const short = "Hand a task to a free worker, and print its answer"
	cmd := &cobra.Command{Use: "task NAME[/INDEX] DATA", Short: short, Long: short + "." + aboutData, Args: cobra.ExactArgs(2), ValidArgsFunction: p.complete("process", true)}
	timeout := cmd.Flags().String("timeout", "60s", "the `DURATION` after which the task fails, queue time included")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		answer, err := deliver(p, control.Task, control.Message{To: args[0], Timeout: *timeout}, args[1])
		if err != nil {
			return err
		}
		return printJSON(answer)
	}
	return cmd
}

func broadcastCommand(p *paths) *cobra.Command {
	const short = "Send a message to every worker, and wait for each to acknowledge it"
	cmd := &cobra.Command{Use: "broadcast DATA", Short: short, Long: short + "." + aboutData, Args: cobra.ExactArgs(1)}
	var message control.Message
	cmd.Flags().StringVar(&message.To, "to", "", "only the workers of the process `NAME`")
	cmd.Flags().StringVar(&message.Timeout, "timeout", "5s", "the `DURATION` to wait")
	_ = cmd.RegisterFlagCompletionFunc("to", p.complete("process", false))
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		acks, err := deliver(p, control.Broadcast, message, args[0])
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(acks)
		case len(acks.Acked) > 0:
			fmt.Fprintln(stdout, "acknowledged by", strings.Join(acks.Acked, ", "))
		}
		switch {
		case len(acks.Missing) > 0:
			return fmt.Errorf("not acknowledged by %s", strings.Join(acks.Missing, ", "))
		case len(acks.Acked) == 0:
			return errors.New("no worker is running to take it")
		}
		return err
	}
	return cmd
}

func deliver[Out any](p *paths, endpoint control.Endpoint[control.Message, Out], message control.Message, argument string) (out Out, err error) {
	data := []byte(argument)
	if argument == "-" {
		if data, err = io.ReadAll(io.LimitReader(os.Stdin, ipc.MaxData+1)); err != nil {
			return out, err
		}
	}
	switch message.Data = data; {
	case len(data) > ipc.MaxData:
		return out, usagef("the data does not fit in a message of 16 MiB")
	case !utf8.Valid(data):
		return out, usagef("the data is not UTF-8 text: encode it, with base64 for one")
	case !json.Valid(data):
		message.Data, _ = json.Marshal(string(data)) // a string always encodes
	}
	return call(p, endpoint, message)
}
