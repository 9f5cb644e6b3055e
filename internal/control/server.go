package control

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/batches"
	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/recent"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

// A Server answers the endpoints, from the parts of a daemon.
type Server struct {
	Version string
	Started time.Time
	// Foreground names the one job of a daemon that "run" started.
	Foreground string

	Jobs      *jobs.Set
	Processes *process.Set
	Hub       *ipc.Hub
	Pools     *pool.Registry
	Batches   *batches.Batches
	Bus       *event.Bus
	State     *store.State
	History   *history.History
	Recent    *recent.Recent
	// Cluster is nil on a host of its own.
	Cluster *cluster.Cluster
	// Stopping ends when a shutdown begins. Stopped is closed when the work has ended.
	Stopping context.Context
	Stopped  <-chan struct{}
	// Current returns the configuration that is in force.
	Current func() *Generation
	// Reload returns once a new configuration is in force, or has been rejected.
	Reload func(ctx context.Context, force bool) (Reloaded, error)

	// steering is held to change a pause or a throttle. steeredAt is when that last reached the cluster.
	steering  sync.Mutex
	steeredAt time.Time
}

// A Generation is a configuration with its number, from 1.
type Generation struct {
	*config.Config
	Number int
}

// Handler returns the API.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	Status.handle(mux, s.status)
	Why.handle(mux, s.why)
	Upcoming.handle(mux, s.upcoming)
	History.handle(mux, s.history)
	Logs.handleStream(mux, s.logs)
	Reload.handle(mux, s.reload)

	Run.handleStream(mux, s.run)
	StopRun.handle(mux, s.stopRun)
	DryRun.handle(mux, s.dryRun)
	Failures.handle(mux, s.failures)
	Throttle.handle(mux, s.throttle)
	Pause.handle(mux, s.pause)
	Resume.handle(mux, s.resume)

	Start.handle(mux, s.onProcesses(s.unlessStopping(s.Processes.Start)))
	Stop.handle(mux, s.onProcesses(s.Processes.Stop))
	Restart.handle(mux, s.onProcesses(s.unlessStopping(s.Processes.Restart)))
	Scale.handle(mux, s.scale)
	Signal.handle(mux, s.signal)

	Send.handle(mux, s.send)
	Task.handle(mux, s.task)
	Broadcast.handle(mux, s.broadcast)
	return mux
}
