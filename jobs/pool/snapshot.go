package pool

import "time"

// A Snapshot is the state of a pool at one moment. It includes the connections of
// the pools that this one replaced, and holds no secret.
type Snapshot struct {
	Name string
	Kind Kind
	// Server is the scheme and host.
	Server                     string
	Size, Open, InUse, Waiting int
	// Waits counts the borrowers that found no free connection. WaitTime is their sum.
	Waits    int64
	WaitTime time.Duration
	// Holders has the oldest first.
	Holders []Holder
	// Draining says that the pool was removed from its registry, and is still in use.
	Draining bool
}

// A Holder is using a connection.
type Holder struct {
	// Who comes from [WithBorrower].
	Who   string
	Since time.Time
}

// Snapshot waits for no server.
func (p *Pool) Snapshot() Snapshot {
	b := p.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return Snapshot{
		Name: p.config.Name, Kind: p.kind, Server: p.server.shown,
		Size: b.size, Open: b.open, InUse: len(b.loans), Waiting: b.queue.Len(),
		Waits: b.waits, WaitTime: b.waitTime, Holders: b.holders(),
	}
}
