package control

import (
	"time"

	"github.com/scheduld/scheduld/internal/event"
)

// PoolStatus is the state of a pool.
type PoolStatus struct {
	Name string `json:"name"`
	// Server is the scheme and the host.
	Server  string `json:"server"`
	Size    int    `json:"size"`
	Open    int    `json:"open"`
	InUse   int    `json:"in_use"`
	Waiting int    `json:"waiting"`
	// Waits counts the borrowers that found no free connection, and WaitMS sums their waits.
	Waits  int64   `json:"waits"`
	WaitMS float64 `json:"wait_ms"`
	// Holders has the oldest first.
	Holders []Holder `json:"holders"`
	// Draining marks a pool that was removed, and is still in use.
	Draining bool `json:"draining,omitempty"`
}

// A Holder is using a connection.
type Holder struct {
	Who   string    `json:"who"`
	Since time.Time `json:"since"`
}

// Full reports whether a borrower would have to wait.
func (p PoolStatus) Full() bool { return p.Waiting > 0 || p.InUse >= p.Size }

func (s *Server) poolStatuses() []PoolStatus {
	all := []PoolStatus{}
	for _, p := range s.Pools.Snapshots() {
		status := PoolStatus{p.Name, p.Server, p.Size, p.Open, p.InUse, p.Waiting, p.Waits, event.Milliseconds(p.WaitTime), []Holder{}, p.Draining}
		for _, holder := range p.Holders {
			status.Holders = append(status.Holders, Holder(holder))
		}
		all = append(all, status)
	}
	return all
}
