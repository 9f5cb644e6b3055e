package control

import (
	"context"
	"fmt"

	"github.com/scheduld/scheduld/internal/history"
)

// History finds stored runs.
const History Endpoint[history.Query, []history.Run] = "/history"

func (s *Server) history(ctx context.Context, q history.Query) ([]history.Run, error) {
	find, shared := s.History.Find, s.Cluster != nil && !q.Local
	if shared {
		find = s.Cluster.Find
	}
	runs, err := find(ctx, q)
	if err != nil && shared {
		return nil, fmt.Errorf("%w; --local shows this host's own runs", err)
	}
	// A job that was removed still has its runs.
	if current := s.Current(); err == nil && len(runs) == 0 && len(q.Jobs) == 1 && current.Job(q.Jobs[0]) == nil && s.Foreground == "" {
		return nil, UsageError{current.NoSuch("job", q.Jobs[0])}
	}
	return runs, err
}
