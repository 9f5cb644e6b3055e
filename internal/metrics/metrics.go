// Package metrics serves Prometheus metrics. Most are read from snapshots at
// each scrape, and so cost nothing in between.
package metrics

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
)

// Metrics is an [event.Sink], for what no snapshot holds.
type Metrics struct {
	registry            *prometheus.Registry
	lateness            prometheus.Histogram
	reloads             *prometheus.CounterVec
	problems, restarts  *prometheus.CounterVec
	batchRows           *prometheus.CounterVec
	passRows, passTotal *prometheus.GaugeVec
}

// New returns metrics that read those sources.
func New(sources Sources) *Metrics {
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		lateness: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "scheduld_job_lateness_seconds", Help: "How long after their slots runs began.", Buckets: prometheus.ExponentialBuckets(50e-6, 4, 10),
		}),
		reloads: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "scheduld_reloads_total", Help: "Reloads, by result."}, []string{"result"}),
		problems: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "scheduld_worker_problems_total", Help: "Messages that were dropped or not acknowledged.",
		}, []string{"name"}),
		restarts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "scheduld_process_restarts_total", Help: "Exits after which the instance is to start again.",
		}, []string{"name"}),
		batchRows: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "scheduld_batch_rows_total", Help: "Rows that runs of a batch have handled, counted as each ends.",
		}, []string{"name"}),
		passRows: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "scheduld_batch_pass_rows_done", Help: "Rows that the latest pass has handled so far.",
		}, []string{"name", "table"}),
		passTotal: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "scheduld_batch_pass_rows", Help: "Rows that it has to handle in all, once they are counted.",
		}, []string{"name", "table"}),
	}
	m.reloads.WithLabelValues("applied")
	m.reloads.WithLabelValues("rejected")
	m.registry.MustRegister(m.lateness, m.reloads, m.problems, m.batchRows, m.passRows, m.passTotal, collector{sources, m.restarts},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Event implements [event.Sink].
func (m *Metrics) Event(e event.Event) {
	switch d := e.Detail.(type) {
	case event.JobStarted:
		if d.Run.Trigger == jobs.BySchedule {
			m.lateness.Observe(d.Late.Seconds())
		}
	case event.JobFinished:
		if d.Run.Resumable && d.Rows != nil {
			m.batchRows.WithLabelValues(e.Job).Add(float64(*d.Rows))
		}
	case event.BatchProgress:
		m.passRows.WithLabelValues(e.Job, d.Table).Set(float64(d.Rows))
		m.passTotal.WithLabelValues(e.Job, d.Table).Set(float64(d.Total))
	case event.ReloadApplied:
		m.reloads.WithLabelValues("applied").Inc()
		forget(d.Removed, m.problems.MetricVec, m.restarts.MetricVec, m.batchRows.MetricVec)
		forget(slices.Concat(d.Removed, d.Changed), m.passRows.MetricVec, m.passTotal.MetricVec) // its tables may be others now
	case event.ProcessExited:
		if d.RestartIn != nil { // the counts in snapshots leave with their instances
			m.restarts.WithLabelValues(e.Process).Inc()
		}
	case event.WorkerProblem:
		m.problems.WithLabelValues(e.Process).Add(float64(d.Count))
	case event.Notice:
		if d.Kind() == event.ReloadRejected {
			m.reloads.WithLabelValues("rejected").Inc()
		}
	}
}

func forget(names []string, families ...*prometheus.MetricVec) {
	for _, name := range names {
		for _, family := range families {
			family.DeletePartialMatch(prometheus.Labels{"name": name})
		}
	}
}

// Handler serves a scrape.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}
