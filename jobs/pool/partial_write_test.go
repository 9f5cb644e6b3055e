package pool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/pool"
)

func expectPartialWrite(t *testing.T, name string, err error, expected bool) {
	t.Helper()
	if err == nil || errors.Is(err, pool.ErrPartialWrite) != expected || errors.Is(err, pool.ErrUnknownOutcome) != expected || expected && pool.Transient(err) {
		t.Errorf("%s: got %v; expected a partial write: %t", name, err, expected)
	}
}

// createMixedEngines creates tables that each hold the keys 1, 2 and 12, so that adding 10 to all fails at the second.
func createMixedEngines(db *dbtest.DB) {
	db.Exec("CREATE TABLE audit (n INT) ENGINE=MyISAM")
	for table, engine := range map[string]string{"myisam": "MyISAM", "heap": "MEMORY", "innodb": "InnoDB", "audited": "InnoDB"} {
		db.Exec("CREATE TABLE "+table+" (n INT PRIMARY KEY) ENGINE="+engine, "INSERT INTO "+table+" VALUES (1), (2), (12)")
	}
	db.Exec("CREATE TRIGGER a BEFORE UPDATE ON audited FOR EACH ROW INSERT INTO audit VALUES (OLD.n)",
		"CREATE VIEW myisam_view AS SELECT n FROM myisam",
		"CREATE FUNCTION write_and_fail() RETURNS INT DETERMINISTIC BEGIN INSERT INTO audit VALUES (0); SIGNAL SQLSTATE '45000'; RETURN 1; END")
}

// runWithMixedEngines runs test on servers that permit MyISAM and InnoDB in one transaction.
func runWithMixedEngines(t *testing.T, test func(t *testing.T, db *dbtest.DB)) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		if db.Flavor == dbtest.MySQL {
			db.Exec("SET GLOBAL gtid_mode = ON_PERMISSIVE", "SET GLOBAL gtid_mode = OFF_PERMISSIVE", "SET GLOBAL enforce_gtid_consistency = OFF")
			t.Cleanup(func() {
				db.Exec("SET GLOBAL enforce_gtid_consistency = ON", "SET GLOBAL gtid_mode = ON_PERMISSIVE", "SET GLOBAL gtid_mode = ON")
			})
		}
		createMixedEngines(db)
		test(t, db)
	})
}

func TestPartialWriteToNonTransactionalTable(t *testing.T) {
	runWithMixedEngines(t, func(t *testing.T, db *dbtest.DB) {
		for _, c := range []struct {
			sql       string
			isPartial bool
		}{
			{"UPDATE myisam SET n = n + 10 ORDER BY n", true},
			{"INSERT INTO `" + db.Name + "`.`heap` VALUES (3), (2)", true},
			{"INSERT INTO myisam_view VALUES (4), (2)", true},
			{"UPDATE audited SET n = n + 10 ORDER BY n", true},
			{"SELECT write_and_fail()", true},
			{"INSERT INTO myisam VALUES (2)", false},
			{"UPDATE innodb SET n = n + 10 ORDER BY n", false},
			{"INSERT INTO innodb SELECT n FROM myisam", false},
			{"UPDATE missing SET n = 1", false},
			{"SELECT JSON_EXTRACT(missing, '$') FROM myisam", false},
		} {
			expectPartialWrite(t, c.sql, exec(t.Context(), db.Pool, c.sql), c.isPartial)
		}
		const failing = "INSERT INTO innodb VALUES (1)"
		for first, isPartial := range map[string]bool{
			"INSERT INTO audit VALUES (1)": true, "UPDATE audited SET n = 5 WHERE n = 1": true, "CREATE TABLE other (temp INT)": true,
			"INSERT INTO innodb VALUES (5)": false, "SELECT * FROM myisam": false,
		} {
			err := transact(t.Context(), db.Pool, first, failing)
			if expectPartialWrite(t, first, err, isPartial); !errors.Is(err, pool.ErrInvalidData) {
				t.Errorf("%s: got %v", first, err)
			}
		}
		expectPartialWrite(t, "halfway", transact(t.Context(), db.Pool, "INSERT INTO myisam VALUES (6), (2)"), true)
		if db.Flavor == dbtest.MariaDB {
			db.Exec("CREATE TABLE aria (n INT PRIMARY KEY) ENGINE=Aria")
			expectPartialWrite(t, "Aria", exec(t.Context(), db.Pool, "INSERT INTO aria VALUES (1), (1)"), true)
			expectPartialWrite(t, "Aria, in a transaction", transact(t.Context(), db.Pool, "INSERT INTO aria VALUES (2)", failing), true)
		}

		noWarnings := dbtest.Open(t, pool.Config{URL: db.URL + "?max_error_count=0"})
		const audited = "UPDATE audited SET n = n + 10 ORDER BY n"
		expectPartialWrite(t, "without warnings", exec(t.Context(), noWarnings, audited), true)
		expectPartialWrite(t, "without warnings, in a transaction", transact(t.Context(), noWarnings, audited), true)
		expectPartialWrite(t, "without warnings, in InnoDB", transact(t.Context(), noWarnings, failing), false)
	})
}

