package main

import (
	"fmt"

	mangocobra "github.com/muesli/mango-cobra"
	"github.com/muesli/roff"
	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/config"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of the configuration, for editors", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return printJSON(config.Schema()) },
	}
}

func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use: "manual", Short: "Print the manual page, in roff", Args: cobra.NoArgs, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			page, err := mangocobra.NewManPage(1, cmd.Root())
			if err != nil {
				return err
			}
			page.WithSection("Files", "/etc/scheduld/scheduld.toml is the system's configuration, and /var/lib/scheduld its state.\n"+
				"/usr/share/doc/scheduld holds the whole manual; configuration.md there lists every key.")
			_, err = fmt.Fprintln(stdout, page.Build(roff.NewDocument()))
			return err
		},
	}
}
