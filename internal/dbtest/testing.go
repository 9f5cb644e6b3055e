package dbtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/scheduld/scheduld/jobs/pool"
)

// SQL lists the flavors that take SQL, and SQLServers those that do so over a connection.
var (
	SQL        = []Flavor{MariaDB, MySQL, Postgres, SQLite}
	SQLServers = []Flavor{MariaDB, MySQL, Postgres}
)

// New starts a server for one test, which may stop or change it. If the server is not
// installed the test is skipped, or fails where SCHEDULD_TEST_REQUIRE is 1.
func New(t testing.TB, flavor Flavor, args ...string) *Server {
	t.Helper()
	s, err := Start(flavor, args...)
	need(t, flavor, err)
	t.Cleanup(s.Close)
	return s
}

func need(t testing.TB, flavor Flavor, err error) {
	t.Helper()
	required := os.Getenv("SCHEDULD_TEST_REQUIRE") == "1" && flavor != MySQL // Debian has no package of it
	if errors.Is(err, ErrNotInstalled) && !required {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}

var shared struct {
	sync.Mutex
	servers map[Flavor]*Server
}

// Shared is like [New], for a server that the tests of a package share. TestMain must call [CloseShared].
func Shared(t testing.TB, flavor Flavor) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers[flavor] == nil {
		s, err := Start(flavor)
		need(t, flavor, err)
		if shared.servers == nil {
			shared.servers = map[Flavor]*Server{}
		}
		shared.servers[flavor] = s
	}
	return shared.servers[flavor]
}

// CloseShared ends the servers of [Shared].
func CloseShared() {
	shared.Lock()
	defer shared.Unlock()
	for _, s := range shared.servers {
		s.Close()
	}
	clear(shared.servers)
}

// Each runs a subtest for each flavor, with an empty database on its shared server.
func Each(t *testing.T, flavors []Flavor, test func(t *testing.T, db *DB)) {
	t.Helper()
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) { test(t, Shared(t, flavor).Database(t)) })
	}
}

// A DB is one test's database. Its methods fail that test on an error.
type DB struct {
	*Server
	Name string
	// URL reaches it over loopback.
	URL string
	// Pool is for the test's own statements.
	Pool *pool.Pool
	t    testing.TB
}

// Database creates an empty database.
func (s *Server) Database(t testing.TB) *DB {
	t.Helper()
	name, err := s.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return &DB{Server: s, Name: name, URL: s.URL(name), Pool: Open(t, pool.Config{Name: name, URL: s.URL(name)}), t: t}
}

// Attach returns the SQLite database with that URL.
func Attach(t testing.TB, url string) *DB {
	t.Helper()
	return &DB{Server: &Server{Flavor: SQLite}, URL: url, Pool: Open(t, pool.Config{Name: "attached", URL: url}), t: t}
}

// Open returns a pool that lasts as long as the test.
func Open(t testing.TB, config pool.Config) *pool.Pool {
	t.Helper()
	p, err := pool.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Pick returns the one of three texts that is meant for this database.
func (db *DB) Pick(mysql, postgres, sqlite string) string {
	return map[pool.Kind]string{pool.MySQL: mysql, pool.Postgres: postgres, pool.SQLite: sqlite}[db.Pool.Kind()]
}

// Exec runs statements, one after the other.
func (db *DB) Exec(statements ...string) {
	db.t.Helper()
	for _, sql := range statements {
		db.Rows(sql)
	}
}

// Rows returns a line for each row of a result, with spaces between its values.
func (db *DB) Rows(sql string, args ...any) (lines []string) {
	db.t.Helper()
	_, err := db.Pool.Query(context.Background(), pool.Statement{SQL: sql, Args: args}, func(row pool.Row) error {
		values := make([]string, len(row.Values))
		for i, v := range row.Values {
			values[i] = v.String()
		}
		lines = append(lines, strings.Join(values, " "))
		return nil
	})
	if err != nil {
		db.t.Fatalf("%.200s: %v", sql, err)
	}
	return lines
}

// Text returns a whole result, with commas between its rows.
func (db *DB) Text(sql string, args ...any) string {
	db.t.Helper()
	return strings.Join(db.Rows(sql, args...), ",")
}

// Series returns a table s, for a FROM clause, whose column i counts from 1 to n.
func Series(n int) string {
	const digit = "(SELECT 0 AS d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 " +
		"UNION ALL SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	sum, tables := "1", []string{}
	for unit := 1; unit == 1 || unit < n; unit *= 10 {
		sum += fmt.Sprintf(" + %d * t%[1]d.d", unit)
		tables = append(tables, fmt.Sprintf("%s t%d", digit, unit))
	}
	return fmt.Sprintf("(SELECT %s AS i FROM %s WHERE %[1]s <= %[3]d) s", sum, strings.Join(tables, ", "), n)
}