func TestPartialWriteAfterTimeoutOrLostConnection(t *testing.T) {
	runWithMixedEngines(t, func(t *testing.T, db *dbtest.DB) {
		proxy := dbtest.NewProxy(t, db.Server)
		p := dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
		for table, isPartial := range map[string]bool{"myisam": true, "audited": true, "innodb": false} {
			proxy.CutOnce("'cut'", dbtest.Before)
			expectPartialWrite(t, table, transact(t.Context(), p, "UPDATE "+table+" SET n = 0 WHERE n = 1", "SELECT 'cut'"), isPartial)

			ctx, cancel := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() {
				ended <- exec(ctx, p, "UPDATE "+table+" SET n = n + 100 + SLEEP(IF(n = 12, 900, 0)) ORDER BY n")
			}()
			testkit.Eventually(t, "the last row", func() bool {
				return db.Text("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'") == "1"
			})
			cancel()
			if err := testkit.Receive(t, ended); isPartial && !errors.Is(err, pool.ErrUnknownOutcome) || errors.Is(err, pool.ErrPartialWrite) && !isPartial {
				t.Errorf("%s: got %v", table, err)
			}
		}
	})
}

func TestPartialWriteByMySQLProcedure(t *testing.T) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (n INT PRIMARY KEY)",
			"CREATE PROCEDURE fails(k INT) BEGIN INSERT INTO t VALUES (k); INSERT INTO t VALUES (k); END",
			"CREATE PROCEDURE commits(k INT) BEGIN INSERT INTO t VALUES (k); COMMIT; END",
			"CREATE PROCEDURE leaves_open() BEGIN START TRANSACTION; INSERT INTO t VALUES (90); END",
			"CREATE PROCEDURE rolls_back() ROLLBACK")
		ctx := t.Context()
		expectPartialWrite(t, "alone", exec(ctx, db.Pool, "CALL fails(1)"), true)
		expectPartialWrite(t, "a missing procedure", exec(ctx, db.Pool, "CALL missing(1)"), false)
		expectPartialWrite(t, "a missing argument", exec(ctx, db.Pool, "CALL fails()"), false)
		expectPartialWrite(t, "an open transaction", exec(ctx, db.Pool, "CALL leaves_open()"), true)
		expectPartialWrite(t, "after its commit", transact(ctx, db.Pool, "CALL commits(2)", "SELECT missing"), true)
		expectError(t, transact(ctx, db.Pool, "INSERT INTO t VALUES (91)", "CALL rolls_back()"), "rolled back the transaction")
		err := transact(ctx, db.Pool, "CALL fails(92)")
		if expectPartialWrite(t, "in a transaction", err, false); !errors.Is(err, pool.ErrInvalidData) {
			t.Error(err)
		}
		expectNoError(t, transact(ctx, db.Pool, "CALL commits(3)", "INSERT INTO t VALUES (4)"))
		if got := db.Text("SELECT n FROM t"); got != "1,2,3,4" {
			t.Errorf("got %s", got)
		}
		if db.Flavor == dbtest.MariaDB {
			expectPartialWrite(t, "a block", exec(ctx, db.Pool, "BEGIN NOT ATOMIC INSERT INTO t VALUES (5); INSERT INTO t VALUES (5); END"), true)
		}
	})
}

