// Command scheduld runs an application's background work: timers, cron jobs,
// long-lived processes and batches over big tables.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	_ "time/tzdata" // for hosts that have no zone files

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/printable"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitNoDaemon    = 3
	exitInterrupted = 130
)

// An exitError ends the program with that status, and prints nothing.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func usagef(format string, args ...any) error {
	return control.UsageError{Err: fmt.Errorf(format, args...)}
}

func main() {
	runtime.MemProfileRate = 0 // nothing reads that profile, and its table takes over a megabyte
	// A crash would exit 2, which tells a service manager that starting again is no use.
	debug.SetTraceback("crash")
	// Cobra does not mark its own errors: those are the ones that come before a command runs.
	root, parsed := rootCommand(), false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups()
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		err, parsed = stdout.close(), true
	}
	if err == nil {
		return
	}
	if code, ok := errors.AsType[exitError](err); ok {
		os.Exit(int(code))
	}
	if !parsed {
		err = usagef("%w\nUsage: %s\nSee %s --help", err, cmd.UseLine(), cmd.CommandPath())
	}
	prefix := "scheduld: "
	if _, ok := errors.AsType[config.Problems](err); ok {
		prefix = "" // editors jump to a line that starts with file:line
	}
	_, _ = os.Stderr.Write(printable.Lines([]byte(prefix + err.Error())))
	os.Exit(exitStatus(err))
}

func exitStatus(err error) int {
	_, badConfig := errors.AsType[config.Problems](err)
	_, badUsage := errors.AsType[control.UsageError](err)
	switch {
	case badConfig || badUsage:
		return exitUsage
	case errors.Is(err, control.ErrNoDaemon):
		return exitNoDaemon
	}
	return exitFailed
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "scheduld",
		Short: "Run timers, cron jobs, processes and batches from one file",
		Long: `scheduld runs an application's background work from one file.
It fires timers and cron jobs, supervises processes, and walks big tables.
Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 no daemon.`,
		Version: version(), SilenceErrors: true, SilenceUsage: true,
	}
	root.SetOut(stdout)
	p := &paths{}
	root.PersistentFlags().StringVarP(&p.config, "config", "c", "", "the configuration `FILE` (default: $SCHEDULD_CONFIG, ./scheduld.toml, /etc/scheduld/scheduld.toml)")
	root.PersistentFlags().StringVar(&p.state, "state-dir", "", "the `FOLDER` of the state and the control socket (default: $SCHEDULD_STATE_DIR, or one named after the configuration)")
	_ = root.MarkPersistentFlagFilename("config", "toml")
	_ = root.MarkPersistentFlagDirname("state-dir")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Daemon", serveCommand(p), checkCommand(p), reloadCommand(p))
	group("Looking", statusCommand(p), whyCommand(p), historyCommand(p), logsCommand(p), nextCommand(p))
	group("Jobs", runCommand(p), pauseCommand(p), resumeCommand(p), cancelCommand(p), throttleCommand(p))
	group("Processes", startCommand(p), stopCommand(p), restartCommand(p), scaleCommand(p), signalCommand(p))
	group("Workers", sendCommand(p), taskCommand(p), broadcastCommand(p))
	group("Moving in", importCommand())
	root.AddCommand(versionCommand(), schemaCommand(), manualCommand())
	root.InitDefaultCompletionCmd()
	// By default it prints its help and succeeds, and that would be saved as the script.
	completion, _, _ := root.Find([]string{"completion"})
	completion.RunE = func(*cobra.Command, []string) error { return usagef("name the shell: bash, zsh, fish or powershell") }
	return root
}
