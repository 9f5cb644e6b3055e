package pool_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestMain(m *testing.M) {
	defer dbtest.CloseShared()
	m.Run()
}

var (
	servers      = append(slices.Clone(dbtest.SQLServers), dbtest.Redis)
	mysqlFlavors = []dbtest.Flavor{dbtest.MariaDB, dbtest.MySQL}
)

func asJSON(ctx context.Context, db pool.Querier, sql string) (text string, err error) {
	_, err = db.Query(ctx, pool.Statement{SQL: sql}, func(row pool.Row) error {
		text += string(pool.NewRowEncoder(row.Columns).Append(nil, row.Values))
		return nil
	})
	return text, err
}

func exec(ctx context.Context, db pool.Querier, sql string) error {
	_, err := asJSON(ctx, db, sql)
	return err
}

func transact(ctx context.Context, p *pool.Pool, statements ...string) error {
	return p.Transact(ctx, pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
		for _, sql := range statements {
			if err := exec(ctx, tx, sql); err != nil {
				return err
			}
		}
		return nil
	})
}

func expectNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error with %q", err, expected)
	}
}

func expectJSON(ctx context.Context, t *testing.T, db pool.Querier, sql, expected string) {
	t.Helper()
	if got, err := asJSON(ctx, db, sql); err != nil || got != expected {
		t.Errorf("%s: got %s, %v; expected %s", sql, got, err, expected)
	}
}

func newTimeoutContext(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

// hold keeps one connection until the function that it returns is called.
func hold(t *testing.T, p *pool.Pool, who string) (release func()) {
	held, done := make(chan error, 2), make(chan struct{})
	go func() {
		held <- p.Transact(pool.WithBorrower(context.Background(), who), pool.TxOptions{}, func(context.Context, *pool.Tx) error {
			held <- nil
			<-done
			return nil
		})
	}()
	if err := testkit.Receive(t, held); err != nil {
		t.Fatal(err)
	}
	release = sync.OnceFunc(func() {
		close(done)
		if err := <-held; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(release)
	return release
}

func TestConfig(t *testing.T) {
	for _, url := range []string{
		"", "http://u:hunter2@h", "mysql://u:hunter2/x@h/db", "mysql://u:12/hunter2@h/db", "mysql://u:12?hunter2@h/db", "mysql:hunter2",
		"postgres://u:hunter2%zz@h", "mysql://h/db?tls=hunter2", "redis://h/hunter2", "redis://h?tls_ca=x", "sqlite:", "sqlite::memory:",
		"mysql://h/db?ssl-mode=REQUIRED", "mysql://u:a@hunter2?b@h/db", "mysql://h/" + strings.Repeat("a", 16<<10),
	} {
		err := pool.Config{URL: url}.Validate()
		if problem, ok := errors.AsType[*pool.ConfigError](err); !ok || problem.Key != "url" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", url, err)
		}
	}
	for url, want := range map[string]string{
		"sqlite:a.db": "sqlite:/etc/a.db", "sqlite:file:a.db": "sqlite:/etc/a.db", "sqlite:///a.db": "sqlite:///a.db", "mysql://u@/db?socket=s": "mysql://u@/db?socket=%2Fetc%2Fs",
	} {
		if c := (pool.Config{URL: url}).InDir("/etc"); c.URL != want || c.Validate() != nil {
			t.Errorf("%s became %s: %v", url, c.URL, c.Validate())
		}
	}
	if shown := fmt.Sprint(pool.Config{Name: "a", URL: "mysql://u:hunter2@h:1/db"}); shown != "pool a (mysql://h:1)" {
		t.Errorf("shown as %s", shown)
	}
}

func TestMySQLOptionsAsPeopleWriteThem(t *testing.T) {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	for _, options := range []string{"time_zone=+02:00&sql_mode=ANSI_QUOTES,STRICT_ALL_TABLES", "time_zone='+02:00'&sql_mode='ANSI_QUOTES,STRICT_ALL_TABLES'"} {
		p := dbtest.Open(t, pool.Config{URL: strings.Replace(db.URL, "root@", "", 1) + "?user=root&" + options})
		got, err := asJSON(t.Context(), p, "SELECT LEFT(USER(), 5) u, @@time_zone z, @@sql_mode m")
		if got != `{"u":"root@","z":"+02:00","m":"ANSI_QUOTES,STRICT_ALL_TABLES"}` {
			t.Errorf("%s: got %s, %v", options, got, err)
		}
	}
}

func TestPostgresErrorsKeepTheirHint(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	db.Exec("CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY)")
	if err := exec(t.Context(), db.Pool, "INSERT INTO t VALUES (1)"); !strings.Contains(fmt.Sprint(err), "OVERRIDING SYSTEM VALUE") {
		t.Error(err)
	}
}

func TestValuesAreExact(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (big BIGINT, small INT, f DOUBLE PRECISION, s TEXT, z TEXT, " +
			db.Pick("d DECIMAL(30,2), b BLOB, e BLOB, at DATETIME(6))", "d NUMERIC(30,2), b BYTEA, e BYTEA, at TIMESTAMP)", "d TEXT, b BLOB, e BLOB, at DATETIME)"))
		db.Rows("INSERT INTO t VALUES "+db.Pick("(?,?,?,?,?,?,?,?,?)", "($1,$2,$3,$4,$5,$6,$7,$8,$9)", "(?,?,?,?,?,?,?,?,?)"),
			1<<53+1, -7, 0.1, `'); --\ ? 😀`, nil, "12345678901234567890.10", []byte{0, '\'', '\\', 255}, []byte{}, "2024-02-29 01:02:03.123456")
		const want = `{"big":"9007199254740993","small":-7,"f":0.1,"s":"'); --\\ ? 😀","z":null,"d":"12345678901234567890.10",` +
			`"b":{"base64":"ACdc/w=="},"e":{"base64":""},"at":"2024-02-29 01:02:03.123456"}`
		if got, err := asJSON(t.Context(), db.Pool, "SELECT * FROM t; -- all"); got != want {
			t.Errorf("got %s, %v", got, err)
		}
	})
}

