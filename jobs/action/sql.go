package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

// SQL runs one statement, or several in one transaction.
type SQL struct {
	Pools *pool.Registry
	Pool  string
	// Statements must not be empty.
	Statements []string
	// Parallel runs each on a connection of its own, where it commits alone.
	Parallel bool
}

// maxShownRows is the most bytes of rows, for each statement, in the data of a run.
const maxShownRows = 256 << 10

// Do implements [jobs.Action]. All rows are streamed to [jobs.Run.Output].
// Without one, the result's data has the first rows of each query.
func (s SQL) Do(ctx context.Context, run jobs.Run) (jobs.Result, error) {
	p, release, err := s.Pools.Use(s.Pool)
	if err != nil {
		return jobs.Result{}, err
	}
	defer release()
	ctx = asBorrower(ctx, run)
	answers := make([]answer, len(s.Statements))
	for i, sql := range s.Statements {
		answers[i] = answer{SQL: sql, room: new(maxShownRows), truncate: true}
	}
	var stream *resultStream
	if run.Output != nil {
		stream = newResultStream(ctx, run.Output, answers, s.Parallel)
		defer stream.release()
	}
	if s.Parallel {
		err = askInParallel(ctx, p, answers)
	} else if err = ask(ctx, p, answers, len(answers) > 1); err != nil {
		return jobs.Result{}, finalIfUnknown(err)
	}
	var (
		rows     int64
		returned bool
	)
	for _, a := range answers {
		rows, returned = rows+a.result.Rows(), returned || a.result.Returned > 0
	}
	result := jobs.Result{Rows: &rows}
	switch {
	case !returned:
	case stream == nil:
		result.Data = encodeAnswers(answers, len(answers) > 1)
	default:
		streamErr := stream.finish()
		result.Streamed = streamErr == nil
		if streamErr != nil && err == nil {
			// A retry would repeat statements that have committed.
			err = jobs.Final(fmt.Errorf("all statements completed, but their rows were not delivered: %w", streamErr))
		}
	}
	return result, err
}

func askInParallel(ctx context.Context, p *pool.Pool, answers []answer) error {
	var running sync.WaitGroup
	failures := make([]error, len(answers))
	// Waiting here, not for the pool, keeps a long list within acquire_timeout.
	turns := make(chan struct{}, p.Config().Size)
	for i := range answers {
		turns <- struct{}{}
		running.Go(func() {
			failures[i] = answers[i].fill(ctx, p)
			<-turns
		})
	}
	running.Wait()
	switch err := describeFailures(failures); {
	case err != nil && slices.Contains(failures, nil):
		// A retry would repeat them, and even a query can write, through a view's function.
		return jobs.Final(fmt.Errorf("%w; the other statements have committed", err))
	case errors.Is(errors.Join(failures...), pool.ErrUnknownOutcome):
		return jobs.Final(err)
	default:
		return err
	}
}

// describeFailures takes an error or nil for each statement, and names the first few that failed.
func describeFailures(failures []error) (all error) {
	const maxNamed = 10
	failed := 0
	for i, err := range failures {
		if err == nil {
			continue
		}
		if failed++; failed == 1 {
			all = fmt.Errorf("statement %d: %w", i+1, err)
		} else if failed <= maxNamed {
			all = fmt.Errorf("%w; statement %d: %w", all, i+1, err)
		}
	}
	if failed > maxNamed {
		return fmt.Errorf("%w; and %d more", all, failed-maxNamed)
	}
	return all
}

func finalIfUnknown(err error) error {
	if errors.Is(err, pool.ErrUnknownOutcome) {
		return jobs.Final(err)
	}
	return err
}

func asBorrower(ctx context.Context, run jobs.Run) context.Context {
	return pool.WithBorrower(ctx, "job "+run.Job)
}
