package master

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/statedir"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

type reloadRequest struct {
	force  bool
	answer func(control.Reloaded, error)
}

func (m *Master) requestReload(ctx context.Context, force bool) (control.Reloaded, error) {
	type verdict struct {
		control.Reloaded
		err error
	}
	verdicts := make(chan verdict, 1)
	request := reloadRequest{force, func(r control.Reloaded, err error) { verdicts <- verdict{r, err} }}
	for reloads := m.reloads; ; reloads = nil { // once it is sent, only the verdict is awaited
		select {
		case reloads <- request:
		case v := <-verdicts:
			return v.Reloaded, v.err
		case <-m.stopping.Done():
			return control.Reloaded{}, control.ErrStopping
		case <-ctx.Done():
			return control.Reloaded{}, ctx.Err()
		}
	}
}

// reload touches nothing unless all of the new configuration is valid.
func (m *Master) reload(force bool) (control.Reloaded, error) {
	m.notifier.Reloading()
	old := m.current.Load()
	next, err := old.Reload()
	if err == nil && !force {
		err = next.CheckWhole(old.Config)
	}
	if err == nil {
		err = m.acquire(old.Config, next)
	}
	if err != nil {
		m.bus.Announce(event.Failure(event.ReloadRejected, err))
		m.notifier.Ready(m.summary() + "; reload rejected: " + err.Error())
		return control.Reloaded{}, err
	}

	m.bus.Announce(event.Info("reload.started", "the configuration is valid"))
	diff, change := next.Diff(old.Config), m.apply(next)
	_ = m.pools.Apply(next.Pools) // after acquire this only removes pools, which cannot fail
	acks := m.hub.Reload(m.stopping, old.Number+1, change.Undisturbed)
	applied := event.ReloadApplied{
		Generation: old.Number + 1, Added: diff.Added, Changed: diff.Changed, Removed: diff.Removed, Acked: acks.Acked, Missing: acks.Missing,
	}
	m.bus.Announce(applied)
	m.notifier.Ready(m.summary())
	warnings := m.warn(next, func(name string) bool {
		_, added := slices.BinarySearch(diff.Added, name)
		_, changed := slices.BinarySearch(diff.Changed, name)
		return added || changed
	})
	return control.Reloaded{ReloadApplied: applied, Warnings: warnings, Change: change}, nil
}

// acquire takes the steps that can still fail, and undoes them if one does.
// Pools that are to go stay until the jobs that use them have.
func (m *Master) acquire(old, next *config.Config) error {
	if next.Cluster != old.Cluster {
		return config.Problems{{File: next.Path, Key: "cluster", Message: "cannot change while runs hold its leases: restart the daemon"}}
	}
	leaving := slices.DeleteFunc(slices.Clone(old.Pools), func(p pool.Config) bool { return next.Pool(p.Name).Name != "" })
	err := m.pools.Apply(append(leaving, next.Pools...))
	if err == nil {
		if err = m.web.Apply(next.Web); err != nil {
			err = errors.Join(err, m.pools.Apply(old.Pools))
		}
	}
	if err != nil {
		return config.Problems{{File: next.Path, Message: err.Error()}}
	}
	return nil
}

// apply broadcasts a generation to the goroutines of jobs and processes.
func (m *Master) apply(next *config.Config) process.Change {
	old := m.current.Load()
	if old == nil {
		old = &control.Generation{Config: &config.Config{}}
	}
	_ = statedir.RecordConfig(m.opts.StateDir, next.Path) // the store reports a disk that cannot be written
	m.configureSinks(next)
	defer m.alerts.Review()
	m.state.Prune(next.MayDefine)

	jobDefs, byName := make([]*jobs.Definition, len(next.Jobs)), make(map[string]*jobs.Definition, len(next.Jobs))
	for i, job := range next.Jobs {
		if before := old.Job(job.Name); before != nil && before.Equal(job) {
			jobDefs[i] = m.definitions[job.Name]
		} else {
			jobDefs[i] = &jobs.Definition{Name: job.Name, Schedule: job.When.Schedule, After: job.When.After, Policy: job.Policy, Action: m.action(job)}
		}
		byName[job.Name] = jobDefs[i]
	}
	processDefs := make([]*process.Definition, len(next.Processes))
	for i, p := range next.Processes {
		processDefs[i] = &p.Definition
	}

	// Loading and starting leave garbage, which an idle daemon would keep for minutes.
	time.AfterFunc(time.Second, debug.FreeOSMemory)
	m.definitions = byName
	m.current.Store(&control.Generation{Config: next, Number: old.Number + 1})
	return m.processes.Apply(processDefs, func() { m.jobs.Apply(jobDefs) })
}

// warn returns what could not start now, and logs the jobs among that: a process fails at once, and so logs it itself.
// It also logs and returns the variables that children do not inherit, and the warnings of env files.
func (m *Master) warn(c *config.Config, wanted func(name string) bool) []config.Warning {
	warnings := c.Warnings(wanted)
	for _, w := range warnings {
		if w.Job != "" {
			m.bus.Emit(event.Source{Job: w.Job}, event.Warning("config.warning", w.Err))
		}
	}
	envWarnings := append(c.ListWithheldVariables(wanted), c.ListEnvFileWarnings()...)
	for _, w := range envWarnings {
		m.bus.Emit(event.Source{Job: w.Job, Process: w.Process, Instance: event.AllInstances}, event.Warning("config.warning", w.Err))
	}
	return append(warnings, envWarnings...)
}
