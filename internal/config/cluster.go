package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

// Cluster is the [cluster] table. The zero value is no cluster.
type Cluster struct {
	Pool, Name, Node string
	Lease            time.Duration
}

func (l *loader) cluster(n node, keys *clusterKeys) Cluster {
	host, _ := os.Hostname()
	c := Cluster{Pool: keys.Pool, Name: keys.Name, Node: cmp.Or(l.expand(n.at("node"), keys.Node), host), Lease: time.Duration(keys.Lease)}
	if !n.has("pool") {
		n.failf(`has no database: add pool = "NAME"`)
	}
	checkName(n.at("name"), c.Name)
	return c
}

// checkCluster runs once pools and jobs are known.
func (l *loader) checkCluster() {
	c, n := l.config, l.root.at("cluster").at("pool")
	if !n.present() {
		return
	}
	if p, ok := l.usePool(n, c.Cluster.Pool); ok && p.Kind() != pool.MySQL && p.Kind() != pool.Postgres {
		n.failf("%s is a %s pool, which hosts cannot share this way: name a MySQL or PostgreSQL one", p.Name, p.Kind())
	}
	// The digest is of what was written, so it holds no secret, and paths may differ between hosts.
	digest := sha256.New()
	for _, job := range c.Jobs {
		table := l.jobs.tables[job.Name]
		if !job.Shared {
			continue
		}
		fmt.Fprintf(digest, "%q %v\n", job.Name, plain(table.value))
		if table.has("cron") || table.has("at") {
			// Hosts in different zones would disagree on slots.
			for _, month := range []time.Month{time.January, time.July} {
				fmt.Fprint(digest, time.Date(2030, month, 1, 0, 0, 0, 0, job.When.Zone).Unix())
			}
		}
		if job.Batch != nil {
			l.checkSharedBatch(table, job)
		}
	}
	c.SharedDigest = fmt.Sprintf("%.8x", digest.Sum(nil))
}

func (l *loader) checkSharedBatch(table node, job *Job) {
	if job.Batch.LocalCheckpoint {
		table.at("batch").at("checkpoint").failf(`"local" cannot keep a host that was frozen from repeating a chunk: remove it, or set each_host = true`)
	}
	for _, name := range job.Pools() {
		if l.config.Pool(name).Kind() == pool.SQLite {
			table.at("batch").failf("the pool %s is a file on each host, so hosts cannot share this batch: set each_host = true", name)
		}
	}
}
