package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/scheduld/scheduld/internal/dbtest"
)

// A product is what differs between the databases.
type product struct {
	flavor dbtest.Flavor
	// args give the server memory for the tables, as a real one has. Its durability stays the default.
	args      []string
	driver    string
	dsn       func(s *dbtest.Server, database string) string
	version   string
	series    string // a table s whose column i counts from 1 to %d
	afterFill string
	idType    string
	parameter string
}

var (
	mariaDB = product{
		flavor: dbtest.MariaDB, args: []string{"--innodb-buffer-pool-size=2G"}, driver: "mysql",
		dsn: func(s *dbtest.Server, database string) string {
			return fmt.Sprintf("root@unix(%s)/%s?interpolateParams=true", s.Socket(), database)
		},
		version: "SELECT version()", series: "(SELECT seq AS i FROM seq_1_to_%d) s", afterFill: "ANALYZE TABLE events", idType: "BIGINT", parameter: "?",
	}
	postgres = product{
		flavor: dbtest.Postgres, args: []string{"--shared_buffers=1GB"}, driver: "pgx", dsn: (*dbtest.Server).SocketURL,
		version: "SHOW server_version", series: "generate_series(1::bigint, %d) s(i)", afterFill: "VACUUM ANALYZE events", idType: "BIGINT", parameter: "$1",
	}
	sqlite = product{
		flavor: dbtest.SQLite, driver: "sqlite",
		dsn: func(s *dbtest.Server, database string) string {
			return strings.Replace(s.URL(database), "sqlite:", "file:", 1) + "?_pragma=busy_timeout(120000)&_pragma=journal_mode(WAL)"
		},
		version: "SELECT sqlite_version()", afterFill: "PRAGMA wal_checkpoint(TRUNCATE)", idType: "INTEGER", parameter: "?",
		series: "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i FROM n) s",
	}
)

// A server is thrown away with its scope.
type server struct {
	product
	*dbtest.Server
	rig *rig
	// shape is that of the tables that it makes.
	shape shape
}

func (r *rig) startServer(p product) server {
	s, err := dbtest.Start(p.flavor, p.args...)
	if errors.Is(err, dbtest.ErrNotInstalled) {
		err = notRunError(err.Error())
	}
	check(err)
	r.cleanup(s.Close)
	return server{p, s, r, usualShape}
}

// A table is in a database of its own. It is reached through a plain driver, not our pool.
type table struct {
	server
	database, name string
	db             *sql.DB
	rows           int
}

// matching picks the rows that a batch works on.
const matching = "kind <> 0"

func (s server) newTable(rows int) table {
	t := table{server: s, database: must(s.NewDatabase()), name: "events", rows: rows}
	t.db = must(sql.Open(s.driver, s.dsn(s.Server, t.database)))
	s.rig.cleanup(func() { _ = t.db.Close() })
	s.rig.versions[string(s.flavor)] = queryValue[string](s.rig, t.db, s.version)
	t.create()
	if rows > 0 {
		t.exec(fmt.Sprintf("INSERT INTO events SELECT i, %s, 0, %s FROM %s", s.shape.kind, s.shape.url, fmt.Sprintf(s.series, rows)))
		t.exec(s.afterFill)
	}
	return t
}

func (t table) create() {
	t.exec(fmt.Sprintf("CREATE TABLE %s (id %s NOT NULL, kind INT NOT NULL, views INT NOT NULL, url VARCHAR(%d) NOT NULL, %s)",
		t.name, t.idType, t.shape.urlLength, t.shape.keys))
	// Otherwise the server would tidy up after one contender in the next one's time.
	t.rig.cleanup(func() { _, _ = t.db.ExecContext(t.rig.ctx, "DROP TABLE "+t.name) })
}

func (t table) exec(statement string) { must(t.db.ExecContext(t.rig.ctx, statement)) }

func queryValue[T any](r *rig, db *sql.DB, query string) (value T) {
	check(db.QueryRowContext(r.ctx, query).Scan(&value))
	return value
}

// A tally stands for a set of rows: one that is missing or doubled changes it.
type tally struct{ rows, idSum, urlBytes int }

func (a tally) plus(b tally) tally {
	return tally{a.rows + b.rows, a.idSum + b.idSum, a.urlBytes + b.urlBytes}
}

func (t table) tally(where string) (found tally) {
	query := "SELECT count(*), coalesce(sum(id), 0), coalesce(sum(length(url)), 0) FROM " + t.name + " WHERE " + where
	check(t.db.QueryRowContext(t.rig.ctx, query).Scan(&found.rows, &found.idSum, &found.urlBytes))
	return found
}

// read decodes every column of the rows that a query gives.
func (t table) read(ctx context.Context, query string, args ...any) (sum tally, _ error) {
	rows, err := t.db.QueryContext(ctx, query, args...)
	if err != nil {
		return sum, err
	}
	defer rows.Close()
	for rows.Next() {
		var id, kind, views int
		var url string
		if err := rows.Scan(&id, &kind, &views, &url); err != nil {
			return sum, err
		}
		sum = sum.plus(tally{1, id, len(url)})
	}
	return sum, rows.Err()
}

func (t table) url() string { return t.SocketURL(t.database) }

// pool returns the configuration of a pool that reaches the table.
func (t table) pool(name string) string {
	return fmt.Sprintf("[pool.%s]\nurl = %q\n", name, t.url())
}
