package pool_test

import (
	"context"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestCheckStatementsAlone(t *testing.T) {
	for kind, c := range map[pool.Kind]struct{ rejected, accepted string }{
		pool.MySQL: {
			rejected: `begin|START TRANSACTION|/* a */ COMMIT;|ROLLBACK|SAVEPOINT a|XA START 'a'|USE other|SET @a = 1|SET @global = 1|SET NAMES latin1|
				SET foreign_key_checks = 0|/*!40101 SET NAMES utf8 */;|SET GLOBAL a = 1, SESSION b = 2|SET TRANSACTION READ ONLY|LOCK TABLES t WRITE|UNLOCK TABLES|
				FLUSH TABLES WITH READ LOCK|SELECT GET_LOCK(CONCAT('a', CRC32(?)), 10) AS got|DO GET_LOCK('a', 1)|SELECT RELEASE_LOCK('a')|
				SELECT 1 INTO @a|PREPARE s FROM 'SELECT 1'|CREATE TEMPORARY TABLE t (n INT)|SELECT * FROM t FOR UPDATE|
				SELECT * FROM t LOCK IN SHARE MODE|SELECT LAST_INSERT_ID()|INSERT INTO t VALUES (LAST_INSERT_ID())`,
			accepted: `SET GLOBAL a = 1|SET @@global.a = 1|SET PASSWORD = 'a'|SET STATEMENT max_statement_time = 1 FOR DELETE FROM t|START REPLICA|
				BEGIN NOT ATOMIC DELETE FROM t; END|XA RECOVER|FLUSH LOGS|DELETE FROM t WHERE GET_LOCK('a', 0)|SELECT IF(GET_LOCK('a', 0), purge_old(), 0)|
				SELECT @n := @n + 1 FROM t|SELECT 'BEGIN', temp FROM t|CREATE TABLE t (temp INT)|UPDATE t SET n = LAST_INSERT_ID(n + 1)|
				SELECT IS_FREE_LOCK('a')|CALL p(@a)|SELECT get_lock FROM t`,
		},
		pool.Postgres: {
			rejected: `BEGIN ISOLATION LEVEL SERIALIZABLE|END|ABORT|PREPARE TRANSACTION 'a'|SET search_path = a|SET LOCAL a.b = 1|SET ROLE a|RESET ALL|LOCK t|
				LISTEN a|DECLARE c CURSOR FOR SELECT 1|SELECT pg_advisory_lock(hashtext('a'))|SELECT pg_catalog.pg_try_advisory_xact_lock(1)|
				SELECT "pg_advisory_lock"(1)|SELECT id FROM t WHERE pg_try_advisory_lock(id)|SELECT set_config('a.b', '1', true)|SELECT lastval()|
				SELECT 1 INTO TEMP t|CREATE GLOBAL TEMP TABLE t ()|SELECT 1 FROM t FOR NO KEY UPDATE|COPY t FROM STDIN|COPY (SELECT 1) TO stdout`,
			accepted: `COMMIT PREPARED 'a'|NOTIFY a|COPY t FROM '/stdin'|COPY t (stdin) TO '/a'|SELECT purge() WHERE pg_try_advisory_xact_lock(1)|
				UPDATE t SET n = 1 WHERE id IN (SELECT id FROM t FOR UPDATE SKIP LOCKED)|SELECT purge(id) FROM t FOR UPDATE|
				WITH a AS (DELETE FROM t WHERE pg_try_advisory_xact_lock(id) RETURNING id) SELECT * FROM a|DO $$ BEGIN SET a.b = 1; END $$|
				INSERT INTO t VALUES (nextval('s'), currval('s'))|SELECT substring(a FROM 1 FOR 2) FROM t`,
		},
		pool.SQLite: {
			rejected: `BEGIN IMMEDIATE|RELEASE a|ATTACH 'a' AS a|PRAGMA foreign_keys = ON|PRAGMA main.cache_size(7)|SELECT last_insert_rowid()`,
			accepted: `PRAGMA foreign_keys|PRAGMA user_version = 2|PRAGMA wal_checkpoint(TRUNCATE)|PRAGMA table_info(t)|SELECT changes FROM t`,
		},
	} {
		for sql := range strings.SplitSeq(c.rejected, "|") {
			if pool.CheckStatements(kind, []string{sql}, false) == nil {
				t.Errorf("%s accepts %s", kind, sql)
			}
		}
		for sql := range strings.SplitSeq(c.accepted, "|") {
			if err := pool.CheckStatements(kind, []string{sql}, false); err != nil {
				t.Errorf("%s rejects %s: %v", kind, sql, err)
			}
		}
	}
}

func TestCheckStatementsInList(t *testing.T) {
	list := []string{"SELECT pg_advisory_lock(1)", "SET work_mem = '1GB'", "SELECT 1 FROM t FOR UPDATE", "DELETE FROM t"}
	expectNoError(t, pool.CheckStatements(pool.Postgres, list, true))
	expectError(t, pool.CheckStatements(pool.Postgres, list, false), "statement 1: pg_advisory_lock has no effect by itself")
	expectError(t, pool.CheckStatements(pool.Postgres, list[:2], true), "only takes locks or changes settings")
	expectError(t, pool.CheckStatements(pool.Postgres, append(list, "COMMIT"), true), "statement 5: COMMIT cannot be part")
	expectError(t, pool.CheckStatements(pool.Postgres, append(list, "PREPARE TRANSACTION 'a'"), true), "cannot be part")
	expectError(t, pool.CheckStatements(pool.Postgres, append(list, "COPY t FROM STDIN"), true), "run psql")
	expectError(t, pool.CheckStatements(pool.SQLite, []string{"PRAGMA foreign_keys = 0", "DELETE FROM t"}, true), "_pragma=foreign_keys(0)")
}

func FuzzCheckStatements(f *testing.F) {
	for _, seed := range []string{"", "SELECT GET_LOCK(", "SET @", "PRAGMA =", "CREATE TRIGGER;END;a", "SELECT 1 INTO", "DO pg_advisory_lock()))"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, kind := range []pool.Kind{pool.MySQL, pool.Postgres, pool.SQLite} {
			err, commentedErr := pool.CheckStatements(kind, []string{sql}, false), pool.CheckStatements(kind, []string{"/* a */ " + sql}, false)
			if (err == nil) != (commentedErr == nil) {
				t.Fatalf("%s: got %v, and after a comment %v", kind, err, commentedErr)
			}
		}
	})
}

