package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/internal/importers/crontab"
	"github.com/scheduld/scheduld/internal/importers/supervisord"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Turn crontabs or supervisord files into a configuration",
		Long: `Prints the configuration on stdout, and names what did not carry over on stderr.
It starts nothing and changes no file. A FILE of - is standard input.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef(`say what to import: "scheduld import crontab FILE" or "scheduld import supervisord FILE"`)
		},
	}
	cmd.AddCommand(importCrontabCommand(), importSupervisordCommand())
	return cmd
}

func importCrontabCommand() *cobra.Command {
	var opts crontab.Options
	cmd := &cobra.Command{
		Use:   "crontab [--system] FILE...",
		Short: "Turn crontabs into jobs",
		Example: `  crontab -l | scheduld import crontab - > scheduld.toml
  scheduld import crontab --system /etc/crontab /etc/cron.d/* > scheduld.toml`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, names []string) error {
			if opts.System && opts.User != "" {
				return usagef("each line of a system crontab names its user: leave out --user or --system")
			}
			return printImport(names, func(sources []importers.Source) (importers.Result, error) { return crontab.Import(sources, opts) })
		},
	}
	cmd.Flags().BoolVar(&opts.System, "system", false, "each line names its user, as in /etc/crontab and /etc/cron.d")
	cmd.Flags().StringVar(&opts.User, "user", "", "the `NAME` of the crontab's owner (default: you, or the name of a file in /var/spool/cron)")
	return cmd
}

func importSupervisordCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "supervisord FILE...",
		Short:   "Turn supervisord's programs into processes",
		Example: "  scheduld import supervisord /etc/supervisor/supervisord.conf > scheduld.toml",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(_ *cobra.Command, names []string) error { return printImport(names, supervisord.Import) },
	}
}

func printImport(names []string, convert func([]importers.Source) (importers.Result, error)) error {
	sources, err := importers.ReadAll(names)
	if err != nil {
		return err
	}
	result, err := convert(sources)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(result.TOML)
	for _, note := range result.Notes {
		say("%s", note)
	}
	return err
}
