package main

import (
	"fmt"
	"strings"
)

// A batch is a daemon that is ready to run one batch job over a table's matching rows.
type batch struct {
	site
	daemon *process
}

// newBatch takes the job's action, and any other tables of the configuration.
func (t table) newBatch(action string, others ...string) batch {
	s := t.rig.newSite(t.pool("source") + strings.Join(others, "") + batchJob(action))
	return batch{s, s.serve()}
}

func batchJob(action string) string {
	return fmt.Sprintf(`
[job.batch]
%s

[job.batch.batch]
pool = "source"
tables = [{ name = "events", where = %q }]
`, action, matching)
}

// pass does the work.
func (b batch) pass() { b.run("run", "batch") }

func (b batch) peakMemory() float64 { return float64(b.daemon.status().VmHWM) }

// archiver returns a run of pt-archiver over the matching rows.
func (t table) archiver(flags ...string) func() {
	program := t.rig.need("pt-archiver", "percona-toolkit")
	common := []string{"--no-version-check", "--source", t.archiverDSN(), "--where", matching, "--limit", "1000", "--commit-each"}
	return func() { t.rig.output(program, append(common, flags...)...) }
}

func (t table) archiverDSN() string {
	return fmt.Sprintf("S=%s,u=root,D=%s,t=events,A=utf8mb4,L=1", t.Socket(), t.database)
}

func usualRows(r *rig) int { return size(r, 1_000_000, 30_000) }
