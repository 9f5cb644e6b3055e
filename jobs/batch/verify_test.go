package batch_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

// newMove archives the table t of source into t_old of target.
func newMove(t *testing.T, source, target *dbtest.DB, sql string) batch.Batch {
	b := newBatch(t, source, "", sql)
	b.Target, b.DeleteSource = target.Pool, true
	return b
}

// forEachTarget runs test within one database, and between two of the same product.
func forEachTarget(t *testing.T, flavors []dbtest.Flavor, test func(t *testing.T, source, target *dbtest.DB)) {
	dbtest.Each(t, flavors, func(t *testing.T, db *dbtest.DB) {
		t.Run("one pool", func(t *testing.T) {
			source := db.Database(t)
			test(t, source, source)
		})
		t.Run("two pools", func(t *testing.T) { test(t, db.Database(t), db.Database(t)) })
	})
}

func listFailedKeys(t *testing.T, b batch.Batch) string {
	var keys []string
	for _, failure := range testkit.Must(b.Ledger.Failures(t.Context(), b.Name, 0)) {
		keys = append(keys, failure.Key())
	}
	return strings.Join(keys, ",")
}

func expectFailedKeys(t *testing.T, b batch.Batch, expected ...string) {
	t.Helper()
	_, err := b.Run(t.Context(), batch.Once)
	if actual := listFailedKeys(t, b); !errors.Is(err, batch.ErrFailed) || !sameLines(strings.Split(actual, ","), expected) {
		t.Errorf("failed keys = %.300q, expected %.300q; error: %v", actual, expected, err)
	}
}

func getIgnoringInsert(db *dbtest.DB) string {
	return db.Pick("INSERT IGNORE INTO t_old ({columns}) VALUES {rows}", "INSERT INTO t_old ({columns}) VALUES {rows} ON CONFLICT DO NOTHING", "INSERT OR IGNORE INTO t_old ({columns}) VALUES {rows}")
}

func TestArchiveKeepsRowsThatTheTargetIgnored(t *testing.T) {
	forEachTarget(t, dbtest.SQL, func(t *testing.T, source, target *dbtest.DB) {
		fill(source, 20)
		target.Exec("CREATE TABLE t_old (id BIGINT PRIMARY KEY, n INT)", "INSERT INTO t_old VALUES (3, 99), (7, 0)")
		b := newMove(t, source, target, getIgnoringInsert(target))
		expectFailedKeys(t, b, "id = 3")
		expect(t, source, "SELECT id FROM t", "3")
		expect(t, target, "SELECT COUNT(*), SUM(n) FROM t_old", "20 99")

		target.Exec("DELETE FROM t_old WHERE id = 3")
		mustRun(t, b, 1)
		expect(t, target, "SELECT COUNT(*), SUM(n) FROM t_old", "20 0")
	})
}

func TestArchiveUpsertOverwritesOnlyTheSameKey(t *testing.T) {
	forEachTarget(t, dbtest.SQL, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec("CREATE TABLE t (name "+source.Pick("VARCHAR(9) COLLATE utf8mb4_bin", "TEXT", "TEXT")+" PRIMARY KEY, n INT)",
			"INSERT INTO t VALUES ('Red', 1), ('blue', 2), ('red', 3)")
		target.Exec("CREATE TABLE t_old (name "+target.Pick("VARCHAR(9) UNIQUE", "TEXT", "TEXT COLLATE NOCASE UNIQUE")+", n INT)", "INSERT INTO t_old VALUES ('blue', 0)")
		if target.Flavor == dbtest.Postgres {
			target.Exec("CREATE UNIQUE INDEX ON t_old (lower(name))")
		}
		b := newMove(t, source, target, target.Pick(copyRows+" ON DUPLICATE KEY UPDATE name = VALUES(name), n = VALUES(n)",
			copyRows+" ON CONFLICT (lower(name)) DO UPDATE SET name = excluded.name, n = excluded.n", "INSERT OR REPLACE INTO t_old (name, n) VALUES {rows}"))
		b.ChunkSize, b.Concurrency = 1, 1
		expectFailedKeys(t, b, `name = "red"`)
		expect(t, target, "SELECT name, n FROM t_old ORDER BY n", "Red 1,blue 2")
	})
}

