package pool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/jobs/pool"
)

func TestUrgentWorkSharesOneReservedConnection(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		p := dbtest.Open(t, pool.Config{URL: db.URL, Size: 1, AcquireTimeout: time.Millisecond})
		hold(t, p, "job report")
		if err := p.Ping(t.Context()); !errors.Is(err, pool.ErrExhausted) {
			t.Errorf("ordinary work got %v", err)
		}
		err := p.Transact(pool.Urgently(t.Context()), pool.TxOptions{}, func(context.Context, *pool.Tx) error {
			limited, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			if err := p.Ping(pool.Urgently(limited)); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a second urgent caller got %v", err)
			}
			return nil
		})
		if err = errors.Join(err, p.Ping(pool.Urgently(t.Context()))); err != nil {
			t.Error(err)
		}
	})
}

func TestTheServerEndsAnIdleTransaction(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		db.Exec("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (0)")
		err := db.Pool.Transact(pool.WithIdleLimit(t.Context(), time.Second), pool.TxOptions{LockWait: time.Second}, func(ctx context.Context, tx *pool.Tx) error {
			if err := exec(ctx, tx, "UPDATE t SET n = n + 1"); err != nil {
				t.Error(err)
			}
			limited, cancel := context.WithTimeout(t.Context(), 30*time.Second) // less than the default limit
			defer cancel()
			return exec(limited, db.Pool, "UPDATE t SET n = n + 10")
		})
		if got := db.Text("SELECT n FROM t"); !errors.Is(err, pool.ErrUnavailable) || got != "10" {
			t.Errorf("got %v, and n is %s", err, got)
		}
	})
}

func TestPatienceSparesASlowStatementWhileNobodyWaits(t *testing.T) {
	db := dbtest.Shared(t, dbtest.MariaDB).Database(t)
	err := db.Pool.Transact(pool.WithPatience(t.Context(), time.Millisecond), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
		return exec(ctx, tx, "SELECT SLEEP(0.2)")
	})
	if err != nil {
		t.Error(err)
	}
}
