package batch_test

import (
	"context"
	"errors"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestTimestampsNeedAFixedZone(t *testing.T) {
	t.Setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
	db := dbtest.New(t, dbtest.MariaDB).Database(t)
	fixed := dbtest.Open(t, pool.Config{Name: "fixed", URL: db.URL + "?time_zone=+00:00"})
	db.Exec("CREATE TABLE t (at TIMESTAMP NOT NULL DEFAULT 0 PRIMARY KEY, n INT)", "CREATE TABLE t_old LIKE t", "INSERT INTO t VALUES ('2024-10-27 02:30:00', 0)")
	b := newBatch(t, db, "", copyRows)
	expectRefusal(t, b, "ambiguous when the clocks change")
	b.Source, b.Target = fixed, db.Pool
	expectRefusal(t, b, "different time zones")
	db.Exec("CREATE TABLE u (id INT PRIMARY KEY, at TIMESTAMP NULL)", "CREATE TABLE u_old LIKE u")
	other := newBatch(t, db, "", copyRows)
	other.Tables[0].Name = "u"
	expectRefusal(t, other, "a copy could shift them")
	b.Target = fixed
	mustRun(t, b, 1)
	expect(t, db, "SELECT COUNT(*) FROM t JOIN t_old USING (at)", "1")
}

var mysqls = []dbtest.Flavor{dbtest.MariaDB, dbtest.MySQL}

func TestANarrowCharsetIsRefusedWhereTextTravels(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (id INT PRIMARY KEY, n INT, s TEXT)", "CREATE TABLE t_old LIKE t", "INSERT INTO t VALUES (1, 0, '😀é')")
		narrow := func(charset string) *pool.Pool {
			return dbtest.Open(t, pool.Config{URL: db.URL + "?charset=" + charset})
		}
		b := newBatch(t, db, "", copyRows)
		b.Source, b.Target = narrow("utf8"), db.Pool
		expectRefusal(t, b, "can lose characters")
		b.Source, b.Target = db.Pool, narrow("latin1")
		expectRefusal(t, b, "would garble text")
		b.Source, b.SQL = b.Target, []string{increment}
		mustRun(t, b, 1)
	})
}

// The server's own timeout, of a second, would need no KILL.
func TestABlockedChunkGivesUpItsLocks(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		for _, cell := range [][]string{{increment}, {increment, "DO 1"}} {
			fill(db, 4)
			proxy, kills := dbtest.NewProxy(t, db.Server), make(chan struct{}, 100)
			proxy.CutAt("KILL QUERY", func() dbtest.Cut {
				kills <- struct{}{}
				return dbtest.Pass
			})
			b := newBatch(t, db, "", cell...)
			b.Source = dbtest.Open(t, pool.Config{URL: proxy.URL(db.Name)})
			var ended <-chan error
			err := db.Pool.Transact(t.Context(), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
				_, err := tx.Query(ctx, pool.Statement{SQL: "UPDATE t SET n = 10 WHERE id = 3"}, nil)
				ended = start(t.Context(), b)
				for range 3 {
					testkit.Receive(t, kills)
				}
				return err
			})
			if err = errors.Join(err, testkit.Receive(t, ended)); err != nil {
				t.Fatal(err)
			}
			expect(t, db, histogram, "1 3,11 1")
		}
	})
}

func TestACopyKeepsTheKeyZero(t *testing.T) {
	dbtest.Each(t, mysqls, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE t_old (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t VALUES (0), (5)")
		b := newBatch(t, db, "", copyRows)
		expectRefusal(t, b, "add sql_mode=NO_AUTO_VALUE_ON_ZERO,")
		b.Target = dbtest.Open(t, pool.Config{URL: db.URL + "?sql_mode=NO_AUTO_VALUE_ON_ZERO,STRICT_TRANS_TABLES"})
		mustRun(t, b, 2)
		expect(t, db, "SELECT id FROM t_old ORDER BY id", "0,5")
	})
}
