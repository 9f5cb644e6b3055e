package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/oklog/run"

	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/supervisor"
)

// Signals are those that [Master.Run] acts on. PIPE is among them so that a closed stdout does not end the daemon.
var Signals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE}

// A signalError is the ordinary cause of a shutdown.
type signalError struct{ syscall.Signal }

func (e signalError) Error() string { return "got " + supervisor.SignalName(e.Signal) }

// Run starts the work, and returns when it has been stopped: nil if by a signal.
func (m *Master) Run(signals <-chan os.Signal) error {
	defer m.close()
	stopped := make(chan struct{})
	api := &control.Server{
		Version: m.opts.Version, Started: time.Now(), Foreground: m.opts.Foreground,
		Jobs: m.jobs, Processes: m.processes, Hub: m.hub, Pools: &m.pools, Batches: m.batches,
		Bus: &m.bus, State: m.state, History: m.history, Recent: &m.recent,
		Cluster: m.cluster, Stopping: m.stopping, Stopped: stopped, Current: m.current.Load, Reload: m.requestReload,
	}
	m.apply(m.opts.Config)
	if m.cluster != nil {
		m.cluster.Start(m.jobs, func(view *cluster.View) { api.Follow(view); m.alerts.OnView() })
	}

	// The work is interrupted first, and that waits for its end, so signals,
	// commands and the watchdog are served throughout a shutdown.
	var group run.Group
	group.Add(func() error { defer close(stopped); return m.work() }, func(err error) { m.stop(err); <-stopped })
	addUntilCancelled(&group, func(ctx context.Context) { m.handleSignals(ctx, signals) })
	addUntilCancelled(&group, func(ctx context.Context) { m.notifier.Watchdog(ctx, m.scheduler.Ping) })
	addServer(&group, m.listener, api.Handler())
	err := group.Run()

	if _, ordinary := errors.AsType[signalError](err); ordinary {
		m.bus.Announce(event.Info("daemon.stopped", "all children have ended"))
		return nil
	}
	m.bus.Announce(event.Failure("daemon.stopped", err))
	return err
}

func addUntilCancelled(group *run.Group, actor func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	group.Add(func() error { actor(ctx); return nil }, func(error) { cancel() })
}

func addServer(group *run.Group, listener net.Listener, handler http.Handler) {
	const lastAnswers = time.Second
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	group.Add(func() error { return server.Serve(listener) }, func(error) {
		ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
		defer cancel()
		_ = server.Shutdown(ctx) // Close sees to the rest
		_ = server.Close()
	})
}

// work announces the daemon, takes reloads until it is told to stop, and shuts down.
func (m *Master) work() error {
	c := m.opts.Config
	m.bus.Announce(event.DaemonReady{PID: os.Getpid(), Version: m.opts.Version, Config: c.Path, Jobs: len(c.Jobs), Processes: len(c.Processes)})
	m.notifier.Ready(m.summary())
	m.warn(c, func(string) bool { return true })
	for {
		select {
		case request := <-m.reloads:
			request.answer(m.reload(request.force))
		case <-m.stopping.Done():
			m.shutDown()
			return context.Cause(m.stopping)
		}
	}
}

func (m *Master) summary() string {
	current := m.current.Load()
	return fmt.Sprintf("%s, generation %d", event.Inventory(len(current.Jobs), len(current.Processes)), current.Number)
}

func (m *Master) handleSignals(ctx context.Context, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case sig := <-signals:
			switch {
			case sig == syscall.SIGPIPE:
			case sig == syscall.SIGHUP:
				select {
				case m.reloads <- reloadRequest{answer: func(control.Reloaded, error) {}}:
				default: // the reload that waits will read the same files
				}
			case m.stopping.Err() == nil:
				m.stop(signalError{sig.(syscall.Signal)})
			default:
				m.bus.Announce(event.Warning("daemon.killing", errors.New("a second signal: killing what is left")))
				m.jobs.KillAll(jobs.Interrupt.Cause("by a second signal"))
				m.spawner.Kill()
			}
		}
	}
}

const (
	// alertTimeout is how long alerts that are on their way have, such as that of a critical process.
	alertTimeout = 10 * time.Second
	// leftoverTimeout is how long what jobs left in the background has to end.
	leftoverTimeout = 5 * time.Second
)

// shutDown stops schedules and runs, then processes, then what they stood on.
func (m *Master) shutDown() {
	m.bus.Announce(event.Info("daemon.stopping", "%v", context.Cause(m.stopping)))
	var runs time.Duration
	for _, job := range m.jobs.Snapshots() {
		runs = max(runs, 2*job.Definition.StopTimeout) // to finish, then to heed TERM
	}
	const margin = 15 * time.Second
	m.notifier.Stopping(alertTimeout + runs + m.processes.StopBudget() + leftoverTimeout + margin)

	m.jobs.EndSchedules()
	m.alerts.Close(alertTimeout)
	m.jobs.Shutdown()
	if m.cluster != nil {
		m.alerts.HandOver()
		m.cluster.Close()
	}
	m.processes.Shutdown()
	m.closeSpawner()
	m.hub.Close()
	m.pools.Close()
	m.batches.Close()
}