func TestArchiveKeepsRowsThatTheTargetAltered(t *testing.T) {
	forEachTarget(t, dbtest.SQLServers, func(t *testing.T, source, target *dbtest.DB) {
		source.Exec("CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(10,4), at "+source.Pick("DATETIME(6))", "TIMESTAMP(6))", ""),
			"INSERT INTO t VALUES (1, 1.2345, '2024-01-01'), (2, 1.2300, '2024-01-01'), (3, 1, '2024-01-01 10:00:00.5')")
		target.Exec("CREATE TABLE t_old (id INT, price DECIMAL(10,2), at DATE)")
		b := newMove(t, source, target, copyRows)
		expectFailedKeys(t, b, "id = 1", "id = 3")
		expect(t, target, "SELECT * FROM t_old", "2 1.23 2024-01-01")

		b.SkipVerification = true
		mustRun(t, b, 2)
	})
}

func TestArchiveSeesWhatTheTargetsTriggersDo(t *testing.T) {
	forEachTarget(t, dbtest.SQL, func(t *testing.T, source, target *dbtest.DB) {
		fill(source, 9)
		target.Exec("CREATE TABLE t_old (id BIGINT PRIMARY KEY, n INT)")
		if target.Flavor == dbtest.Postgres {
			target.Exec("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t_old WHERE id = 5; RETURN NULL; END'")
		}
		target.Exec(target.Pick("CREATE TRIGGER g BEFORE INSERT ON t_old FOR EACH ROW SET NEW.n = (NEW.id = 5)",
			"CREATE CONSTRAINT TRIGGER g AFTER INSERT ON t_old INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION f()",
			"CREATE TRIGGER g AFTER INSERT ON t_old BEGIN UPDATE t_old SET n = 1 WHERE id = 5; END"))
		expectFailedKeys(t, newMove(t, source, target, copyRows), "id = 5")
		expect(t, source, "SELECT id FROM t", "5")
		expect(t, target, "SELECT COUNT(*) FROM t_old", "8")
	})
}

func TestArchiveRejectsWhatItCannotVerify(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 3)
		db.Exec("CREATE TABLE t_old (id BIGINT PRIMARY KEY, n INT)", "CREATE VIEW alias AS SELECT * FROM t")
		rejections := map[string]string{
			"INSERT INTO t_old VALUES {rows}":                           "not a single INSERT",
			"INSERT INTO t_old ({columns}) VALUES {rows}, (9, 9)":       "not a single INSERT",
			strings.Replace(getIgnoringInsert(db), "t_old", "alias", 1): db.Pick("is a view", "is a view", "view"),
		}
		switch db.Pool.Kind() {
		case pool.Postgres:
			db.Exec("CREATE UNLOGGED TABLE fast (LIKE t)", "CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id)", "CREATE UNLOGGED TABLE rest PARTITION OF parted DEFAULT")
			rejections["INSERT INTO Fast (ID, n) VALUES {rows}"] = "is UNLOGGED"
			rejections["INSERT INTO parted (id, n) VALUES {rows}"] = "partition rest, which is UNLOGGED"
		case pool.MySQL:
			db.Exec("CREATE TABLE fast (id BIGINT, n INT) ENGINE = MEMORY")
			rejections["INSERT INTO fast (id, n) VALUES {rows}"] = "engine MEMORY"
			rejections["REPLACE INTO t_old (id, n) VALUES {rows}"] = "not a single INSERT"
		default:
		}
		for sql, reason := range rejections {
			b := newMove(t, db, db, sql)
			expectRefusal(t, b, reason)
			if err := b.CheckTables(t.Context()); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("CheckTables(%s) = %v, expected %q", sql, err, reason)
			}
		}
		b := newMove(t, db, db, copyRows)
		b.Tables[0].Columns = []string{"id"}
		expectRefusal(t, b, "would lose the values of n")
		b.Tables[0].Columns, b.Tables[0].DiscardColumns = nil, []string{"id"}
		expectRefusal(t, b, "key column id is not copied")
		expect(t, db, histogram, "0 3")

		b.Tables[0].DiscardColumns = []string{"n"}
		mustRun(t, b, 3)
		expect(t, db, "SELECT COUNT(id), COUNT(n) FROM t_old", "3 0")
	})
}

