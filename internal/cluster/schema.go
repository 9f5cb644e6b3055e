package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

// migrations are applied in order, by whichever hosts get to them. MySQL cannot
// undo DDL and a host may die in the middle, so each statement must be safe to
// repeat. Hosts of the version before keep running meanwhile, so it may only add.
var migrations = [][]string{{
	// A row is a lease. Whatever carries a token that is not here is free for the taking.
	`CREATE TABLE IF NOT EXISTS scheduld_nodes (
		cluster {name} NOT NULL, token {name} NOT NULL, expires BIGINT NOT NULL, report {text} NOT NULL,
		PRIMARY KEY (cluster, token)) {engine}`,

	// The primary key gives a slot to one host; its ticket is empty. Other runs have one.
	// turn is 1 for the run that keeps others out, and 2 for the one that waits for it.
	`CREATE TABLE IF NOT EXISTS scheduld_runs (
		cluster {name} NOT NULL, job {name} NOT NULL, slot BIGINT NOT NULL, ticket {name} NOT NULL,
		run {name} NOT NULL, token {name} NOT NULL, status {name} NOT NULL, turn SMALLINT,
		stop SMALLINT NOT NULL DEFAULT 0, shared SMALLINT NOT NULL DEFAULT 0,
		started BIGINT NOT NULL, detail {text} NOT NULL, output {text},
		PRIMARY KEY (cluster, job, slot, ticket), UNIQUE (cluster, job, turn)) {engine}`,
	`CREATE INDEX scheduld_runs_of_job ON scheduld_runs (cluster, job, status, started)`,
	`CREATE INDEX scheduld_runs_by_status ON scheduld_runs (cluster, status, started)`,

	`CREATE TABLE IF NOT EXISTS scheduld_marks (
		cluster {name} NOT NULL, kind {name} NOT NULL, name {name} NOT NULL, stamp BIGINT NOT NULL, note {text} NOT NULL,
		PRIMARY KEY (cluster, kind, name)) {engine}`,

	// A pass that has been replaced keeps its row until its checkpoints are dropped.
	`CREATE TABLE IF NOT EXISTS scheduld_passes (
		cluster {name} NOT NULL, pass {name} NOT NULL, job {name} NOT NULL, replaced BIGINT NOT NULL DEFAULT 0,
		definition {text} NOT NULL, checkpointed SMALLINT NOT NULL, ended SMALLINT NOT NULL DEFAULT 0,
		debt DOUBLE PRECISION NOT NULL DEFAULT 0, debt_at DOUBLE PRECISION NOT NULL DEFAULT 0,
		PRIMARY KEY (cluster, pass), UNIQUE (cluster, job, replaced)) {engine}`,
	`CREATE TABLE IF NOT EXISTS scheduld_tables (
		cluster {name} NOT NULL, pass {name} NOT NULL, place INT NOT NULL, shape {text} NOT NULL, cursor_key {text} NOT NULL,
		last_chunk BIGINT NOT NULL DEFAULT 0, planned BIGINT NOT NULL DEFAULT 0, done BIGINT NOT NULL DEFAULT 0,
		PRIMARY KEY (cluster, pass, place)) {engine}`,
	// There are as many seats as cells may work at once.
	`CREATE TABLE IF NOT EXISTS scheduld_chunks (
		cluster {name} NOT NULL, pass {name} NOT NULL, place INT NOT NULL, chunk BIGINT NOT NULL,
		state {name} NOT NULL, token {name}, holder {name}, seat INT,
		bounds {text} NOT NULL, single SMALLINT NOT NULL, size BIGINT NOT NULL, failure {text},
		PRIMARY KEY (cluster, pass, place, chunk), UNIQUE (cluster, pass, seat)) {engine}`,
	`CREATE INDEX scheduld_chunks_by_state ON scheduld_chunks (cluster, state, pass, place, chunk)`,
}}

var errNewer = errors.New("its tables are from a newer version of scheduld: upgrade this host")

// migrate needs no right to create a table if all are there.
func (c *Cluster) migrate(ctx context.Context) error {
	if err := c.probe(ctx, func(d *db) { d.query(`SELECT 1`) }); err != nil {
		return err // a refused login is not about the tables
	}
	var version int
	err := c.probe(ctx, func(d *db) {
		for _, r := range d.query(`SELECT max(version) FROM scheduld_schema`) {
			version = int(r.number())
		}
	})
	if err != nil && !mayPass(err) {
		err = c.define(ctx, `CREATE TABLE IF NOT EXISTS scheduld_schema (version INT NOT NULL PRIMARY KEY) {engine}`)
	}
	if err != nil {
		return err
	}
	if version > len(migrations)+1 {
		return errNewer
	}
	for ; version < len(migrations); version++ {
		if err := c.define(ctx, append(slices.Clip(migrations[version]), fmt.Sprintf("{insert new} INTO scheduld_schema VALUES (%d) {if new}", version+1))...); err != nil {
			return err
		}
	}
	err = c.probe(ctx, func(d *db) { d.query(`SELECT 1 FROM scheduld_chunks WHERE 1 = 0 FOR UPDATE SKIP LOCKED`) })
	if err != nil && !mayPass(err) {
		return fmt.Errorf("%w; a cluster needs MySQL 8.0, MariaDB 10.6 or PostgreSQL 12, and the right to read and write its tables", err)
	}
	return err
}

// define runs statements that another host may be running too. The loser of that race gets an error, and then finds the work done.
func (c *Cluster) define(ctx context.Context, statements ...string) error {
	ctx, cancel := promptly(ctx, 30*time.Second)
	defer cancel()
	for _, sql := range statements {
		err := briefly.Do(ctx, func(int) error {
			return c.use(ctx, func(d *db) {
				if name, isIndex := strings.CutPrefix(sql, "CREATE INDEX "); !isIndex || !d.hasIndex(strings.Fields(name)[0]) {
					d.exec(sql)
				}
			})
		}, func(error, time.Duration) bool { return true })
		if mayPass(err) {
			return err
		} else if err != nil {
			return fmt.Errorf("cannot create the cluster's tables: %w; start one host once with a user that may", err)
		}
	}
	return nil
}

// hasIndex stands in for IF NOT EXISTS, which MySQL lacks.
func (d *db) hasIndex(name string) bool {
	if d.kind == pool.MySQL {
		return len(d.query(`SELECT 1 FROM information_schema.statistics WHERE table_schema = DATABASE() AND index_name = ?`, name)) > 0
	}
	return len(d.query(`SELECT 1 WHERE to_regclass(?) IS NOT NULL`, name)) > 0
}
