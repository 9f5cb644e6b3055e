package pool_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestPostgresPinsOutputSettings(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	db.Exec("ALTER DATABASE "+db.Name+" SET extra_float_digits = 0", "ALTER DATABASE "+db.Name+" SET datestyle = 'SQL, DMY'",
		"CREATE TABLE t (f REAL UNIQUE DEFERRABLE INITIALLY DEFERRED)",
		"CREATE PROCEDURE p(INOUT f REAL) LANGUAGE plpgsql AS $$ BEGIN COMMIT; END $$")
	bouncer := dbtest.NewPgBouncer(t, db.Server, "default_pool_size = 1")
	for name, address := range map[string]string{"direct": db.URL, "pgbouncer": bouncer.URL(db.Name)} {
		t.Run(name, func(t *testing.T) {
			p, ctx := dbtest.Open(t, pool.Config{URL: address}), t.Context()
			const sql, expected = "SELECT 500000.5::real f, ARRAY[500000.5::real] a, '01/02/2024'::date d", `{"f":500000.5,"a":"{500000.5}","d":"2024-02-01"}`
			expectJSON(ctx, t, p, "CALL p(500000.5)", `{"f":500000.5}`)
			expectJSON(ctx, t, p, sql, expected)
			expectNoError(t, p.Transact(ctx, pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
				expectJSON(ctx, t, tx, sql, expected)
				return exec(ctx, tx, "DELETE FROM t")
			}))
			expectJSON(ctx, t, p, "INSERT INTO t VALUES (500000.5) RETURNING f", `{"f":500000.5}`)
			if err := exec(ctx, p, "INSERT INTO t VALUES (500000.5)"); !errors.Is(err, pool.ErrDuplicate) {
				t.Errorf("a deferred constraint: %v", err)
			}
			expectNoError(t, exec(ctx, p, "VACUUM t"))
		})
	}
	expectValue(t, connectOtherClient(t, bouncer.URL(db.Name)), "SELECT current_setting('extra_float_digits') || ' ' || current_setting('DateStyle')", "0 SQL, DMY")
}

func TestPgBouncerGivesNextClientNoSessionState(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	db.Exec("CREATE TABLE t (n INT UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	address := dbtest.NewPgBouncer(t, db.Server, "default_pool_size = 1").URL(db.Name)
	p, other, ctx := dbtest.Open(t, pool.Config{URL: address}), connectOtherClient(t, address), t.Context()
	const (
		lock  = "SELECT pg_advisory_lock(1)"
		block = "DO $$ BEGIN SET lock_timeout = 7; PERFORM pg_advisory_lock(1); COMMIT; %s END $$"
		probe = `SELECT current_setting('lock_timeout') || ' ' || (to_regclass('pg_temp.a') IS NULL) || ' ' ||
			(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())`
	)
	for _, c := range []struct {
		statements []string
		fails      bool
	}{
		{[]string{"SET lock_timeout = 7", lock, "CREATE TEMP TABLE a ()", "DELETE FROM t"}, false},
		{[]string{lock, "SELECT 1 / 0"}, true},
		{[]string{lock, "INSERT INTO t VALUES (1), (1)"}, true},
		{[]string{"DELETE FROM t WHERE (SELECT pg_try_advisory_lock(1))"}, false},
		{[]string{fmt.Sprintf(block, "")}, false},
		{[]string{fmt.Sprintf(block, "RAISE 'no';")}, true},
	} {
		var err error
		if len(c.statements) == 1 {
			err = exec(ctx, p, c.statements[0])
		} else {
			err = transact(ctx, p, c.statements...)
		}
		if (err != nil) != c.fails {
			t.Errorf("%s: %v", c.statements, err)
		}
		expectValue(t, other, probe, "0 true 0")
	}
}

func TestPgBouncerSurvivesTimeouts(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	p := dbtest.Open(t, pool.Config{URL: dbtest.NewPgBouncer(t, db.Server).URL(db.Name)})
	for range 20 {
		expectNoError(t, p.Ping(t.Context()))
		if err := exec(newTimeoutContext(t, 30*time.Millisecond), p, "SELECT pg_sleep(900)"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	}
	testkit.Eventually(t, "the queries to end", func() bool {
		return db.Text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") == "0"
	})
}

func TestPgBouncerIsolatesConcurrentClients(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	p := dbtest.Open(t, pool.Config{URL: dbtest.NewPgBouncer(t, db.Server, "default_pool_size = 2").URL(db.Name)})
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for range 10 {
				// The longer statement spans several of PgBouncer's read buffers.
				for _, padding := range []int{0, 20_000} {
					if err := exec(t.Context(), p, "DO $$ BEGIN SET lock_timeout = 7000; END $$"+strings.Repeat(" ", padding)); err != nil {
						t.Error(err)
					}
					expectJSON(t.Context(), t, p, "SHOW lock_timeout", `{"lock_timeout":"0"}`)
				}
			}
		})
	}
	clients.Wait()
}