func TestArchiveRejectsAReplicaOfTheSource(t *testing.T) {
	source := dbtest.New(t, dbtest.MariaDB, "--log-bin").Database(t)
	replica := testkit.Must(source.StartReplica())
	t.Cleanup(replica.Close)
	fill(source, 3)
	testkit.Eventually(t, "the replica to have the table", func() bool { return replica.Exec("SELECT 1 FROM "+source.Name+".t") == nil })
	b := newBatch(t, source, "", "INSERT IGNORE INTO {table} ({columns}) VALUES {rows}")
	b.Target, b.DeleteSource = dbtest.Open(t, pool.Config{Name: "replica", URL: replica.URL(source.Name)}), true
	expectRefusal(t, b, "is a replica of the source")
}

func TestArchiveRejectsDeleteSideEffects(t *testing.T) {
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, server *dbtest.DB) {
		for reason, definition := range map[string]string{
			"clear the references in": "CREATE TABLE child (id INT PRIMARY KEY, parent BIGINT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE SET NULL)",
			"its trigger g": server.Pick("CREATE TRIGGER g AFTER DELETE ON t FOR EACH ROW DO 1",
				"CREATE TRIGGER g AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION f()", "CREATE TRIGGER g AFTER DELETE ON t BEGIN SELECT 1; END"),
		} {
			db := server.Database(t)
			fill(db, 3)
			db.Exec("CREATE TABLE t_old (id BIGINT, n INT)", db.Pick("DO 1", "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'", "SELECT 1"), definition)
			b := newMove(t, db, db, copyRows)
			b.Source = dbtest.Open(t, pool.Config{URL: db.URL + db.Pick("", "", "?_pragma=foreign_keys(1)")})
			b.Target = b.Source
			expectRefusal(t, b, reason)
			b.AllowDeleteSideEffects = true
			mustRun(t, b, 3)
		}
	})
}

func TestArchiveNeedsThePrivilegesToSeeSideEffects(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		fill(db, 3)
		otherSchema, user := db.Database(t), "archiver_"+db.Name+"@localhost"
		otherSchema.Exec("CREATE TABLE `line-items` (id INT PRIMARY KEY, parent BIGINT, FOREIGN KEY (parent) REFERENCES "+db.Name+".t (id) ON DELETE CASCADE)",
			"INSERT INTO `line-items` VALUES (1, 2)")
		db.Exec("CREATE TABLE t_old (id BIGINT, n INT)", "CREATE USER "+user+" IDENTIFIED BY 'p'", "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON "+db.Name+".* TO "+user)
		b := newMove(t, db, db, copyRows)
		reconnect := func() {
			b.Source = dbtest.Open(t, pool.Config{URL: strings.Replace(db.URL, "root@", "archiver_"+db.Name+"@", 1), Password: "p"})
			b.Target = b.Source
		}
		reconnect()
		_, err := b.Run(t.Context(), batch.Once)
		_, grants, _ := strings.Cut(fmt.Sprint(err), ": run ")
		grants, _, found := strings.Cut(grants, ", or set batch.allow_delete_side_effects")
		if !found {
			t.Fatal(err)
		}
		db.Exec(strings.Split(grants, "; ")...)
		reconnect()
		expectRefusal(t, b, "line-items, which cannot be read")

		db.Exec("GRANT SELECT, LOCK TABLES ON " + otherSchema.Name + ".* TO " + user)
		reconnect()
		expectFailedKeys(t, b, "id = 2")
		expect(t, otherSchema, "SELECT COUNT(*) FROM `line-items`", "1")
	})
}

func TestArchiveFailsOnASoftDelete(t *testing.T) {
	forEachTarget(t, []dbtest.Flavor{dbtest.Postgres}, func(t *testing.T, source, target *dbtest.DB) {
		fill(source, 2)
		source.Exec("CREATE RULE soft AS ON DELETE TO t DO INSTEAD UPDATE t SET n = 1 WHERE id = OLD.id")
		target.Exec("CREATE TABLE t_old (id BIGINT, n INT)")
		b := newMove(t, source, target, copyRows)
		expectRefusal(t, b, "its rule soft")
		b.AllowDeleteSideEffects = true
		expectFailedKeys(t, b, "id = 1", "id = 2")
		expect(t, source, histogram, "0 2")
		expect(t, target, "SELECT COUNT(*) FROM t_old", "0")
	})
}