func TestCheckRedis(t *testing.T) {
	for list, expected := range map[string]string{
		"MULTI": "needs its EXEC", "EXEC": "needs its MULTI", "watch k": "WATCH needs", "WATCH k,GET k": "WATCH needs", "SELECT 2": "pool's url",
		"AUTH a b": "no effect", "CLIENT SETNAME a": "CLIENT SETNAME has no effect", "CLIENT REPLY OFF,GET k": "of its own",
		"CLIENT LIST": "", "SELECT 2,GET k": "", "WATCH k,MULTI,INCR k,EXEC": "",
	} {
		var commands [][]any
		for command := range strings.SplitSeq(list, ",") {
			var args []any
			for word := range strings.FieldsSeq(command) {
				args = append(args, word)
			}
			commands = append(commands, args)
		}
		if err := pool.CheckRedis(commands...); expected == "" {
			expectNoError(t, err)
		} else {
			expectError(t, err, expected)
		}
	}
}

func TestPoolRejectsLoneBegin(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		expectError(t, exec(t.Context(), db.Pool, "BEGIN"), "give its statements as one list")
	})
}

func TestTransactionScopedStatementsKeepConnection(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		p, getID := dbtest.Open(t, pool.Config{URL: db.URL, Size: 1}), db.Pick("SELECT CONNECTION_ID()", "SELECT pg_backend_pid()", "")
		id, err := asJSON(t.Context(), p, getID)
		expectNoError(t, err)
		expectNoError(t, p.Transact(t.Context(), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
			for sql := range strings.SplitSeq(db.Pick(
				"SHOW STATUS LIKE 'Uptime';SELECT @@warning_count;SAVEPOINT a;SELECT 1 / 0",
				"SET CONSTRAINTS ALL IMMEDIATE;SET LOCAL TIME ZONE 'UTC';SAVEPOINT a;SELECT set_config('a.b', 'c', true)", ""), ";") {
				expectNoError(t, exec(ctx, tx, sql))
			}
			expectJSON(ctx, t, tx, db.Pick("SHOW WARNINGS", "SHOW a.b", ""), db.Pick(`{"Level":"Warning","Code":1365,"Message":"Division by 0"}`, `{"a.b":"c"}`, ""))
			return nil
		}))
		expectJSON(t.Context(), t, p, getID, id)
	})
}

func TestCheckAcceptsAnAssignmentWhoseFunctionMayWrite(t *testing.T) {
	for sql, isAccepted := range map[string]bool{"SET @a = f()": true, "SELECT f() INTO @a": true, "SET @a = NOW()": false, "SET @a = GET_LOCK('a', 1)": false} {
		if err := pool.CheckStatements(pool.MySQL, []string{sql}, false); (err == nil) != isAccepted {
			t.Errorf("%s: error = %v, expected acceptance: %t", sql, err, isAccepted)
		}
	}
}
