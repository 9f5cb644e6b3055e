// Package master wires the daemon together, and owns its signals, its reloads and its shutdown.
package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/internal/batches"
	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/logs"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/statedir"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/scheduler"
	"github.com/scheduld/scheduld/supervisor"
	"github.com/scheduld/scheduld/systemd"
)

// Options configure a [Master].
type Options struct {
	Config   *config.Config
	StateDir string
	Version  string
	// Foreground names the one job for which "run" has started this master. The
	// log then goes to stderr, and holds only trouble and the workers' output.
	Foreground string
	// Wall replaces the system's wall clock for slots.
	Wall scheduler.Clock
}

// A Master is the daemon.
type Master struct {
	opts     Options
	notifier systemd.Notifier
	current  atomic.Pointer[control.Generation]
	// definitions are kept over reloads, for the jobs that do not change.
	definitions map[string]*jobs.Definition

	stopping context.Context
	stop     context.CancelCauseFunc
	reloads  chan reloadRequest

	bus event.Bus
	sinks
	state     *store.State
	listener  net.Listener
	scheduler *scheduler.Scheduler
	spawner   *supervisor.Spawner
	pools     pool.Registry
	batches   *batches.Batches
	cluster   *cluster.Cluster // nil on a host of its own
	hub       *ipc.Hub
	processes *process.Set
	jobs      *jobs.Set

	closeSpawner func()
	// closers run in reverse.
	closers []func()
}

// Open takes the state folder and readies the parts. Nothing runs before [Master.Run].
func Open(opts Options) (*Master, error) {
	m := &Master{opts: opts, reloads: make(chan reloadRequest, 1)}
	m.stopping, m.stop = context.WithCancelCause(context.Background())
	if opts.Foreground == "" {
		m.notifier = systemd.FromEnvironment()
	}
	if err := m.open(); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func (m *Master) open() error {
	unlock, err := statedir.Lock(m.opts.StateDir)
	if err != nil {
		return err
	}
	m.onClose(unlock)

	m.openLog()
	m.bus.Announce(event.Info("daemon.starting", "its state is in %s", m.opts.StateDir))
	if statedir.InMemory(m.opts.StateDir) {
		m.bus.Announce(event.Warning("config.warning", errors.New("the state folder is in memory, so history, pauses and the places of batches will be lost: give it a writable disk")))
	}
	m.state = store.OpenState(m.opts.StateDir, &m.bus)
	m.onClose(m.state.Close)

	if m.listener, err = control.Listen(m.opts.StateDir); err != nil {
		return err
	}
	m.onClose(func() { _ = m.listener.Close() })
	if m.scheduler, err = scheduler.New(scheduler.Options{Wall: m.opts.Wall, OnCorrection: m.onClockCorrection}); err != nil {
		return err
	}
	m.onClose(m.scheduler.Close)
	if m.spawner, err = supervisor.NewSpawner(m.spawnerOptions()); err != nil {
		return err
	}
	m.closeSpawner = sync.OnceFunc(func() { m.spawner.Close(supervisor.StopOptions{Timeout: leftoverTimeout}) })
	m.onClose(m.closeSpawner)

	m.openProcesses()
	if err := m.openJobs(); err != nil {
		return err
	}
	return m.openWatchers()
}

// openProcesses also gives workers what they may ask for: timers, SQL and Redis.
func (m *Master) openProcesses() {
	m.hub = ipc.NewHub(m.bus.Problem)
	process.ServeTimers(m.hub, m.scheduler)
	m.processes = process.NewSet(process.Options{Spawner: m.spawner, Hub: m.hub, Bus: &m.bus, OnCritical: func(cause error) {
		m.stop(fmt.Errorf("a critical process gave up: %w", cause))
	}})
	queries := action.Queries{Pools: &m.pools, Allowed: m.processes.MayUse}
	m.hub.Handle("query", queries.SQL)
	m.hub.Handle("redis", queries.Redis)
}

func (m *Master) openJobs() error {
	m.batches = batches.New(m.opts.StateDir)
	if err := m.pools.Apply(m.opts.Config.Pools); err != nil {
		return config.Problems{{File: m.opts.Config.Path, Message: err.Error()}}
	}
	var gate jobs.Gate = m.state
	if c := m.opts.Config; c.Cluster != (config.Cluster{}) {
		m.cluster = cluster.New(cluster.Options{
			Cluster: c.Cluster, Version: m.opts.Version, Pools: &m.pools, Bus: &m.bus, State: m.state, Now: m.scheduler.Now,
			Output: func(run string) string { return m.history.Tail(run) },
		}, c)
		gate, m.batches.Cluster = m.cluster, m.cluster
	}
	m.jobs = jobs.NewSet(jobs.Options{
		Scheduler: m.scheduler, Gate: gate, Observer: m.state.Observing(event.Jobs{Bus: &m.bus}),
		Recall: func(def *jobs.Definition) jobs.Past { return m.state.Recall(def, m.current.Load().Number == 1) },
	})
	return nil
}

func (m *Master) onClose(closer func()) { m.closers = append(m.closers, closer) }

func (m *Master) close() {
	for _, closer := range slices.Backward(m.closers) {
		closer()
	}
}

// perChildVariables would mislead our children if we ourselves run under a scheduld.
var perChildVariables = []string{"SCHEDULD_JOB", "SCHEDULD_RUN", "SCHEDULD_SLOT", "SCHEDULD_EVENT", "SCHEDULD_TABLE", "SCHEDULD_PROCESS", "SCHEDULD_INSTANCE"}

func (m *Master) spawnerOptions() supervisor.Options {
	opts := supervisor.Options{
		AdoptOrphans: true,
		ThreadsLast:  true,
		Warn:         func(err error) { m.bus.Announce(event.Warning("guard.failed", err)) },
		Env: slices.DeleteFunc(systemd.ChildEnv(os.Environ()), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return slices.Contains(perChildVariables, name)
		}),
	}
	if logs.StdoutIsJournal() {
		opts.MaxLine = logs.JournalMaxLine
	}
	return opts
}

func (m *Master) onClockCorrection(back time.Duration) {
	m.bus.Announce(event.Warning("clock.corrected", fmt.Errorf("the clock went back by %s; schedules follow the new time", duration.Rough(back))))
}