func TestPartialWriteIsRuledOutForDeadlockInProcedure(t *testing.T) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t SELECT i, 0 FROM "+dbtest.Series(100),
			`CREATE PROCEDURE p(commits BOOL) BEGIN IF commits THEN START TRANSACTION; END IF;
				UPDATE t SET n = n + 1 WHERE id = 1; UPDATE t SET n = n + 1 WHERE id = 100; END`)
		for call, isPartial := range map[string]bool{"CALL p(FALSE)": false, "CALL p(TRUE)": true} {
			p, ended := dbtest.Open(t, pool.Config{URL: db.URL}), make(chan error, 1)
			// The transaction that changed more rows survives the deadlock.
			expectNoError(t, db.Pool.Transact(t.Context(), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
				expectNoError(t, exec(ctx, tx, "UPDATE t SET n = n + 1 WHERE id > 10"))
				go func() { ended <- transact(t.Context(), p, call) }()
				testkit.Eventually(t, "the lock wait", func() bool {
					return db.Text("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'") == "Innodb_row_lock_current_waits 1"
				})
				return exec(ctx, tx, "UPDATE t SET n = n + 1 WHERE id = 1")
			}))
			err := testkit.Receive(t, ended)
			if expectPartialWrite(t, call, err, isPartial); !errors.Is(err, pool.ErrConflict) {
				t.Error(err)
			}
		}
	})
}

func TestPartialWriteByPostgresProcedure(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Postgres).Database(t)
	db.Exec("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (0), (0)",
		"CREATE PROCEDURE p(seconds INT) LANGUAGE plpgsql AS $$ BEGIN INSERT INTO t VALUES (1); COMMIT; PERFORM pg_sleep(seconds); RAISE 'no'; END $$")
	for sql, isPartial := range map[string]bool{
		"CALL p(0)": true, "DO $$ BEGIN CALL p(0); END $$": true, "DO $$ BEGIN INSERT INTO t VALUES (1); commit; RAISE 'no'; END $$": true,
		"CREATE UNIQUE INDEX CONCURRENTLY ON t (n)": true,
		"CALL missing()": false, "DO $$ BEGIN INSERT INTO t VALUES (2); RAISE 'no'; END $$": false, "INSERT INTO t VALUES (1 / 0)": false,
	} {
		expectPartialWrite(t, sql, exec(t.Context(), db.Pool, sql), isPartial)
	}
	expectPartialWrite(t, "in a transaction", transact(t.Context(), db.Pool, "CALL p(0)"), false)
	if err := exec(newTimeoutContext(t, 200*time.Millisecond), db.Pool, "CALL p(900)"); !errors.Is(err, pool.ErrUnknownOutcome) {
		t.Errorf("a timeout: %v", err)
	}
}

func TestPartialWriteInSQLite(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	db.Exec("CREATE TABLE t (n INT UNIQUE)")
	expectPartialWrite(t, "OR FAIL", exec(t.Context(), db.Pool, "INSERT OR FAIL INTO t VALUES (1), (1)"), true)
	expectPartialWrite(t, "the default", exec(t.Context(), db.Pool, "INSERT INTO t VALUES (2), (2)"), false)
	expectPartialWrite(t, "in a transaction", transact(t.Context(), db.Pool, "INSERT OR FAIL INTO t VALUES (3), (3)"), false)
	if got := db.Text("SELECT n FROM t"); got != "1" {
		t.Errorf("got %s", got)
	}
}

func TestPartialWriteInRedis(t *testing.T) {
	db := dbtest.Shared(t, dbtest.Redis).Database(t)
	testkit.Must(db.Pool.Redis(t.Context(), []any{"SET", "text", "a"}))
	for name, c := range map[string]struct {
		commands  [][]any
		isPartial bool
	}{
		"a script":         {[][]any{{"EVAL", "redis.call('INCR', 'n'); redis.call('INCR', 'text')", 0}}, true},
		"a list":           {[][]any{{"INCR", "n"}, {"INCR", "text"}}, true},
		"EXEC":             {[][]any{{"MULTI"}, {"INCR", "n"}, {"INCR", "text"}, {"EXEC"}}, true},
		"a queued command": {[][]any{{"MULTI"}, {"INCR", "n"}, {"INCR"}, {"EXEC"}}, false},
		"after a read":     {[][]any{{"GET", "n"}, {"INCR", "text"}}, false},
		"a missing script": {[][]any{{"EVALSHA", "0", 0}}, false},
	} {
		_, err := db.Pool.Redis(t.Context(), c.commands...)
		expectPartialWrite(t, name, err, c.isPartial)
	}
}

func TestTransactionFailsIfAProcedureRestartsIt(t *testing.T) {
	dbtest.Each(t, mysqlFlavors, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (n INT)", "CREATE PROCEDURE restart_transaction() BEGIN ROLLBACK; START TRANSACTION; END")
		err := transact(t.Context(), db.Pool, "INSERT INTO t VALUES (1)", "CALL restart_transaction()", "INSERT INTO t VALUES (2)")
		if rows := db.Text("SELECT n FROM t"); err == nil || rows != "" {
			t.Errorf("rows = %q, error = %v, expected a failure and no rows", rows, err)
		}
	})
}
