package jobs

import (
	"context"
	"errors"
)

// ErrElsewhere is the refusal of a slot that another host has. It does not count as a skip.
var ErrElsewhere = errors.New("another host has this slot")

// A Gate admits each run before it starts. It may block, as it is asked in the
// run's own goroutine.
type Gate interface {
	// Admit returns a lease, or an error that says why the run is skipped. The
	// lease derives from ctx, and the run is stopped if it ends. release is
	// called when the run is over.
	Admit(ctx context.Context, run Run) (lease context.Context, release func(Outcome), err error)
}

type openGate struct{}

func (openGate) Admit(ctx context.Context, _ Run) (context.Context, func(Outcome), error) {
	return ctx, func(Outcome) {}, nil
}
