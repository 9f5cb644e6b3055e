package cluster

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

func longLease(o *Options) { o.Lease = time.Hour }

func awaitText(t *testing.T, db *dbtest.DB, sql, want string) {
	t.Helper()
	testkit.Eventually(t, sql+" to give "+want, func() bool { return db.Text(sql) == want })
}

// withOneChunk begins a pass.
func (l *Ledger) withOneChunk(t *testing.T) *Ledger {
	end := batch.Key{{Type: pool.Integer, Bytes: []byte("1")}}
	if err := l.Begin(t.Context(), batch.Pass{ID: "p", Job: "job", Tables: []batch.TableState{{End: end}}}); err != nil {
		t.Fatal(err)
	}
	testkit.Must(l.Plan(t.Context(), batch.Chunk{Pass: "p", Through: end, Rows: 1}))
	return l
}

func TestALedgerRidesOutWhatItsLeaseDoes(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		proxy := dbtest.NewProxy(t, db.Server)
		l := newHost(t, proxy.URL(db.Name), "a", longLease).ledger().withOneChunk(t)
		cuts := 2 * briefly.Times
		proxy.CutAt("SELECT p.pass", func() dbtest.Cut {
			if proxy.Cuts() < cuts {
				return dbtest.Before
			}
			return dbtest.Pass
		})
		if pass, err := l.Latest(t.Context(), "job"); err != nil || pass.Tables[0].Open != 1 || proxy.Cuts() != cuts {
			t.Errorf("got %+v and %v after %d cuts", pass, err, proxy.Cuts())
		}
	})
}

func TestAChunkWhoseClaimArrivesAfterItsRunIsFreed(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		l := newHost(t, db.URL, "a", longLease).ledger().withOneChunk(t)
		db.Rows(fmt.Sprintf("UPDATE scheduld_chunks SET state = 'claimed', holder = 'ended', token = '%s'", l.run.lease.token))
		awaitText(t, db, "SELECT count(*) FROM scheduld_chunks WHERE state = 'waiting'", "1")
	})
}

func TestAHostGivesUpItsLostLeaseOnceItsRunsHaveEnded(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		h := newHost(t, db.URL, "a", longLease).joined()
		end, lost := testkit.Must(h.slot("slow", time.Now(), jobs.OverlapSkip)), h.lease.Load()
		lost.end(jobs.ErrInterrupted)
		awaitText(t, db, "SELECT count(*) FROM scheduld_nodes", "2")
		db.Rows(fmt.Sprintf(`INSERT INTO scheduld_runs (cluster, job, slot, ticket, run, token, status, turn, started, detail)
			VALUES ('test', 'late', 1, '', 'r', '%s', 'running', 1, 1, '{}')`, lost.token))
		(&watcher{Cluster: h.Cluster}).giveUpFormer(t.Context())
		if _, err := h.slot("slow", time.Now(), jobs.OverlapSkip); !strings.Contains(fmt.Sprint(err), "is still going") {
			t.Fatalf("beside a run that has yet to end: %v", err)
		}
		end()
		awaitText(t, db, "SELECT count(*) FROM scheduld_nodes", "1")
		awaitText(t, db, "SELECT count(*) FROM scheduld_runs WHERE job = 'late' AND status = 'skipped' AND turn IS NULL", "1")
	})
}

func TestAUserWhoMayNotCreateTables(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		user := "plain_" + db.Name
		as := func(password string) string {
			u := testkit.Must(url.Parse(db.URL))
			u.User = url.UserPassword(user, password)
			return u.String()
		}
		if db.Flavor == dbtest.Postgres {
			db.Exec("CREATE USER "+user+" PASSWORD 'right'", "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
				"ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO "+user)
		} else {
			db.Exec("CREATE USER "+user+"@'127.0.0.1' IDENTIFIED BY 'right'", "GRANT SELECT, INSERT, UPDATE, DELETE ON "+db.Name+".* TO "+user+"@'127.0.0.1'")
		}
		plain := newHost(t, as("right"), "plain")
		for h, aboutTables := range map[*host]bool{plain: true, newHost(t, as("wrong"), "wrong"): false} {
			testkit.Eventually(t, "a refusal", func() bool { return h.Trouble() != nil })
			if _, err := h.slot("job", time.Now(), jobs.OverlapSkip); !errors.Is(err, errUnreachable) || strings.Contains(err.Error(), "cannot create") != aboutTables {
				t.Errorf("%s got %v", h.Node(), err)
			}
		}
		newHost(t, db.URL, "owner").joined()
		testkit.Must(plain.joined().slot("job", time.Now(), jobs.OverlapSkip))()
	})
}

func TestOutputThatTheDatabaseCannotSpellKeepsNoJobLocked(t *testing.T) {
	const output = "€ é 😀"
	server := dbtest.Shared(t, dbtest.Postgres)
	name := server.Database(t).Name + "_latin"
	if err := server.Exec("CREATE DATABASE " + name + " ENCODING 'LATIN1' TEMPLATE template0"); err != nil {
		t.Fatal(err)
	}
	h := newHost(t, server.URL(name), "a", func(o *Options) { o.Output = func(string) string { return output } }).joined()
	testkit.Must(h.slot("job", time.Now(), jobs.OverlapSkip))()
	testkit.Eventually(t, "the run to be recorded", func() bool {
		runs, _ := h.Find(t.Context(), history.Query{})
		return len(runs) == 1 && runs[0].Output == output
	})
}
