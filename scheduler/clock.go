package scheduler

import "math"

// A Clock tells the time and rings an alarm. Its readings are nanoseconds: since
// the Unix epoch for a wall clock, since any fixed moment for a monotonic one.
// Tests put a [github.com/scheduld/scheduld/scheduler/clocktest.Clock] here.
type Clock interface {
	Now() int64
	// Start makes the clock call ring, one call at a time, whenever the alarm
	// is due or the clock is set. Extra calls are harmless.
	Start(ring func())
	// Arm moves the alarm. At math.MaxInt64 it does not ring.
	Arm(at int64)
	// Close returns once ring has returned for the last time.
	Close()
}

const never = math.MaxInt64