func TestPostgresAcceptsLibpqURLs(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	port := fmt.Sprint(db.Port)
	missingSocket := url.PathEscape(t.TempDir())
	for address, applicationName := range map[string]string{
		"postgresql://postgres@" + url.PathEscape(db.Dir) + ":" + port + "/" + db.Name:                                  "scheduld",
		"postgres://postgres@" + missingSocket + "," + db.Addr() + "/" + db.Name + "?target_session_attrs=read-write":   "scheduld",
		"postgres://postgres@" + missingSocket + ":1," + db.Addr() + "/" + db.Name + "?load_balance_hosts=random":       "scheduld",
		"postgres://?user=postgres&hostaddr=127.0.0.1&port=" + port + "&dbname=" + db.Name:                              "scheduld",
		db.URL + "&keepalives=1&keepalives_idle=30&gssencmode=disable&connect_timeout=5&fallback_application_name=a+b":  "a+b",
		db.URL + "&options=-c%20application_name%3Dx&application_name=y%20z&TimeZone=Etc/GMT+2&tcp_user_timeout=300000": "y z",
	} {
		expectJSON(t.Context(), t, dbtest.Open(t, pool.Config{URL: address}), "SELECT current_database() d, current_setting('application_name') a",
			fmt.Sprintf(`{"d":%q,"a":%q}`, db.Name, applicationName))
	}
}

func TestPostgresVacuumFailsOnSkippedTable(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	db.Exec("CREATE TABLE t (n INT)", "CREATE ROLE "+db.Name+" LOGIN PASSWORD 'a'")
	p := dbtest.Open(t, pool.Config{URL: strings.Replace(db.URL, "postgres@", db.Name+":a@", 1)})
	expectError(t, exec(t.Context(), p, "VACUUM (ANALYZE) public.t"), "VACUUM failed")
	expectError(t, exec(t.Context(), p, "ANALYZE t"), "ANALYZE failed")
	expectNoError(t, exec(t.Context(), p, "VACUUM"))
}

func TestPostgresMinimumVersion(t *testing.T) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	var server sync.WaitGroup
	defer server.Wait()
	defer listener.Close()
	server.Go(func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		backend := pgproto3.NewBackend(conn, conn)
		testkit.Must(backend.ReceiveStartupMessage())
		backend.Send(&pgproto3.AuthenticationOk{})
		backend.Send(&pgproto3.ParameterStatus{Name: "server_version", Value: "9.6.24"})
		backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		if err := backend.Flush(); err != nil {
			t.Error(err)
		}
	})
	p := dbtest.Open(t, pool.Config{URL: "postgres://a@" + listener.Addr().String() + "/a?sslmode=disable"})
	expectError(t, p.Ping(t.Context()), "9.6.24 is not supported: upgrade to PostgreSQL 12")
}

// connectOtherClient returns a connection that changes no settings, as another application's.
func connectOtherClient(t *testing.T, address string) *pgconn.PgConn {
	conn, err := pgconn.Connect(t.Context(), address)
	expectNoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func expectValue(t *testing.T, conn *pgconn.PgConn, sql, expected string) {
	t.Helper()
	results, err := conn.Exec(t.Context(), sql).ReadAll()
	expectNoError(t, err)
	if got := string(results[0].Rows[0][0]); got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}
