package pool

import (
	"errors"
	"fmt"
)

// What an error of a pool may be, for [errors.Is].
var (
	// ErrUnknownOutcome is a write that was sent, and whose reply never came.
	ErrUnknownOutcome = errors.New("unknown outcome: the write may or may not have been applied")
	// ErrUnavailable is a server that cannot be reached, was lost, or has turned read-only.
	ErrUnavailable = errors.New("the server is unavailable")
	// ErrExhausted is a wait for a free connection that timed out.
	ErrExhausted = errors.New("no free connection")
	// ErrConflict is a deadlock, a lock that was not granted in time, or a serialization failure.
	ErrConflict = errors.New("conflict with another transaction")
	// ErrDuplicate is the violation of a unique key.
	ErrDuplicate = errors.New("duplicate key")
	// ErrInvalidData is an error that a row's values caused: a constraint violation, a value
	// that its column rejects, or an error raised by a trigger. It includes [ErrDuplicate].
	ErrInvalidData = errors.New("invalid data")
	// ErrPartialWrite is a failure after which part of the work may stay committed, because a
	// rollback cannot undo it. Such an error is an [ErrUnknownOutcome] too.
	ErrPartialWrite = errors.New("part of the write may have been committed")
	// ErrTooLarge is a reply beyond the limit of [WithReplyLimit]. Its command has run.
	ErrTooLarge = errors.New("the reply is too large")
	// ErrClosed is the use of a pool that was closed.
	ErrClosed = errors.New("closed")
)

// Transient reports whether the same work may succeed later. Beside
// [ErrUnknownOutcome], it is for the caller to know if repeating it is safe.
// An [ErrPartialWrite] is never transient.
func Transient(err error) bool {
	return (errors.Is(err, ErrUnavailable) || errors.Is(err, ErrExhausted) || errors.Is(err, ErrConflict)) && !errors.Is(err, ErrPartialWrite)
}

// A partialWriteError adds to a failure the reason why part of its work may stay committed.
type partialWriteError struct {
	cause  error
	reason string
}

// markPartialWrite makes err an [ErrPartialWrite], unless reason is empty.
func markPartialWrite(err error, reason string) error {
	if reason == "" {
		return err
	}
	return partialWriteError{err, reason}
}

func (e partialWriteError) Error() string {
	return fmt.Sprintf("%v; %v: %s", e.cause, ErrPartialWrite, e.reason)
}

func (e partialWriteError) Unwrap() []error {
	return []error{e.cause, ErrPartialWrite, ErrUnknownOutcome}
}

// A fault is what a driver's error means.
type fault int

const (
	refused fault = iota // the server said no, and the session is sound
	conflict
	duplicate
	invalidData
	readOnly // the server said no, and another may have taken its place
	busy     // the server takes no connection now
	lost     // there is no telling what the server did
)

// A faultError keeps the driver's words, and adds their meaning.
type faultError struct {
	error
	fault fault
}

func (e faultError) Unwrap() error { return e.error }

func (e faultError) Is(target error) bool {
	switch e.fault {
	case conflict:
		return target == ErrConflict
	case duplicate:
		return target == ErrDuplicate || target == ErrInvalidData
	case invalidData:
		return target == ErrInvalidData
	case readOnly, busy, lost:
		return target == ErrUnavailable
	default:
		return false
	}
}

func faultOf(err error) fault {
	known, _ := errors.AsType[faultError](err)
	return known.fault
}
