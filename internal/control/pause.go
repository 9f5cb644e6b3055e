package control

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/printable"
	"github.com/scheduld/scheduld/internal/store"
)

// Pause skips a job's slots, and holds its batch, until Resume. Both outlast the daemon, and reach the whole cluster.
const (
	Pause  Endpoint[PauseRequest, None] = "/pause"
	Resume Endpoint[PauseRequest, None] = "/resume"
)

// A PauseRequest names jobs, and says who asks and why.
type PauseRequest struct {
	Targets
	By     string `json:"by"`
	Reason string `json:"reason"`
}

func (s *Server) pause(ctx context.Context, r PauseRequest) (None, error) {
	by := fmt.Sprintf("by %s on %s", s.who(r), time.Now().In(s.Current().Zone).Format("2006-01-02 15:04 MST"))
	if r.Reason != "" {
		by += fmt.Sprintf(": %.500s", r.Reason) // a long reason must not keep a job running
	}
	by = printable.String(by)
	return None{}, s.steer(r.Targets, func(names []string) error {
		for _, name := range names {
			// Pausing all keeps the reasons of those that are paused already.
			if !r.All || s.State.PausedBy(name) == "" {
				s.applyPause(store.Pause, name, by, event.Info("job.paused", "%s", by))
			}
		}
		if s.Cluster != nil {
			if err := s.sharePauses(ctx); err != nil {
				return fmt.Errorf("that is in force on this host, and the others will follow when this is over: %w", err)
			}
		}
		return nil
	})
}

func (s *Server) resume(ctx context.Context, r PauseRequest) (None, error) {
	return None{}, s.steer(r.Targets, func(names []string) error {
		for _, name := range names {
			if s.Cluster != nil {
				if err := s.Cluster.Update(ctx, cluster.Pause, name, func(string) string { return "" }); err != nil {
					return err
				}
				s.steeredAt = time.Now()
			}
			if s.State.PausedBy(name) != "" {
				s.State.Set(store.SharedPause, name, store.Mark{})
				s.applyPause(store.Pause, name, "", event.Info("job.resumed", "by %s", s.who(r)))
			}
		}
		return nil
	})
}

func (s *Server) who(r PauseRequest) string {
	who := cmp.Or(r.By, "someone")
	if s.Cluster != nil {
		who += "@" + s.Cluster.Node()
	}
	return who
}

// steer checks the names, makes a change, and waits until that is stored.
func (s *Server) steer(t Targets, change func(names []string) error) error {
	for _, name := range t.Names {
		if _, err := s.findJob(name); err != nil {
			return err
		}
	}
	if t.All {
		t.Names = s.Current().Names("job")
	}
	s.steering.Lock()
	defer s.steering.Unlock()
	if err := change(t.Names); err != nil {
		return err
	}
	if err := s.State.Save(store.Patience); err != nil {
		return fmt.Errorf("that is in force now, but may not survive a restart: %w", err)
	}
	return nil
}

// applyPause pauses a job on this host, or with an empty by resumes it.
func (s *Server) applyPause(kind store.Kind, job, by string, news event.Detail) {
	var mark store.Mark
	if by != "" {
		mark = store.Mark{At: time.Now(), Note: by}
	}
	s.State.Set(kind, job, mark)
	s.Batches.Control(job).SetPause(by)
	if s.Jobs.Pause(job, by) == nil { // another host may have a job that this one lacks
		s.Bus.Emit(event.Source{Job: job}, news)
	}
}
