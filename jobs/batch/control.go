package batch

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A Control steers a batch and shows its state, whether or not it is running. Keep one
// for each job, so that it outlives changes of the definition. The zero value is
// usable, and it is safe for concurrent use.
type Control struct {
	mu    sync.Mutex
	state Snapshot
}

// An Override replaces some of a batch's [Limits]. A nil field leaves that one as it is.
type Override struct {
	Concurrency       *int
	MaxRate           *float64
	MaxThreadsRunning *int
	MaxLag            *time.Duration
}

// A Snapshot is the state of a batch at one moment.
type Snapshot struct {
	// Pause is the reason given to [Control.Pause].
	Pause    string
	Override Override

	// The rest is about the run under way, or else the last one.
	Running bool
	// Course says in words whether it resumes a pass.
	Course string
	// Hold says why no chunk is being started, if that is so.
	Hold string
	// Limits are those in effect.
	Limits Limits
	// InFlight counts the cells at work.
	InFlight, ChunkSize int
	Tables              []Progress
}

// Pause lets the chunks in flight finish, and starts no other. The reason must not be empty.
func (c *Control) Pause(reason string) { c.update(func(s *Snapshot) { s.Pause = reason }) }

// Resume undoes [Control.Pause].
func (c *Control) Resume() { c.Pause("") }

// Throttle replaces what is overridden. The zero value goes back to the batch's own limits.
func (c *Control) Throttle(o Override) { c.update(func(s *Snapshot) { s.Override = o }) }

// Snapshot waits for no database.
func (c *Control) Snapshot() Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.state
	s.Tables = slices.Clone(s.Tables)
	return s
}

func (c *Control) update(change func(*Snapshot)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
}

// With returns o with the limits that newer has.
func (o Override) With(newer Override) Override {
	return Override{
		cmp.Or(newer.Concurrency, o.Concurrency), cmp.Or(newer.MaxRate, o.MaxRate),
		cmp.Or(newer.MaxThreadsRunning, o.MaxThreadsRunning), cmp.Or(newer.MaxLag, o.MaxLag),
	}
}

// Over returns l with the limits that o has.
func (o Override) Over(l Limits) Limits {
	return Limits{or(o.Concurrency, l.Concurrency), or(o.MaxRate, l.MaxRate), or(o.MaxThreadsRunning, l.MaxThreadsRunning), or(o.MaxLag, l.MaxLag)}
}

func or[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