func TestBadStatementsAreNotSent(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	db.Exec("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
	for sql, want := range map[string]string{"DELETE FROM t \x00 WHERE n = 2": "NUL", "DELETE FROM t" + strings.Repeat(" ", pool.MaxSQLSize): "16 MiB"} {
		inTx := db.Pool.Transact(t.Context(), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error { return exec(ctx, tx, sql) })
		for _, err := range []error{inTx, exec(t.Context(), db.Pool, sql)} {
			if !strings.Contains(fmt.Sprint(err), want) || db.Text("SELECT n FROM t") != "1" {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestATransactionBehindATriggerDoesNotPassOn(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	db.Exec("CREATE TABLE t (n INT)")
	const trigger = "CREATE TRIGGER a AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN 2 END; END;"
	for _, script := range []string{"DROP TRIGGER IF EXISTS none; BEGIN", trigger + " BEGIN"} {
		expectError(t, exec(t.Context(), db.Pool, script), "several statements")
	}
	db.Exec(trigger)
	if err := db.Pool.Transact(t.Context(), pool.TxOptions{}, func(context.Context, *pool.Tx) error { return nil }); err != nil {
		t.Error(err)
	}
}

func TestSocketsAndTLS(t *testing.T) {
	dbtest.Each(t, servers, func(t *testing.T, db *dbtest.DB) {
		stranger := dbtest.New(t, dbtest.Redis).CertFile()
		for url, works := range map[string]bool{db.SocketURL(db.Name): true, db.TLSURL(db.Name, db.CertFile()): true, db.TLSURL(db.Name, stranger): false} {
			p := dbtest.Open(t, pool.Config{URL: url})
			if err := errors.Join(p.Ping(t.Context()), p.Ping(t.Context())); (err == nil) != works {
				t.Errorf("%s: %v", url, err)
			}
		}
	})
}

func TestErrorsShowNoPassword(t *testing.T) {
	dbtest.Each(t, servers, func(t *testing.T, db *dbtest.DB) {
		scheme, _, _ := strings.Cut(db.URL, ":")
		err := dbtest.Open(t, pool.Config{Name: "shop", URL: scheme + "://who:hunter2@" + db.Addr() + "/" + db.Name}).Ping(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, "pool shop: cannot connect to "+scheme+"://"+db.Addr()) || strings.Contains(text, "hunter2") {
			t.Error(err)
		}
	})
}

func TestNothingPassesToTheNextBorrower(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		p, ctx := dbtest.Open(t, pool.Config{URL: db.URL, Size: 1}), t.Context()
		db.Exec("CREATE TABLE t (n INT)")
		probe := db.Pick("SELECT @@sql_safe_updates, @@innodb_lock_wait_timeout", "SHOW lock_timeout", "SELECT * FROM pragma_cache_size")
		before := testkit.Must(asJSON(ctx, p, probe))
		expectNoError(t, transact(ctx, p,
			db.Pick("SET sql_safe_updates = 1", "SELECT set_config('lock_timeout', '5', false)", "PRAGMA cache_size = 7"),
			"CREATE TEMPORARY TABLE t (n INT)", "INSERT INTO t VALUES (7)"))
		expectNoError(t, exec(ctx, p, "INSERT INTO t VALUES (1)"))
		err := p.Transact(ctx, pool.TxOptions{LockWait: time.Second}, func(ctx context.Context, tx *pool.Tx) error {
			if exec(ctx, p, "SELECT 1") == nil {
				t.Error("borrowed while holding")
			}
			_, _ = exec(ctx, tx, "INSERT INTO t VALUES (2)"), exec(ctx, tx, "SELECT nonsense")
			return nil
		})
		if after := testkit.Must(asJSON(ctx, p, probe)); err == nil || after != before || db.Text("SELECT n FROM t") != "1" {
			t.Errorf("%v; %s became %s; rows %s", err, before, after, db.Text("SELECT n FROM t"))
		}
	})
}

func TestCancelStopsTheServer(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		p := dbtest.Open(t, pool.Config{URL: db.URL, Size: 1})
		running := db.Pick("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT BENCH%'",
			"SELECT COUNT(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'SELECT pg_sleep%'", "")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ended := make(chan error)
		go func() {
			ended <- exec(ctx, p, db.Pick("SELECT BENCHMARK(90000000000, 1 + 1)", "SELECT pg_sleep(900)", "WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i FROM c) SELECT COUNT(*) FROM c"))
		}()
		testkit.Eventually(t, "the query", func() bool { return p.Snapshot().Open == 1 && (running == "" || db.Text(running) == "1") })
		cancel()
		if err := testkit.Receive(t, ended); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		testkit.Eventually(t, "its end", func() bool { return running == "" || db.Text(running) == "0" })
	})
}

func TestALostReplyIsAnUnknownOutcome(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (0)")
		proxy := dbtest.NewProxy(t, db.Server)
		p := dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
		add := func(ctx context.Context, tx *pool.Tx) error { return exec(ctx, tx, "UPDATE t SET n = n + 1") }
		proxy.CutOnce("UPDATE", dbtest.After)
		if err := exec(t.Context(), p, "UPDATE t SET n = n + 1"); !errors.Is(err, pool.ErrUnknownOutcome) {
			t.Errorf("alone: %v", err)
		}
		proxy.CutOnce("UPDATE", dbtest.After)
		if err := p.Transact(t.Context(), pool.TxOptions{}, add); !errors.Is(err, pool.ErrUnavailable) || errors.Is(err, pool.ErrUnknownOutcome) {
			t.Errorf("before COMMIT: %v", err)
		}
		proxy.CutOnce("COMMIT", dbtest.After)
		if err := p.Transact(t.Context(), pool.TxOptions{}, add); !errors.Is(err, pool.ErrUnknownOutcome) {
			t.Errorf("at COMMIT: %v", err)
		}
		if got, err := asJSON(t.Context(), p, "SELECT n FROM t"); got != `{"n":2}` {
			t.Errorf("got %s, %v", got, err)
		}
	})
}

