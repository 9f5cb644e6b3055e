package pool_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestMySQLBackgroundTransactionLimitsTableLockWait(t *testing.T) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (n INT)")
		p := dbtest.Open(t, pool.Config{URL: db.URL, Size: 1})
		expectNoError(t, db.Pool.Transact(t.Context(), pool.TxOptions{}, func(ctx context.Context, holder *pool.Tx) error {
			expectNoError(t, exec(ctx, holder, "LOCK TABLES t WRITE"))
			err := p.Transact(newTimeoutContext(t, 30*time.Second), pool.TxOptions{LockWait: time.Millisecond}, func(ctx context.Context, tx *pool.Tx) error {
				return exec(ctx, tx, "INSERT INTO t VALUES (1)")
			})
			if !errors.Is(err, pool.ErrConflict) || !pool.Transient(err) {
				t.Error(err)
			}
			return nil
		}))
		expectJSON(t.Context(), t, p, "SELECT @@lock_wait_timeout = @@global.lock_wait_timeout d", `{"d":1}`)
	})
}

func TestMySQLMaintenanceErrorRowFailsStatement(t *testing.T) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (n INT)", "CREATE PROCEDURE p() OPTIMIZE TABLE nosuch")
		for _, verb := range []string{"OPTIMIZE", "ANALYZE", "CHECK", "REPAIR"} {
			expectError(t, exec(t.Context(), db.Pool, verb+" TABLE t, nosuch"), "nosuch' doesn't exist")
			expectNoError(t, exec(t.Context(), db.Pool, verb+" TABLE t"))
		}
		expectError(t, exec(t.Context(), db.Pool, "CALL p()"), "nosuch' doesn't exist")
	})
}

func TestMySQLFloatIsExact(t *testing.T) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (f FLOAT, d DATETIME(3), u BIGINT UNSIGNED)", "INSERT INTO t VALUES (1234567.5, '2024-02-29 01:02:03.5', 18446744073709551615)",
			"CREATE TABLE calls (n INT)", "CREATE FUNCTION count_call() RETURNS INT DETERMINISTIC BEGIN INSERT INTO calls VALUES (1); RETURN 1; END",
			"CREATE PROCEDURE p() SELECT * FROM t")
		const expected = `{"f":1.2345675e+06,"d":"2024-02-29 01:02:03.500","u":"18446744073709551615"}`
		statements := []string{"SELECT * FROM t", "SELECT t.* FROM t, (SELECT count_call() c LIMIT 1) c WHERE c", "CALL p()"}
		if db.Flavor == dbtest.MariaDB {
			statements = append(statements, "INSERT INTO t SELECT * FROM t LIMIT 1 RETURNING *")
		}
		for _, sql := range statements {
			for range 2 {
				expectJSON(t.Context(), t, db.Pool, sql, expected)
			}
		}
		if got := db.Text("SELECT COUNT(*) FROM calls"); got != "2" {
			t.Errorf("the function ran %s times", got)
		}
	})
}

func TestMySQLCommonStatementsTakeOneRoundTrip(t *testing.T) {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	db.Exec("CREATE TABLE t (n INT)")
	proxy := dbtest.NewProxy(t, db.Server)
	p := dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name), Size: 1})
	for _, sql := range []string{"SELECT n FROM t", "SELECT CRC32(n) FROM t", "INSERT INTO t VALUES (1) RETURNING n", "DELETE FROM t"} {
		expectNoError(t, exec(t.Context(), p, sql))
		var requestCount atomic.Int64
		proxy.CutAt(sql[:6], func() dbtest.Cut {
			requestCount.Add(1)
			return dbtest.Pass
		})
		const countPrepared = "SHOW SESSION STATUS LIKE 'Com_stmt_prepare'"
		before, err := asJSON(t.Context(), p, countPrepared)
		expectNoError(t, errors.Join(err, exec(t.Context(), p, sql)))
		if expectJSON(t.Context(), t, p, countPrepared, before); requestCount.Load() != 1 {
			t.Errorf("%s was sent %d times", sql, requestCount.Load())
		}
	}
}

func TestMySQLUsesServerDefaultCollation(t *testing.T) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (id INT, ref VARCHAR(9)) CHARSET utf8mb4", "INSERT INTO t VALUES (1, '1')")
		expectJSON(t.Context(), t, db.Pool, "SELECT id FROM t WHERE ref = CAST(id AS CHAR)", `{"id":1}`)
	})
}

// ProxySQL returns its own session id only for this exact text.
func TestMySQLSendsConnectionIDQueryAlone(t *testing.T) {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	proxy := dbtest.NewProxy(t, db.Server)
	const packet = "\x17\x00\x00\x00\x03SELECT CONNECTION_ID()"
	proxy.CutOnce(packet, dbtest.Before)
	if err := dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)}).Ping(t.Context()); err == nil || proxy.Cuts() != 1 {
		t.Errorf("got %v after %d cuts", err, proxy.Cuts())
	}
}

func TestMariaDBError4031IsNoLostConnection(t *testing.T) {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	db.Exec("CREATE TABLE t (n INT)")
	err := exec(t.Context(), db.Pool, "CREATE TRIGGER a BEFORE INSERT ON t FOR EACH ROW FOLLOWS nosuch DO 1")
	if expectError(t, err, "4031"); errors.Is(err, pool.ErrUnavailable) || errors.Is(err, pool.ErrUnknownOutcome) {
		t.Error(err)
	}
}

func TestMySQLVerifiesChainWithoutName(t *testing.T) {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	otherCA := dbtest.Shared(t, dbtest.Redis).CertFile()
	byName := strings.Replace(db.URL, "127.0.0.1", "localhost", 1) // which the certificate does not name
	ping := func(options string) error {
		return dbtest.Open(t, pool.Config{URL: byName + "?" + options}).Ping(t.Context())
	}
	expectError(t, ping("tls_ca="+db.CertFile()), "tls=verify-ca")
	for _, mode := range []string{"verify-ca", "skip-verify", "preferred"} {
		expectNoError(t, ping("tls="+mode+"&tls_ca="+db.CertFile()))
		expectError(t, ping("tls="+mode+"&tls_ca="+otherCA), "unknown authority")
	}
}

func TestMySQLAcceptsGeneratedCertificate(t *testing.T) {
	// Initialization generates these files in the data directory.
	s := dbtest.New(t, dbtest.MySQL, "--ssl-ca=ca.pem", "--ssl-cert=server-cert.pem", "--ssl-key=server-key.pem")
	expectNoError(t, dbtest.Open(t, pool.Config{URL: s.TLSURL("", filepath.Join(s.Dir, "data", "ca.pem"))}).Ping(t.Context()))
	expectError(t, dbtest.Open(t, pool.Config{URL: s.TLSURL("", s.CertFile())}).Ping(t.Context()), "unknown authority")
}