func TestArchiveStopsAtASchemaChange(t *testing.T) {
	forEachTarget(t, dbtest.SQL, func(t *testing.T, source, target *dbtest.DB) {
		fill(source, 30)
		target.Exec("CREATE TABLE t_old (id BIGINT PRIMARY KEY, n INT)")
		b := newMove(t, source, target, copyRows)
		addColumn := sync.OnceFunc(func() { source.Exec("ALTER TABLE t ADD note VARCHAR(9)", "UPDATE t SET note = 'new'") })
		b.ChunkSize, b.Concurrency, b.Ledger = 10, 1, crashingLedger{b.Ledger, func() bool {
			addColumn()
			return false
		}}
		expectRefusal(t, b, "the columns of t in pool")
		expect(t, source, "SELECT COUNT(note) FROM t", "20")

		target.Exec("ALTER TABLE t_old ADD note VARCHAR(9)")
		mustRun(t, b, 20)
		expect(t, target, "SELECT COUNT(*), COUNT(note) FROM t_old", "30 20")
	})
}

func TestArchiveSurvivesACrashOfATargetThatCommitsAsynchronously(t *testing.T) {
	for flavor, setting := range map[dbtest.Flavor][]string{
		dbtest.MariaDB:  {"--innodb-flush-log-at-trx-commit=0"},
		dbtest.Postgres: {"--synchronous_commit=off", "--wal_writer_delay=10s"},
	} {
		t.Run(string(flavor), func(t *testing.T) {
			source, target := dbtest.Shared(t, dbtest.SQLite).Database(t), dbtest.New(t, flavor, setting...).Database(t)
			fill(source, 4)
			target.Exec("CREATE TABLE t_old (id BIGINT PRIMARY KEY, n INT)")
			mustRun(t, newMove(t, source, target, copyRows), 4)
			if err := target.Restart(); err != nil {
				t.Fatal(err)
			}
			expect(t, target, "SELECT COUNT(*) FROM t_old", "4")
		})
	}
}

func TestCopyKeepsValuesBetweenProducts(t *testing.T) {
	mariadb, postgres := dbtest.Shared(t, dbtest.MariaDB).Database(t), dbtest.Shared(t, dbtest.Postgres).Database(t)
	mariadb.Exec("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP(3) NULL, data BLOB, path TEXT, flag BIT(1))", "CREATE TABLE t_old LIKE t",
		`INSERT INTO t VALUES (1, FROM_UNIXTIME(1719835200.25), 'plain', 'C:\\101', 1)`)
	postgres.Exec("CREATE TABLE t_old (id INT PRIMARY KEY, at TIMESTAMPTZ, data TEXT, path BYTEA, flag BOOL)",
		"ALTER DATABASE "+postgres.Name+" SET timezone = 'Europe/Berlin'")
	berlin := dbtest.Open(t, pool.Config{URL: postgres.URL})
	there := newBatch(t, mariadb, "", copyRows)
	there.Target = berlin
	mustRun(t, there, 1)
	expect(t, postgres, "SELECT EXTRACT(EPOCH FROM at)::numeric(20, 2), data, path, flag FROM t_old", `1719835200.25 plain C:\101 t`)

	back := newBatch(t, postgres, "", "INSERT INTO t_old ({columns}) VALUES {rows}")
	back.Source, back.Tables[0].Name, back.DeleteSource = berlin, "t_old", true
	back.Target = dbtest.Open(t, pool.Config{URL: mariadb.URL + "?time_zone=-05:00"})
	mustRun(t, back, 1)
	expect(t, mariadb, "SELECT COUNT(*) FROM t NATURAL JOIN t_old", "1")
}