func TestDeadConnectionsAreReplaced(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (n INT)")
		p := dbtest.Open(t, pool.Config{URL: db.URL + db.Pick("?wait_timeout=1", "&idle_session_timeout=200", "")})
		others := db.Pick("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE()", "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()", "")
		for range 2 {
			testkit.Eventually(t, "the server to hang up", func() bool { return db.Text(others) == "1" })
			if err := exec(t.Context(), p, "INSERT INTO t VALUES (1)"); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestFailover(t *testing.T) {
	dbtest.Each(t, []dbtest.Flavor{dbtest.MariaDB}, func(t *testing.T, b *dbtest.DB) {
		a := dbtest.New(t, b.Flavor)
		grants := []string{"CREATE USER IF NOT EXISTS app@localhost", "GRANT INSERT ON *.* TO app@localhost", "CREATE DATABASE IF NOT EXISTS " + b.Name, "CREATE TABLE " + b.Name + ".t (n INT)"}
		if err := errors.Join(a.Exec(grants...), b.Server.Exec(grants...)); err != nil {
			t.Fatal(err)
		}
		proxy := dbtest.NewProxy(t, a)
		p := dbtest.Open(t, pool.Config{URL: strings.Replace(proxy.URL(b.Name), "root@", "app@", 1)})
		first, second := hold(t, p, "a"), hold(t, p, "b")
		first()
		second()
		proxy.Redirect(b.Server)
		if err := a.Exec("SET GLOBAL read_only = 1"); err != nil {
			t.Fatal(err)
		}
		refused, taken := exec(t.Context(), p, "INSERT INTO t VALUES (1)"), exec(t.Context(), p, "INSERT INTO t VALUES (2)")
		if !errors.Is(refused, pool.ErrUnavailable) || taken != nil || b.Text("SELECT n FROM t") != "2" {
			t.Errorf("got %v, then %v", refused, taken)
		}
	})
}

func TestExhaustionNamesTheHolder(t *testing.T) {
	db := dbtest.New(t, dbtest.SQLite).Database(t)
	p := dbtest.Open(t, pool.Config{Name: "shop", URL: db.URL, Size: 1, AcquireTimeout: 10 * time.Millisecond})
	hold(t, p, "job report")
	err := p.Ping(t.Context())
	if s := p.Snapshot(); !errors.Is(err, pool.ErrExhausted) || !strings.Contains(err.Error(), "pool shop") || !strings.Contains(err.Error(), "job report (1") || s.Waits != 1 || s.InUse != 1 {
		t.Errorf("%v; %+v", err, s)
	}
}

func TestReloadsShareOneLimit(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		var r pool.Registry
		t.Cleanup(r.Close)
		config := pool.Config{Name: "shop", URL: db.URL, Size: 2}
		use := func() (*pool.Pool, func()) {
			applyErr := r.Apply([]pool.Config{config})
			p, release, err := r.Use("shop")
			if err = errors.Join(applyErr, err); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(release)
			return p, release
		}
		old, releaseOld := use()
		if r.Apply([]pool.Config{{Name: "bad"}}) == nil {
			t.Error("applied a bad config")
		}
		same, releaseSame := use()
		if releaseSame(); same != old {
			t.Error("an unchanged pool was replaced")
		}
		config.AcquireTimeout = time.Minute
		fresh, _ := use()
		first, second := hold(t, old, "a"), hold(t, old, "b")
		pinged := make(chan error)
		go func() { pinged <- fresh.Ping(t.Context()) }()
		testkit.Eventually(t, "the new pool to wait", func() bool { return r.Snapshots()[0].Waiting == 1 })
		first()
		if err := testkit.Receive(t, pinged); err != nil || r.Snapshots()[0].Open != 2 {
			t.Errorf("%v; %+v", err, r.Snapshots())
		}
		second()
		releaseOld()
		testkit.Eventually(t, "the old pool to close", func() bool { return errors.Is(old.Ping(t.Context()), pool.ErrClosed) })
	})
}

