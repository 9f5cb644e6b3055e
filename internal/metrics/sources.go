package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/pool"
)

// Sources are the parts of the daemon whose snapshots a scrape reads.
type Sources struct {
	Jobs       *jobs.Set
	Processes  *process.Set
	Hub        *ipc.Hub
	Pools      *pool.Registry
	History    *history.History
	LogDropped func() int64
}

type collector struct {
	Sources
	// restarts is collected here, so that each process has its series from the start.
	restarts *prometheus.CounterVec
}

// A family's first label is "name", since Prometheus keeps "job" and "instance" for itself.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("scheduld_"+name, help, labels, nil), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("scheduld_"+name, help, labels, nil), prometheus.GaugeValue}
}

var (
	jobRuns        = counter("job_runs_total", "Runs that have ended.", "name", "status")
	jobSkipped     = counter("job_skipped_total", "Slots that were skipped, once there is one.", "name")
	jobMissed      = counter("job_missed_total", "Slots that passed unseen, once there is one.", "name")
	jobRunning     = gauge("job_running", "Runs under way, while there is one.", "name")
	jobPaused      = gauge("job_paused", "1 while the job is paused.", "name")
	jobLastSuccess = gauge("job_last_success_timestamp_seconds", "When a run last succeeded.", "name")
	jobDuration    = gauge("job_last_duration_seconds", "How long the last run took.", "name")

	instances = gauge("process_instances", "Instances, by state.", "name", "state")

	tasksQueued   = gauge("task_queue_depth", "Tasks that wait for a worker.", "name")
	tasksRunning  = gauge("tasks_running", "Tasks that workers have taken.", "name")
	tasksCapacity = gauge("task_capacity", "Tasks that the ready workers take at once.", "name")

	poolSize     = gauge("pool_size", "The most connections.", "name")
	poolOpen     = gauge("pool_connections_open", "Connections that are open.", "name")
	poolInUse    = gauge("pool_connections_in_use", "Connections that are lent.", "name")
	poolWaiting  = gauge("pool_waiting", "Borrowers that wait for a connection.", "name")
	poolWaits    = counter("pool_waits_total", "Borrowers that found no free connection.", "name")
	poolWaitTime = counter("pool_wait_seconds_total", "The time that they waited.", "name")

	logDropped = counter("log_dropped_lines_total", "Lines that the log's reader did not take.")
)

type sink chan<- prometheus.Metric

func (s sink) add(f family, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

// addIfAny keeps a scrape of thousands of jobs small.
func (s sink) addIfAny(f family, n int, labels ...string) {
	if n > 0 {
		s.add(f, float64(n), labels...)
	}
}

// Describe names nothing, which spares a scrape the registry's checks of each series against it.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (s collector) Collect(out chan<- prometheus.Metric) {
	for _, job := range s.Jobs.Snapshots() {
		s.collectJob(out, job)
	}
	for _, p := range s.Processes.Snapshots() {
		s.collectProcess(out, p)
	}
	for _, p := range s.Pools.Snapshots() {
		collectPool(out, p)
	}
	sink(out).add(logDropped, float64(s.LogDropped()))
}

func (s collector) collectJob(out sink, job jobs.Snapshot) {
	name := job.Definition.Name
	for i, status := range jobs.Endings {
		// increase() would miss the first failure of a series that began at 1.
		if job.Ended[i] > 0 || status == jobs.OK || status == jobs.Failed || status == jobs.TimedOut && job.Definition.Timeout > 0 {
			out.add(jobRuns, float64(job.Ended[i]), name, string(status))
		}
	}
	out.addIfAny(jobSkipped, job.Skips, name)
	out.addIfAny(jobMissed, job.Missed, name)
	out.addIfAny(jobRunning, len(job.Active), name)
	if job.Pause != "" {
		out.add(jobPaused, 1, name)
	}
	if job.Last != nil {
		out.add(jobDuration, job.Last.Duration.Seconds(), name)
	}
	if job.LastSuccess.IsZero() {
		before, _ := s.History.Before(name)
		job.LastSuccess = before.LastSuccess
	}
	if !job.LastSuccess.IsZero() {
		out.add(jobLastSuccess, float64(job.LastSuccess.UnixNano())/float64(time.Second), name)
	}
}

func (s collector) collectProcess(out sink, p process.Snapshot) {
	name, states := p.Definition.Name, map[process.State]int{process.Running: 0}
	for _, inst := range p.Instances {
		states[inst.State]++
	}
	for state, n := range states {
		out.add(instances, float64(n), name, string(state))
	}
	out <- s.restarts.WithLabelValues(name)
	if p.Definition.Launch.Worker {
		load := s.Hub.Load(name)
		out.add(tasksQueued, float64(load.Queued), name)
		out.add(tasksRunning, float64(load.Running), name)
		out.add(tasksCapacity, float64(load.Capacity), name)
	}
}

func collectPool(out sink, p pool.Snapshot) {
	out.add(poolSize, float64(p.Size), p.Name)
	out.add(poolOpen, float64(p.Open), p.Name)
	out.add(poolInUse, float64(p.InUse), p.Name)
	out.add(poolWaiting, float64(p.Waiting), p.Name)
	out.add(poolWaits, float64(p.Waits), p.Name)
	out.add(poolWaitTime, p.WaitTime.Seconds(), p.Name)
}
