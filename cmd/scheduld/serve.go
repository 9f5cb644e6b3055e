package main

import (
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/master"
)

func serveCommand(p *paths) *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Run the daemon, in the foreground", Args: cobra.NoArgs,
		Long: `Run the daemon, in the foreground, with its log on stdout.

HUP reloads the configuration. TERM and INT stop the daemon in order; a second
one kills what is left.`,
		RunE: func(*cobra.Command, []string) error {
			signals := notify(master.Signals...)
			c, err := p.load(config.Load)
			if err != nil {
				return err
			}
			m, err := p.openMaster(c, "")
			if err != nil {
				return err
			}
			return m.Run(signals)
		},
	}
}

func (p *paths) openMaster(c *config.Config, foreground string) (*master.Master, error) {
	dir, err := p.stateDir()
	if err != nil {
		return nil, err
	}
	return master.Open(master.Options{Config: c, StateDir: dir, Version: version(), Foreground: foreground})
}

func notify(which ...os.Signal) chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, which...)
	return signals
}