func TestRedis(t *testing.T) {
	db := dbtest.New(t, dbtest.Redis).Database(t)
	proxy := dbtest.NewProxy(t, db.Server)
	p := dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name), Size: 1})
	expect := func(want string, commands ...[]any) {
		t.Helper()
		if replies, err := p.Redis(t.Context(), commands...); fmt.Sprint(replies, err) != want {
			t.Errorf("%v gave %v, %v", commands, replies, err)
		}
	}
	expect("[OK QUEUED [1] OK <nil>] <nil>", []any{"MULTI"}, []any{"INCR", "n"}, []any{"EXEC"}, []any{"SELECT", 9}, []any{"GET", "n"})
	proxy.CutOnce("INCR", dbtest.After)
	if _, err := p.Redis(t.Context(), []any{"INCR", "n"}); !errors.Is(err, pool.ErrUnknownOutcome) {
		t.Error(err)
	}
	expect("[2] <nil>", []any{"GET", "n"})

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error)
	go func() {
		_, err := p.Redis(ctx, []any{"BLPOP", "queue", 0})
		ended <- err
	}()
	blocked := func() bool {
		return strings.Contains(fmt.Sprint(testkit.Must(db.Pool.Redis(t.Context(), []any{"INFO"}))), "\nblocked_clients:1")
	}
	testkit.Eventually(t, "BLPOP", blocked)
	if cancel(); !errors.Is(testkit.Receive(t, ended), context.Canceled) {
		t.Error("BLPOP was not cancelled")
	}
	testkit.Eventually(t, "its end", func() bool { return !blocked() })

	db.Stop()
	if err := db.Pool.Ping(t.Context()); !errors.Is(err, pool.ErrUnavailable) {
		t.Errorf("while down: %v", err)
	}
	if err := errors.Join(db.Resume(), db.Pool.Ping(t.Context())); err != nil {
		t.Error(err)
	}
}
