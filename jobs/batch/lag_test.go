package batch_test

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

// expectLagToHold runs a slow batch, which causeLag must hold until its result is called.
func expectLagToHold(t *testing.T, db *dbtest.DB, replica *dbtest.Server, causeLag func() (endLag func())) {
	fill(db, 1000)
	b := newBatch(t, db, "", increment)
	b.MaxRate, b.Replicas = 10, []*pool.Pool{dbtest.Open(t, pool.Config{Name: "copy", URL: replica.URL("")})}
	ended := start(t.Context(), b)
	awaitHold(t, b, "max_rate")
	endLag := causeLag()
	awaitHold(t, b, "replica copy lags by")
	b.Control.Throttle(batch.Override{MaxRate: new(0.0)})
	endLag()
	if err := testkit.Receive(t, ended); err != nil {
		t.Fatal(err)
	}
}

func TestLagIncludesWhatAPostgresReplicaHasNotReceived(t *testing.T) {
	db := dbtest.New(t, dbtest.Postgres).Database(t)
	replica := testkit.Must(db.StartReplica())
	t.Cleanup(replica.Close)
	expectLagToHold(t, db, replica, func() func() {
		sender := testkit.Must(strconv.Atoi(db.Text("SELECT pid FROM pg_stat_replication")))
		resume := func() { _ = syscall.Kill(sender, syscall.SIGCONT) }
		t.Cleanup(resume)
		if err := syscall.Kill(sender, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		return resume
	})
}

func TestLagIncludesANamedMariaDBSource(t *testing.T) {
	db := dbtest.New(t, dbtest.MariaDB, "--log-bin").Database(t)
	replica := dbtest.New(t, dbtest.MariaDB)
	changeSource := func(options string) {
		if err := replica.Exec("STOP ALL REPLICAS", "CHANGE MASTER 'shop' TO "+options, "START ALL REPLICAS"); err != nil {
			t.Fatal(err)
		}
	}
	changeSource(fmt.Sprintf("MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root'", db.Port))
	expectLagToHold(t, db, replica, func() func() {
		changeSource("MASTER_DELAY = 900")
		return func() { changeSource("MASTER_DELAY = 0") }
	})
}
