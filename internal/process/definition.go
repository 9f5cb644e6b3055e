// Package process keeps long-lived processes running.
//
// Each process of a [Set] has an owner goroutine that holds its state and never
// blocks. Each running instance has a life goroutine, which does the waiting:
// for the start, for probes, for draining and for the exit.
package process

import (
	"syscall"
	"time"

	"github.com/scheduld/scheduld/supervisor"
)

// MaxCount is the most instances of one process.
const MaxCount = 10_000

// A Definition describes a process. It must not change once it has been applied.
type Definition struct {
	Name string
	// A change of Launch rolls the instances. Any other applies as they run.
	Launch *Launch

	Count     int
	Autostart bool
	Needs     []string
	// Priority orders the start and the shutdown, and waits for no readiness.
	Priority int
	Critical bool
	Restart  supervisor.RestartPolicy
	// Pools are those that a worker may query.
	Pools []string

	ReloadSignal    syscall.Signal
	RestartOnReload bool
}

// oneShot processes are there to finish, as a migration is.
func (d *Definition) oneShot() bool { return d.Restart.When == supervisor.RestartNever }

// A Launch is what one life of an instance follows, from its start to its end.
type Launch struct {
	Command supervisor.Command
	Stop    supervisor.StopOptions

	// A Worker gets the channel, and has StartTimeout to say that it is ready.
	Worker       bool
	StartTimeout time.Duration
	// StartTime is how long a process must live to be ready, if nothing else tells.
	StartTime     time.Duration
	Ready, Health *Probe

	// Past one of these limits the instance is replaced. Zero means none.
	MaxMemory uint64
	MaxAge    time.Duration
	MaxTasks  int
}