func TestCopyIsIndependentOfPostgresSettings(t *testing.T) {
	source, target := dbtest.Shared(t, dbtest.Postgres).Database(t), dbtest.Shared(t, dbtest.Postgres).Database(t)
	const columns = " (id INT PRIMARY KEY, r REAL, span INTERVAL, list TEXT[])"
	source.Exec("CREATE TABLE t"+columns, "INSERT INTO t VALUES (1, 500000.5, '-1 day -02:03:04', '{NULL}')",
		"ALTER DATABASE "+source.Name+" SET extra_float_digits = 0", "ALTER DATABASE "+source.Name+" SET IntervalStyle = sql_standard")
	target.Exec("CREATE TABLE t_old"+columns, "ALTER DATABASE "+target.Name+" SET array_nulls = off")
	b := newBatch(t, source, "", copyRows)
	b.Source, b.Target = dbtest.Open(t, pool.Config{URL: source.URL}), dbtest.Open(t, pool.Config{URL: target.URL})
	mustRun(t, b, 1)
	expect(t, target, "SELECT r, span, list[1] IS NULL FROM t_old", "500000.5 -1 days -02:03:04 t")
}

func TestCopyFailsRowsThatANonStrictServerWouldAlter(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (id INT PRIMARY KEY, n BIGINT UNSIGNED, s TEXT)", "CREATE TABLE t_old (id INT, n BIGINT, s TEXT CHARACTER SET utf8mb3)",
			"INSERT INTO t VALUES (1, 18446744073709551615, ''), (2, 0, '😀'), (3, 3, 'é')")
		for _, deleteSource := range []bool{false, true} {
			b := newBatch(t, db, "", copyRows)
			b.Target, b.DeleteSource = dbtest.Open(t, pool.Config{URL: db.URL + "?sql_mode=NO_ENGINE_SUBSTITUTION"}), deleteSource
			b.ID = fmt.Sprint(deleteSource)
			expectFailedKeys(t, b, "id = 1", "id = 2")
			expect(t, db, "SELECT * FROM t_old", "3 3 é")
		}
	})
}

func TestArchiveKeepsBytesThatAreNoCharacters(t *testing.T) {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9) CHARACTER SET cp1250)", "CREATE TABLE t_old LIKE t", "INSERT INTO t VALUES (1, x'81'), (2, x'8a'), (3, NULL)")
	expectFailedKeys(t, newMove(t, db, db, copyRows), "id = 1")
	expect(t, db, "SELECT HEX(s) FROM t_old WHERE id = 2", "8A")
}

func TestArchiveKeepsARowWhoseKeyTheTargetCannotHold(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (name VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY)", "CREATE TABLE t_old (name VARCHAR(9) CHARACTER SET utf8mb3 PRIMARY KEY)",
			"INSERT INTO t VALUES ('a'), ('b😀'), ('c')")
		expectFailedKeys(t, newMove(t, db, db, copyRows), `name = "b😀"`)
		expect(t, db, "SELECT name FROM t_old ORDER BY name", "a,c")
	})
}

func TestCopyFailsARowThatIgnoreSkipsForAConstraint(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		fill(db, 5)
		db.Exec("CREATE TABLE t_old (id BIGINT PRIMARY KEY, n INT, CHECK (id <> 4))", "INSERT INTO t_old VALUES (1, 9)")
		expectFailedKeys(t, newBatch(t, db, "", getIgnoringInsert(db)), "id = 4")
		expect(t, db, "SELECT id FROM t_old ORDER BY id", "1,2,3,5")
	})
}

func TestArchiveUpsertKeepsTheRowsOfAnotherTable(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 2)
	db.Exec("CREATE TABLE u (id INTEGER PRIMARY KEY, n INT)", "INSERT INTO u VALUES (2, 9), (3, 9)", "CREATE TABLE t_old (id INTEGER PRIMARY KEY, n INT)")
	b := newMove(t, db, db, "INSERT INTO t_old ({columns}) VALUES {rows} ON CONFLICT (id) DO UPDATE SET n = excluded.n")
	b.Tables = append(b.Tables, batch.Table{Name: "u"})
	expectFailedKeys(t, b, "id = 2")
	expect(t, db, "SELECT * FROM t_old", "1 0,2 0,3 9")
}

func TestCopyRejectsSwappedColumns(t *testing.T) {
	db := dbtest.Shared(t, dbtest.SQLite).Database(t)
	fill(db, 2)
	db.Exec("CREATE TABLE t_old (n INT, id INT)")
	for _, sql := range []string{"INSERT INTO t_old (n, id) VALUES {rows}", "INSERT INTO t_old VALUES {rows}"} {
		expectRefusal(t, newBatch(t, db, "", sql), "column id would be stored in n")
	}
}
