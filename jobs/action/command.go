package action

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/supervisor"
)

// Command runs a program. What that leaves in the background keeps running,
// unless the run is stopped.
type Command struct {
	Spawner *supervisor.Spawner
	Command supervisor.Command
	// Output returns where a run's lines go.
	Output func(jobs.Run) supervisor.OutputFunc
	// Chunks, if set, replaces Output.
	Chunks func(jobs.Run) supervisor.ChunkFunc
}

// Do implements [jobs.Action].
func (c Command) Do(ctx context.Context, run jobs.Run) (jobs.Result, error) {
	cmd := c.Command.WithEnv("SCHEDULD_JOB="+run.Job, "SCHEDULD_RUN="+run.ID, "SCHEDULD_SLOT="+run.Slot.Format(time.RFC3339Nano))
	if run.Event != nil {
		cmd = cmd.WithEnv("SCHEDULD_EVENT=" + string(run.Event))
	}
	output, detach := c.openOutput(ctx, run)
	defer detach()
	child, err := c.Spawner.StartChunked(cmd, output)
	if err != nil {
		return jobs.Result{}, err
	}
	select {
	case <-child.Exited():
	case <-ctx.Done():
		err = context.Cause(ctx)
		if stopErr := stop(child, run); errors.Is(stopErr, supervisor.ErrUnkillable) {
			return jobs.Result{}, fmt.Errorf("%w; %w", err, stopErr)
		} else if stopErr != nil {
			err = fmt.Errorf("%w; %w", err, stopErr)
		}
	}
	child.Flush()

	var result jobs.Result
	exit := child.Wait()
	if exit.Signal == 0 {
		result.ExitCode = &exit.Code
	}
	if err == nil && !exit.Success() {
		err = errors.New(exit.String())
	}
	return result, err
}

// openOutput returns the destination of a child's output. It includes [jobs.Run.Output] until
// detach is called, so that a background process cannot write into the output of a later attempt.
func (c Command) openOutput(ctx context.Context, run jobs.Run) (output supervisor.ChunkFunc, detach func()) {
	var writeLog supervisor.ChunkFunc
	if c.Chunks != nil {
		writeLog = c.Chunks(run)
	} else {
		writeLog = c.Output(run).WriteChunk
	}
	if run.Output == nil {
		return writeLog, func() {}
	}
	var detached atomic.Bool
	return func(chunk supervisor.Chunk) {
		writeLog(chunk)
		if !detached.Load() {
			run.Output.WriteStream(ctx, string(chunk.Stream), chunk.Data, chunk.Lines)
		}
	}, func() { detached.Store(true) }
}

func stop(child *supervisor.Child, run jobs.Run) error {
	stopped := make(chan error, 1)
	go func() { stopped <- child.Stop(supervisor.StopOptions{Timeout: run.StopTimeout}) }()
	select {
	case err := <-stopped:
		return err
	case <-run.Kill:
		return child.Stop(supervisor.StopOptions{Signal: syscall.SIGKILL, Timeout: run.StopTimeout})
	}
}
