package pool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestConfigRejectsOptionsByName(t *testing.T) {
	for scheme, options := range map[string]string{
		"mysql":    "tinyInt1IsBool=true readTimeout=1s writeTimeout=1s clientFoundRows=true loc=Local allowAllFiles=true serverVersion=8.0 connection_limit=5 useUnicode=true",
		"postgres": "schema=public connection_limit=5 serverVersion=16 charset=utf8 pgbouncer=true pool_max_conns=4 gssencmode=require sslcrl=a tls_ca=a",
		"redis":    "read_timeout=1s pool_size=3 max_retries=2",
		"sqlite":   "_texttotime=1",
	} {
		for option := range strings.FieldsSeq(options) {
			name, _, _ := strings.Cut(option, "=")
			expectError(t, pool.Config{URL: scheme + "://localhost/0?" + option}.Validate(), "unsupported option "+name+":")
		}
	}
	expectNoError(t, pool.Config{URL: "mysql://localhost/db?charset=utf8mb4&parseTime=true&wait_timeout=60&allowCleartextPasswords=1"}.Validate())
	expectNoError(t, pool.Config{URL: "postgres://a:b@[::1]:1,localhost/db?search_path=a&myApp.tenantId=1"}.Validate())
}

func TestTLSNeverIgnoresGivenCA(t *testing.T) {
	db, cache := dbtest.Shared(t, dbtest.Postgres).Database(t), dbtest.Shared(t, dbtest.Redis)
	ping := func(url string) error { return dbtest.Open(t, pool.Config{URL: url}).Ping(t.Context()) }
	for _, mode := range []string{"", "sslmode=prefer&", "sslmode=require&"} {
		url := strings.Replace(db.URL, "sslmode=disable", mode+"sslrootcert=", 1)
		expectNoError(t, ping(url+db.CertFile()))
		expectError(t, ping(url+cache.CertFile()), "unknown authority")
	}
	expectError(t, pool.Config{URL: db.URL + "&sslrootcert=a"}.Validate(), "sslmode=disable")
	expectNoError(t, ping(cache.TLSURL("0", cache.CertFile())+"&skip_verify=true"))
	expectError(t, ping(cache.TLSURL("0", db.CertFile())+"&skip_verify=true"), "unknown authority")
}

func TestRedisRunsAsUserWithoutPasswordOrPing(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Redis).Database(t)
	testkit.Must(db.Pool.Redis(t.Context(), []any{"ACL", "SETUSER", "ro", "on", "nopass", "~*", "+get", "+select", "+acl|whoami"}))
	p := dbtest.Open(t, pool.Config{URL: strings.Replace(db.URL, "//", "//ro@", 1)})
	expectNoError(t, p.Ping(t.Context()))
	replies, err := p.Redis(t.Context(), []any{"ACL", "WHOAMI"}, []any{"SET", "k", 1})
	if expectError(t, err, "NOPERM"); fmt.Sprint(replies) != "[ro]" {
		t.Errorf("ran as %v", replies)
	}
	expectError(t, dbtest.Open(t, pool.Config{URL: strings.Replace(db.URL, "//", "//nosuch@", 1)}).Ping(t.Context()), "WRONGPASS")
}

func TestTimeoutEndsCallOnFrozenConnection(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		for name, call := range map[string]func(context.Context, *pool.Pool) error{
			"statement":   func(ctx context.Context, p *pool.Pool) error { return exec(ctx, p, "SELECT 1") },
			"transaction": func(ctx context.Context, p *pool.Pool) error { return transact(ctx, p, "SELECT 1") },
		} {
			proxy := dbtest.NewProxy(t, db.Server)
			p := dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
			expectNoError(t, p.Ping(t.Context()))
			proxy.CutAt("", func() dbtest.Cut { return dbtest.Freeze })
			start := time.Now()
			err := call(newTimeoutContext(t, 50*time.Millisecond), p)
			if p.Close(); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > 2500*time.Millisecond {
				t.Errorf("%s: got %v after %s", name, err, time.Since(start))
			}
		}
	})
}

func TestCancelStopsStatementOnReservedConnection(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		p := dbtest.Open(t, pool.Config{URL: db.URL, Size: 1})
		hold(t, p, "job report")
		countRunning := db.Pick("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'SELECT BENCH%'",
			"SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'", "")
		ctx, cancel := context.WithCancel(pool.Urgently(t.Context()))
		defer cancel()
		ended := make(chan error)
		go func() {
			ended <- exec(ctx, p, db.Pick("SELECT BENCHMARK(90000000000, 1 + 1)", "SELECT pg_sleep(900)", ""))
		}()
		testkit.Eventually(t, "the query", func() bool { return db.Text(countRunning) == "1" })
		cancel()
		if err := testkit.Receive(t, ended); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		testkit.Eventually(t, "its end", func() bool { return db.Text(countRunning) == "0" })
	})
}
