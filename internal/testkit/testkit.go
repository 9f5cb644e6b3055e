// Package testkit holds what the tests of several packages share.
package testkit

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// Patience is how long a test waits for something that should happen at once.
// It is long, so that a loaded machine does not fail a test.
const Patience = 30 * time.Second

// Must returns value, and panics on an error. It is for set-up that cannot fail.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Eventually waits until condition holds, and fails the test if it never does.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Receive waits for a value, and fails the test if none comes.
func Receive[T any](t testing.TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for a %T", value)
	}
	return value
}

// Alive reports whether pid is a process that has not ended.
func Alive(pid int) bool {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State != "Z" && stat.State != "X"
}
