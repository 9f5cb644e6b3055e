package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/duration"
)

// An Execution is the handle of a run, from its request to its end.
type Execution struct {
	run    Run
	action Action
	due    time.Time // the slot, plus jitter
	since  time.Time // when the worker launched it

	ctx      context.Context
	stop     context.CancelCauseFunc
	winding  context.Context
	windDown context.CancelCauseFunc
	kill     context.CancelFunc

	outcome        Outcome
	admitted, done chan struct{}
}

func newExecution(def *Definition, run Run, due time.Time) *Execution {
	e := &Execution{run: run, action: def.Action, due: due, admitted: make(chan struct{}), done: make(chan struct{})}
	var killed context.Context
	e.ctx, e.stop = context.WithCancelCause(context.Background())
	e.winding, e.windDown = context.WithCancelCause(context.Background())
	killed, e.kill = context.WithCancel(context.Background())
	e.run.Job, e.run.Policy, e.run.WindDown, e.run.Kill = def.Name, def.Policy, e.winding.Done(), killed.Done()
	return e
}

// ID returns the id of the run.
func (e *Execution) ID() string { return e.run.ID }

// Admitted is closed when the run starts.
func (e *Execution) Admitted() <-chan struct{} { return e.admitted }

// Done is closed when the run has ended or was skipped.
func (e *Execution) Done() <-chan struct{} { return e.done }

// Wait returns how the run ended.
func (e *Execution) Wait() Outcome {
	<-e.done
	return e.outcome
}

// A Firmness says how hard to stop a run.
type Firmness int

// The values of [Firmness].
const (
	// Interrupt waits for a resumable run to reach a safe point, and stops any other.
	Interrupt Firmness = iota
	// Cancel stops the run, and gives it its stop timeout.
	Cancel
	// Kill gives it no time.
	Kill
)

// Cause returns the error of a run that is stopped so, "on request" for instance.
func (f Firmness) Cause(circumstance string) error {
	if f == Interrupt {
		return fmt.Errorf("%w %s", ErrInterrupted, circumstance)
	}
	return fmt.Errorf("%w %s", ErrCancelled, circumstance)
}

func (e *Execution) end(firmness Firmness, cause error) {
	e.windDown(cause)
	if firmness > Interrupt || !e.run.Resumable {
		e.stop(cause)
	}
	if firmness == Kill {
		e.kill()
	}
}

// shutDown lets the run finish within its stop timeout, and returns when it has ended.
func (e *Execution) shutDown() {
	cause := Interrupt.Cause("by a shutdown")
	e.windDown(cause)
	defer time.AfterFunc(e.run.StopTimeout, func() { e.stop(cause) }).Stop()
	<-e.done
}

// perform runs in the run's own goroutine.
func (e *Execution) perform(opts *Options) (outcome Outcome) {
	lease, release, err := opts.Gate.Admit(e.ctx, e.run)
	if err != nil {
		return Outcome{Status: Skipped, Err: err}
	}
	defer func() { release(outcome) }()
	close(e.admitted)

	run, began := e.run, time.Now()
	outcome.Started = opts.Scheduler.Now()
	opts.Observer.Started(run, max(0, outcome.Started.Sub(e.due)))

	// The wait for a retry ends with the lease too.
	defer context.AfterFunc(lease, func() { e.windDown(context.Cause(lease)) })()
	waiting := false
	outcome.Err = backoff.Retry{Times: run.Retries, Delay: run.RetryDelay}.Do(e.winding,
		func(attempt int) (err error) {
			run.Attempt, waiting = attempt, false
			outcome.Result, err = e.attempt(lease, run)
			return err
		},
		func(err error, wait time.Duration) bool {
			if isRetryable(run, err) && lease.Err() == nil {
				waiting = true
				opts.Observer.Retrying(run, err, wait)
			}
			return waiting
		})
	if waiting {
		outcome.Err = fmt.Errorf("%w before a retry, after: %s", context.Cause(e.winding), outcome.Err.Error())
	}
	outcome.Status, outcome.Duration, outcome.Attempts = statusOf(outcome.Err), time.Since(began), run.Attempt
	return outcome
}

// isRetryable reports whether run may be repeated after err. An alert counts as idempotent,
// because a duplicate does less harm than a lost one.
func isRetryable(run Run, err error) bool {
	return !isFinal(err) || run.Idempotent || run.Trigger == ByAlert
}

func isFinal(err error) bool {
	_, ok := errors.AsType[finalError](err)
	return ok
}

func (e *Execution) attempt(ctx context.Context, run Run) (Result, error) {
	if run.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, run.Timeout, timeoutError(run.Timeout))
		defer cancel()
	}
	result, err := e.action.Do(ctx, run)
	wasFinal := isFinal(err)
	switch cause := context.Cause(ctx); {
	case err == nil || errors.Is(err, cause):
	case cause == nil && errors.Is(err, ErrInterrupted) && e.winding.Err() != nil:
		err = context.Cause(e.winding)
	case errors.Is(err, ctx.Err()):
		err = cause
	case cause != nil:
		err = fmt.Errorf("%w: %w", cause, err)
	}
	if wasFinal && !isFinal(err) { // err was replaced by its cause
		err = Final(err)
	}
	return result, err
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return "timed out after " + duration.Format(time.Duration(e)) }
func (e timeoutError) Unwrap() error { return ErrTimeout }
