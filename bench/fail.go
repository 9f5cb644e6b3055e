package main

import (
	"bytes"
	"errors"
	"fmt"
)

// A failure unwinds to the nearest attempt. As in a test, nothing that follows
// an error is worth measuring, so cases do not pass errors along.
type failure struct{ error }

func attempt(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failf(format string, args ...any) { check(fmt.Errorf(format, args...)) }

// verify keeps a wrong answer from being fast.
func verify[T comparable](what string, got, want T) {
	if got != want {
		failf("wrong result: %s is %v, not %v", what, got, want)
	}
}

func verifyShows(what string, answer []byte, want string) {
	if !bytes.Contains(answer, []byte(want)) {
		failf("wrong result: %s does not show %q: %.200s", what, want, answer)
	}
}

// A notRunError is no fault: the machine lacks something, or the work is beyond a peer.
type notRunError string

func (e notRunError) Error() string { return "not run: " + string(e) }

func leaveOutIf(condition bool, reason string) {
	if condition {
		check(notRunError(reason))
	}
}

func isNotRun(err error) bool {
	_, is := errors.AsType[notRunError](err)
	return is
}
