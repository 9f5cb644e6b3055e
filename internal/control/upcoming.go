package control

import (
	"context"
	"slices"
	"time"

	"github.com/scheduld/scheduld/jobs"
)

// Upcoming lists the jobs that fire soonest, with their next slots.
const Upcoming Endpoint[UpcomingRequest, []Firings] = "/upcoming"

// An UpcomingRequest bounds the answer.
type UpcomingRequest struct {
	Until time.Time `json:"until"`
	// Jobs and Slots are the most jobs, and the most slots of each.
	Jobs  int `json:"jobs"`
	Slots int `json:"slots"`
}

// Firings are the next slots of a job.
type Firings struct {
	Job   string      `json:"job"`
	Slots []time.Time `json:"slots"`
	// More says that it has further slots in that time.
	More bool `json:"more"`
}

func (s *Server) upcoming(_ context.Context, r UpcomingRequest) ([]Firings, error) {
	due := slices.DeleteFunc(s.Jobs.Snapshots(), func(job jobs.Snapshot) bool {
		return job.Next.IsZero() || job.Next.After(r.Until) || job.Pause != ""
	})
	slices.SortStableFunc(due, func(a, b jobs.Snapshot) int { return a.Next.Compare(b.Next) })
	all := []Firings{}
	for _, job := range due[:min(len(due), r.Jobs)] {
		f := Firings{Job: job.Definition.Name, Slots: []time.Time{job.Next}}
		for slot := job.Next; job.Definition.Schedule != nil && !f.More; {
			if slot = job.Definition.Schedule.Next(slot); slot.IsZero() || slot.After(r.Until) {
				break
			}
			if f.More = len(f.Slots) >= r.Slots; !f.More {
				f.Slots = append(f.Slots, slot)
			}
		}
		all = append(all, f)
	}
	return all, nil
}
