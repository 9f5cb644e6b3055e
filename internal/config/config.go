// Package config turns TOML files into validated options, or into a list of all
// that is wrong with them.
//
// The structs in keys.go are the one definition of the file's keys.
package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/logfiles"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/scheduler"
)

// A Config is a whole, valid configuration.
type Config struct {
	Path      string
	Zone      *time.Location
	LogFormat string
	LogLevel  zapcore.Level
	// OnFailure is the alert for trouble of the daemon itself.
	OnFailure   string
	RemindAfter time.Duration
	History     bool
	HistoryKeep int
	// Web is nil unless the page is served.
	Web     *Web
	Cluster Cluster
	// SharedDigest differs between hosts whose shared jobs do.
	SharedDigest string

	// Jobs are sorted by name. Processes are by priority, and each comes after those that it needs.
	Jobs      []*Job
	Processes []*Process
	Pools     []pool.Config

	// Partial marks the result of [LoadJob].
	Partial bool
	files   map[string]textFile
	secrets secretTracker
}

// Web is the [web] table.
type Web struct{ Listen, Token string }

// A Job is one [job.NAME] table.
type Job struct {
	Name string
	When When
	jobs.Policy
	Alerts   Alerts
	LogFiles logfiles.Files
	// Action is a [CommandAction], a [WorkerAction], or from package action an
	// SQL, a Redis or an HTTP, which lacks only its pools.
	Action any
	// Batch, if there is one, makes the action its cell.
	Batch *Batch
}

// A Batch is one [job.NAME.batch] table. Source, Target and Replicas name pools.
type Batch struct {
	batch.Spec
	Source, Target string
	Replicas       []string
}

// Pools returns the names of those that the job uses.
func (j *Job) Pools() (names []string) {
	switch a := j.Action.(type) {
	case action.SQL:
		names = []string{a.Pool}
	case action.Redis:
		names = []string{a.Pool}
	}
	if b := j.Batch; b != nil {
		names = append([]string{b.Source, b.Target}, b.Replicas...)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
}

// Workers returns the process whose workers the job uses, if any.
func (j *Job) Workers() string {
	a, _ := j.Action.(WorkerAction)
	name, _, _ := strings.Cut(a.To, "/")
	return name
}

// When is a job's schedule.
type When struct {
	// Text says it in words, and differs whenever the schedule does.
	Text     string
	Zone     *time.Location
	Schedule scheduler.Schedule
	After    *time.Duration
}

// Alerts names the jobs that tell of a job or process.
type Alerts struct {
	OnFailure, OnSuccess string
	ExpectSuccessWithin  time.Duration
}

// A Process is one [process.NAME] table.
type Process struct {
	process.Definition
	Alerts   Alerts
	LogFiles logfiles.Files
}

// Job returns the job with that name, or nil.
func (c *Config) Job(name string) *Job {
	i, found := slices.BinarySearchFunc(c.Jobs, name, func(j *Job, name string) int { return strings.Compare(j.Name, name) })
	if !found {
		return nil
	}
	return c.Jobs[i]
}

// Process returns the process with that name, or nil.
func (c *Config) Process(name string) *Process {
	if i := slices.IndexFunc(c.Processes, func(p *Process) bool { return p.Name == name }); i >= 0 {
		return c.Processes[i]
	}
	return nil
}

// Pool returns the pool with that name, or the zero one.
func (c *Config) Pool(name string) pool.Config {
	if i := slices.IndexFunc(c.Pools, func(p pool.Config) bool { return p.Name == name }); i >= 0 {
		return c.Pools[i]
	}
	return pool.Config{}
}

// Defines reports whether a job or a process has that name.
func (c *Config) Defines(name string) bool { return c.Job(name) != nil || c.Process(name) != nil }

// MayDefine is like [Config.Defines], but true for any name if [LoadJob] has left some out.
func (c *Config) MayDefine(name string) bool { return c.Partial || c.Defines(name) }

// Names returns those of a kind: "job", "process" or "job or process".
func (c *Config) Names(kind string) (names []string) {
	if strings.Contains(kind, "job") {
		for _, job := range c.Jobs {
			names = append(names, job.Name)
		}
	}
	if strings.Contains(kind, "process") {
		for _, p := range c.Processes {
			names = append(names, p.Name)
		}
	}
	return names
}

// NoSuch returns the error for a name that is not among [Config.Names].
func (c *Config) NoSuch(kind, name string) error {
	switch {
	case c.Process(name) != nil:
		return fmt.Errorf("%s is a process, not a job: use start, stop or restart", name)
	case c.Job(name) != nil:
		return fmt.Errorf("%s is a job, not a process: use run, pause, resume or cancel", name)
	}
	return fmt.Errorf("there is no %s named %q%s", kind, name, Suggest(name, c.Names(kind)))
}
