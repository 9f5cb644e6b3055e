package config

import (
	"cmp"
	"time"

	"github.com/scheduld/scheduld/jobs/action"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

// makeBatch turns a job into one that runs its action for each chunk.
func (l *loader) makeBatch(job *Job, table node, jobKeys *jobKeys) {
	n, keys := table.at("batch"), jobKeys.Batch
	b := &Batch{Source: cmp.Or(keys.Pool, jobKeys.Pool), Target: jobKeys.Pool, Replicas: keys.Replicas,
		SQL: jobKeys.SQL, DeleteSource: keys.DeleteSource, LocalCheckpoint: keys.Checkpoint == "local",
		SkipVerification: !keys.Verify, AllowDeleteSideEffects: keys.AllowDeleteSideEffects, ID: keys.ID, Schedule: job.When.Text, Idempotent: job.Idempotent,
		ChunkSize: keys.ChunkSize, ChunkTime: time.Duration(keys.ChunkTime), ChunkTimeout: time.Duration(keys.ChunkTimeout),
		Retries: job.Retries, RetryDelay: job.RetryDelay, MaxFailedChunks: keys.MaxFailedChunks,
		Concurrency: keys.Concurrency, MaxRate: float64(keys.MaxRate), MaxThreadsRunning: keys.MaxThreadsRunning, MaxLag: time.Duration(keys.MaxLag)}
	for _, t := range keys.Tables {
		b.Tables = append(b.Tables, batch.Table{Name: t.Name, Where: t.Where, Columns: t.Columns, Key: t.Key, DiscardColumns: t.DiscardColumns})
	}
	if table.has("sql") {
		b.Target = cmp.Or(b.Target, b.Source)
	}
	job.Batch, job.Retries, job.Resumable = b, 0, true

	checkCell(table, jobKeys)
	n.only(table.has("sql"), "sql", "verify")
	n.only(table.has("sql") && !b.LocalCheckpoint, "sql that is checkpointed in its database", "id")
	n.only(b.DeleteSource, "delete_source", "allow_delete_side_effects")
	n.only(n.has("replicas"), "replicas", "max_lag")
	n.only(!n.has("chunk_size"), "chunks that size themselves", "chunk_time")
	if b.Source == "" {
		n.failf(`has no database to read: add pool = "NAME"`)
		return
	}
	sourceKey := table.at("pool")
	if n.has("pool") {
		sourceKey = n.at("pool")
	}
	source, known := l.usePool(sourceKey, b.Source)
	target, replicas := source, make([]pool.Config, len(b.Replicas))
	use := func(n node, name string) pool.Config {
		c, ok := l.usePool(n, name)
		known = known && ok
		return c
	}
	if table.has("pool") {
		target = use(table.at("pool"), b.Target)
	}
	for i, name := range b.Replicas {
		replicas[i] = use(n.at("replicas").item(i), name)
	}
	if known {
		for _, problem := range b.Check(source, target, replicas...) {
			table.follow(problem.Key).failf("%s", problem.Problem)
		}
	}
}

func checkCell(job node, keys *jobKeys) {
	for _, key := range []string{"broadcast", "redis", "http"} {
		if job.has(key) {
			job.at(key).failf("cannot work on rows: the cell of a batch is sql, task or command")
		}
	}
	for key, reason := range map[string]string{"stdin": "a cell reads its rows there", "parallel": "a chunk is one transaction; see batch.concurrency"} {
		if job.has(key) {
			job.at(key).failf("does not go with a batch, as %s: remove it", reason)
		}
	}
	if keys.Overlap == "allow" {
		job.at("overlap").failf("a batch has one run at a time: use skip, queue or replace")
	}
	if keys.Batch.Checkpoint == "database" && !job.has("sql") {
		job.at("batch").at("checkpoint").failf("only an sql cell has a transaction to record its chunk in: remove it")
	}
	if err := action.CheckTaskData([]byte(keys.Data)); err != nil {
		job.at("data").failf("%v", err)
	}
}

// checkBatchIdentities rejects two SQL batches that their database would take for one.
func (l *loader) checkBatchIdentities() {
	type identity struct{ source, target, work, schedule, id string }
	jobNames := map[identity]string{}
	for _, job := range l.config.Jobs {
		b := job.Batch
		if b == nil || len(b.SQL) == 0 || b.LocalCheckpoint {
			continue
		}
		source, target := l.config.Pool(b.Source), l.config.Pool(b.Target)
		key := identity{source.URL, target.URL, b.HashWork(source.Kind(), target.Kind()), b.Schedule, b.ID}
		if other, taken := jobNames[key]; taken && source.URL != "" && target.URL != "" {
			l.jobs.tables[job.Name].at("batch").failf(`is the same batch as job %s, with the same pools, tables, sql and schedule: remove one, or add id = "%s"`, other, job.Name)
		}
		jobNames[key] = job.Name
	}
}
