package process

// A State is where an instance stands.
type State string

// The values of [State].
const (
	Stopped  State = "stopped"
	Waiting  State = "waiting" // for the processes that it needs
	Starting State = "starting"
	Running  State = "running"
	Stopping State = "stopping"
	Backoff  State = "backoff"
	Finished State = "finished"
	Failed   State = "failed"
)

// Alive reports whether the instance has a process, or is about to.
func (s State) Alive() bool { return s == Starting || s == Running || s == Stopping }

type input int

const (
	// One of these holds at any time.
	wanted input = iota
	blocked
	unwanted

	// Requests.
	revive
	replace

	// What a life reports.
	becameReady
	leaving
	ended // and may start again
	endedEarly
	endedForGood
	gaveUp

	delayOver
	inputs
)

type action int

const (
	nothing action = iota
	spawn
	stop
	arm
	disarm
)

// step only decides. It reads no clock, takes no lock and does no I/O.
func step(s State, in input) (State, action) {
	type on struct {
		State
		input
	}
	switch (on{s, in}) {
	case on{Stopped, wanted}, on{Waiting, wanted}:
		return Starting, spawn
	case on{Stopped, blocked}:
		return Waiting, nothing
	case on{Starting, becameReady}:
		return Running, nothing
	case on{Starting, leaving}, on{Running, leaving}:
		return Stopping, nothing
	case on{Starting, unwanted}, on{Running, unwanted}, on{Stopping, unwanted},
		on{Starting, replace}, on{Running, replace}, on{Stopping, replace}:
		return Stopping, stop
	case on{Backoff, delayOver}, on{Backoff, unwanted}, on{Backoff, revive}, on{Backoff, replace}:
		return Stopped, disarm
	case on{Waiting, unwanted},
		on{Finished, unwanted}, on{Finished, revive}, on{Finished, replace},
		on{Failed, unwanted}, on{Failed, revive}, on{Failed, replace}:
		return Stopped, nothing
	}
	switch {
	case !s.Alive():
	case in == ended:
		return Stopped, nothing
	case in == endedEarly:
		return Backoff, arm
	case in == endedForGood:
		return Finished, nothing
	case in == gaveUp:
		return Failed, nothing
	}
	return s, nothing
}
