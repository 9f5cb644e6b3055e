package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
)

// A runner is one use of the run command.
type runner struct {
	*paths
	request     control.RunRequest
	asJSON, dry bool
	signals     chan os.Signal
	// foreground reports that the daemon runs in this process.
	foreground bool
}

func runCommand(p *paths) *cobra.Command {
	r := &runner{paths: p}
	cmd := &cobra.Command{
		Use: "run JOB", Short: "Run a job now, show its output, and exit by its result", Args: cobra.ExactArgs(1), ValidArgsFunction: p.complete("job", true),
		Long: `Run a job now, show its output and progress, and exit by its result.

Without a daemon the job runs in the foreground, with the workers that it needs.
Ctrl-C stops the run in order, and a batch keeps its place; a second one kills.

A file or a pipe receives the job's output byte for byte, and all rows of a query.
The exit status is non-zero if the output could not be written.`,
		RunE: func(_ *cobra.Command, args []string) error {
			r.request.Job, r.signals = args[0], notify(syscall.SIGINT, syscall.SIGTERM)
			notify(syscall.SIGPIPE) // a closed pipe is reported as a failed write
			err := r.run()
			if errors.Is(err, control.ErrNoDaemon) && !r.request.Detach {
				return r.inForeground(err)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&r.request.Detach, "detach", "d", false, "print the run's id, and leave it to the daemon")
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "print the run's events as JSON lines")
	cmd.Flags().BoolVar(&r.request.Fresh, "fresh", false, "start a new pass of a batch, in place of resuming the last")
	cmd.Flags().BoolVar(&r.dry, "dry-run", false, "show a batch's counts and SQL, and change nothing")
	cmd.MarkFlagsMutuallyExclusive("detach", "dry-run")
	return cmd
}

// inForeground starts a daemon for the one job within this process, and is then its client.
func (r *runner) inForeground(noDaemon error) error {
	c, err := r.load(func(path string) (*config.Config, error) { return config.LoadJob(path, r.request.Job) })
	if err != nil {
		return err
	}
	say("%v; running %s in the foreground", noDaemon, r.request.Job)
	m, err := r.openMaster(c, r.request.Job)
	if err != nil {
		return err
	}
	r.foreground = true
	signal.Notify(r.signals, syscall.SIGHUP) // no daemon remains to continue the run
	stop, stopped := make(chan os.Signal, 2), make(chan error, 1)
	go func() { stopped <- m.Run(stop) }()

	ready := make(chan error, 1)
	go func() {
		_, err := call(r.paths, control.Start, control.Targets{All: !r.dry})
		ready <- err
	}()
	select {
	case err = <-ready:
	case <-r.signals:
		err = exitError(exitInterrupted)
	}
	if err == nil {
		err = r.run()
	}

	for stop <- syscall.SIGTERM; ; {
		select {
		case <-r.signals:
			stop <- syscall.SIGTERM
		case failure := <-stopped:
			return cmp.Or(err, failure)
		}
	}
}

func (r *runner) run() error {
	if r.dry {
		return r.dryRun()
	}
	client, err := r.client()
	if err != nil {
		return err
	}
	view := newRunView(r.request.Job, r.asJSON)
	r.request.Exact, r.request.StreamResult = view.getExactStreams(), true
	// A frozen terminal must not block a daemon's run.
	r.request.Lossless = r.foreground || !isTerminal(os.Stdout)
	body, err := control.Run.Open(context.Background(), client, r.request)
	if err != nil {
		return err
	}
	defer body.Close()

	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 64<<10), 2*ipc.MaxLine)
	accepted, err := view.showUntil(lines, control.RunAccepted)
	if err != nil {
		return r.abandonRun(accepted.Run, body, err)
	}
	if r.request.Detach {
		return view.showDetached(accepted)
	}

	var ended control.RunLine
	var showErr error
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		ended, showErr = view.showUntil(lines, control.RunEnded)
		if showErr != nil && ended.Event != control.RunEnded {
			showErr = r.abandonRun(accepted.Run, body, showErr)
		}
	}()
	interrupted, err := r.forwardSignals(shown, accepted, view)
	if err != nil {
		return err
	}
	if view.droppedCount > 0 && showErr == nil {
		showErr = fmt.Errorf("the output is incomplete: %d lines were dropped because they were not read in time", view.droppedCount)
	}
	if showErr != nil || ended.Status == jobs.OK {
		return showErr
	}
	if accepted.Resumable && (ended.Status == jobs.Interrupted || ended.Status == jobs.Cancelled) {
		say("Its place is saved. To resume: scheduld %srun %s", r.flags(), r.request.Job)
	}
	if interrupted {
		return exitError(exitInterrupted)
	}
	return exitError(exitFailed)
}

// abandonRun disconnects from a run after an [outputError]. A daemon continues the run; a foreground run is stopped.
func (r *runner) abandonRun(runID string, body io.Closer, cause error) error {
	if _, ok := errors.AsType[outputError](cause); !ok {
		return cause
	}
	_ = body.Close()
	if !r.foreground {
		return fmt.Errorf("%w; run %s is not stopped: see scheduld %shistory %s", cause, runID, r.flags(), r.request.Job)
	}
	_, _ = call(r.paths, control.StopRun, control.StopRunRequest{Job: r.request.Job, Run: runID, Firmness: jobs.Interrupt}) // it may have ended
	return cause
}

// killedOutputTimeout is how long the remaining output of a killed run may take to be written.
const killedOutputTimeout = 2 * time.Second

// forwardSignals stops the run at the first signal and kills it at the second, until shown is closed.
// It reports whether any came, and fails if a killed run's output remains blocked.
func (r *runner) forwardSignals(shown <-chan struct{}, run control.RunLine, view *runView) (interrupted bool, err error) {
	timedOut := make(chan struct{}, 1)
	for firmness := jobs.Interrupt; ; firmness = jobs.Kill {
		select {
		case <-shown:
			return interrupted, nil
		case <-timedOut:
			return true, exitError(exitInterrupted)
		case <-r.signals:
			request := control.StopRunRequest{Job: r.request.Job, Run: run.Run, Firmness: firmness}
			go func() {
				_, _ = call(r.paths, control.StopRun, request) // the stream reports the result
				if request.Firmness == jobs.Kill {
					time.AfterFunc(killedOutputTimeout, func() { timedOut <- struct{}{} })
				}
			}()
			if !interrupted {
				view.say("Stopping run %s. Press Ctrl-C again to kill it.", run.Run)
			}
			interrupted = true
		}
	}
}
