package control

import (
	"context"
	"errors"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
)

// Reload loads the configuration again. A rejected one is a [UsageError].
const Reload Endpoint[ReloadRequest, ReloadReply] = "/reload"

// A ReloadRequest says how to reload.
type ReloadRequest struct {
	// Force accepts a configuration that looks empty or cut short.
	Force bool `json:"force"`
	// NoWait answers at the verdict, while rolls go on.
	NoWait bool `json:"no_wait"`
}

// A ReloadReply is a reload that was applied.
type ReloadReply struct {
	event.ReloadApplied
	Warnings []string `json:"warnings,omitempty"`
	// Error says which rolls halted.
	Error string `json:"error,omitempty"`
}

// Reloaded is a reload that was applied, and whose rolls are under way.
type Reloaded struct {
	event.ReloadApplied
	Warnings []config.Warning
	Change   process.Change
}

func (s *Server) reload(ctx context.Context, r ReloadRequest) (ReloadReply, error) {
	if err := s.needDaemon(); err != nil {
		return ReloadReply{}, err
	}
	reloaded, err := s.Reload(ctx, r.Force)
	if _, rejected := errors.AsType[config.Problems](err); rejected {
		return ReloadReply{}, usagef("%w\nThe reload was rejected, and nothing has changed", err)
	} else if err != nil {
		return ReloadReply{}, err
	}
	reply := ReloadReply{ReloadApplied: reloaded.ReloadApplied}
	for _, warning := range reloaded.Warnings {
		reply.Warnings = append(reply.Warnings, warning.String())
	}
	if !r.NoWait {
		if err := reloaded.Change.Wait(ctx); err != nil {
			reply.Error = err.Error()
		}
	}
	return reply, nil
}
