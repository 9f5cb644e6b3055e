package config

import (
	"slices"
	"strings"
)

// alertOnFailure returns a table's own alert, or else the default.
func (l *loader) alertOnFailure(n node, own string) string {
	switch {
	case n.has("on_failure"):
		return own
	case l.config.OnFailure == n.name():
		return ""
	}
	return l.config.OnFailure
}

func (l *loader) checkAlerts() {
	refer := func(n node) {
		if name, _ := n.value.(string); name != "" {
			l.find(&l.jobs, n, name)
		}
	}
	refer(l.root.at("on_failure"))
	for _, table := range l.processes.tables {
		refer(table.at("on_failure"))
	}
	for _, job := range l.config.Jobs {
		table := l.jobs.tables[job.Name]
		refer(table.at("on_failure"))
		refer(table.at("on_success"))
		if job.Alerts.OnFailure == job.Name {
			table.at("on_failure").failf("names the job itself: name another, or use retries")
		}
		l.checkSuccessChain(table, job)
	}
}

func (l *loader) checkSuccessChain(table node, job *Job) {
	const maxChain = 100
	chain := []string{job.Name}
	for next := l.config.Job(job.Alerts.OnSuccess); next != nil && !slices.Contains(chain[1:], next.Name); next = l.config.Job(next.Alerts.OnSuccess) {
		if chain = append(chain, next.Name); next == job {
			table.at("on_success").failf("makes a loop (%s): remove one link", strings.Join(chain, " → "))
			return
		} else if len(chain) > maxChain {
			table.at("on_success").failf("starts a chain of over %d jobs: join some of them in a script", maxChain)
			return
		}
	}
}
