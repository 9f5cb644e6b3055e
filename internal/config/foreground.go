package config

import (
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

// LoadJob is like [Load], but keeps one job, without its schedule and alerts,
// and only the pools and processes that it needs. Those wait to be started.
// What the others lack is no error.
func LoadJob(path, name string) (*Config, error) {
	config, problems := load(path, secretTracker{})
	if err := problems.withoutLacks().orNil(); err != nil {
		return nil, err
	}
	job := config.Job(name)
	if job == nil {
		return nil, Problems{{File: path, Message: config.NoSuch("job", name).Error()}}
	}
	job.Alerts, config.OnFailure, config.Web = Alerts{}, "", nil
	job.When.Schedule, job.When.After = nil, nil
	config.Jobs, config.Partial = []*Job{job}, true

	needed := map[string]bool{"job." + name: true, "process." + job.Workers(): true}
	for _, p := range slices.Backward(config.Processes) {
		for _, other := range p.Needs {
			needed["process."+other] = needed["process."+other] || needed["process."+p.Name]
		}
		p.Autostart, p.Critical, p.Alerts = false, false, Alerts{}
	}
	config.Processes = slices.DeleteFunc(config.Processes, func(p *Process) bool { return !needed["process."+p.Name] })
	config.SharedDigest = ""
	if !job.Shared {
		config.Cluster = Cluster{}
	}
	pools := append(job.Pools(), config.Cluster.Pool)
	needed["cluster.node"] = job.Shared
	for _, p := range config.Processes {
		pools = append(pools, p.Pools...)
	}
	for _, name := range pools {
		needed["pool."+name] = true
	}
	config.Pools = slices.DeleteFunc(config.Pools, func(p pool.Config) bool { return !needed["pool."+p.Name] })

	// A top-level env_file that cannot be read matters only as the cause of another lack.
	if slices.ContainsFunc(problems, func(p Problem) bool { return needed[p.table] }) {
		return nil, slices.DeleteFunc(problems, func(p Problem) bool { return !needed[p.table] && !strings.HasPrefix(p.table, "env_file") }).orNil()
	}
	return config, nil
}
