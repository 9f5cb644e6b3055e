package control

import (
	"context"
	"errors"
	"strings"

	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/supervisor"
)

// These act on processes, and answer when that is done.
const (
	Start   Endpoint[Targets, None]       = "/start"
	Stop    Endpoint[Targets, None]       = "/stop"
	Restart Endpoint[Targets, None]       = "/restart"
	Scale   Endpoint[ScaleRequest, None]  = "/scale"
	Signal  Endpoint[SignalRequest, None] = "/signal"
)

// Targets are processes, as "NAME", and instances, as "NAME/INDEX".
type Targets struct {
	Names []string `json:"names"`
	All   bool     `json:"all"`
}

// A ScaleRequest sets the number of instances.
type ScaleRequest struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// A SignalRequest names a signal, such as "HUP".
type SignalRequest struct {
	Targets
	Signal string `json:"signal"`
}

type processAction func(ctx context.Context, targets ...string) error

// unlessStopping refuses during a shutdown, which would stop at once what act starts.
func (s *Server) unlessStopping(act processAction) processAction {
	return func(ctx context.Context, targets ...string) error {
		if s.Stopping.Err() != nil {
			return ErrStopping
		}
		return act(ctx, targets...)
	}
}

func (s *Server) onProcesses(act processAction) func(context.Context, Targets) (None, error) {
	return func(ctx context.Context, t Targets) (None, error) {
		current := s.Current()
		for _, target := range t.Names {
			if name, _, _ := strings.Cut(target, "/"); current.Process(name) == nil {
				return None{}, UsageError{current.NoSuch("process", name)}
			}
		}
		if t.All {
			t.Names = current.Names("process")
		}
		err := act(ctx, t.Names...)
		if errors.Is(err, process.ErrUnknown) {
			err = UsageError{err}
		}
		return None{}, err
	}
}

func (s *Server) scale(ctx context.Context, r ScaleRequest) (None, error) {
	return s.onProcesses(s.unlessStopping(func(ctx context.Context, _ ...string) error {
		return s.Processes.Scale(ctx, r.Name, r.Count)
	}))(ctx, Targets{Names: []string{r.Name}})
}

func (s *Server) signal(ctx context.Context, r SignalRequest) (None, error) {
	sig, err := supervisor.ParseSignal(r.Signal)
	if err != nil {
		return None{}, UsageError{err}
	}
	return s.onProcesses(func(ctx context.Context, names ...string) error {
		return s.Processes.Signal(ctx, sig, names...)
	})(ctx, r.Targets)
}
