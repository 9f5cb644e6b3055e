package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/batch/ledgertest"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/scheduler"
)

func TestMain(m *testing.M) {
	defer dbtest.CloseShared()
	m.Run()
}

// A host is a cluster's member with a set of jobs.
type host struct {
	*Cluster
	t   *testing.T
	set *jobs.Set
}

func newHost(t *testing.T, url, node string, adjust ...func(*Options)) *host {
	var bus event.Bus
	var pools pool.Registry
	if err := pools.Apply([]pool.Config{{Name: "db", URL: url, Size: 4}}); err != nil {
		t.Fatal(err)
	}
	opts := Options{
		Pool: "db", Name: "test", Node: node, Lease: 20 * time.Second,
		Pools: &pools, Bus: &bus, State: store.OpenState(t.TempDir(), &bus), Now: time.Now, Output: func(string) string { return "out\x00\xff" },
	}
	for _, change := range adjust {
		change(&opts)
	}
	timers := testkit.Must(scheduler.New(scheduler.Options{}))
	h := &host{Cluster: New(opts, &config.Config{History: true}), t: t}
	h.set = jobs.NewSet(jobs.Options{Scheduler: timers, Gate: h.Cluster})
	h.Start(h.set, func(*View) {})
	t.Cleanup(func() { h.set.Shutdown(); h.Close(); timers.Close(); opts.State.Close(); pools.Close() })
	return h
}

func (h *host) joined() *host {
	testkit.Eventually(h.t, h.Node()+" to join", func() bool { return h.lease.Load().held() })
	return h
}

// slot asks to run one, and returns what ends that run.
func (h *host) slot(job string, at time.Time, overlap jobs.Overlap) (end func(), err error) {
	run := jobs.Run{Job: job, ID: jobs.NewRunID(), Slot: at, Trigger: jobs.BySchedule, Shared: true, Overlap: overlap}
	_, release, err := h.Admit(h.t.Context(), run)
	return func() { release(jobs.Outcome{Status: jobs.OK}) }, err
}

func TestHostsThatStartAtOnceGiveEachSlotToOne(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		const slots = 100
		var won [2][slots]atomic.Int32
		var hosts []*host
		for i := range 5 {
			hosts = append(hosts, newHost(t, db.URL, strconv.Itoa(i)))
		}
		hosts = append(hosts, newHost(t, db.URL, "other", func(o *Options) { o.Name = "TEST" }))
		var racing sync.WaitGroup
		first := time.Now().Add(-time.Minute)
		for _, h := range hosts {
			h.joined()
			racing.Go(func() {
				for i := range slots {
					if end, err := h.slot("job", first.Add(time.Duration(i)), jobs.OverlapAllow); err == nil {
						won[flag(h.opts.Name == "TEST")][i].Add(1)
						end()
					} else if !errors.Is(err, jobs.ErrElsewhere) {
						t.Error(err)
					}
				}
			})
		}
		racing.Wait()
		for i := range slots {
			if a, b := won[0][i].Load(), won[1][i].Load(); a != 1 || b != 1 {
				t.Errorf("slot %d ran %d times in one cluster, and %d in the other", i, a, b)
			}
		}
		runs := testkit.Must(hosts[0].Find(t.Context(), history.Query{Limit: 1000}))
		if len(runs) != slots || runs[0].Host == "" || runs[0].Output != "out\x00\ufffd" {
			t.Errorf("%d runs, the newest %+v", len(runs), runs[0])
		}
	})
}

// The same runs meet the same fate at one host's gate, and at the gates of two.
func TestOverlap(t *testing.T) {
	exercise := func(t *testing.T, a, b *jobs.Set, shared bool) {
		var defs []*jobs.Definition
		gates := map[string]chan struct{}{}
		for _, overlap := range []jobs.Overlap{jobs.OverlapSkip, jobs.OverlapQueue, jobs.OverlapAllow, jobs.OverlapReplace} {
			finish := make(chan struct{})
			gates[string(overlap)] = finish
			defs = append(defs, &jobs.Definition{Name: string(overlap), Overlap: overlap, Shared: shared,
				Action: jobs.ActionFunc(func(ctx context.Context, _ jobs.Run) (jobs.Result, error) {
					select {
					case <-finish:
						return jobs.Result{}, nil
					case <-ctx.Done():
						return jobs.Result{}, ctx.Err()
					}
				})})
		}
		a.Apply(defs)
		b.Apply(defs)
		start := func(set *jobs.Set, job string) *jobs.Execution { return testkit.Must(set.Run(job, jobs.Request{})) }
		for job, want := range map[string]string{"skip": "ok skipped", "allow": "ok ok", "replace": "cancelled ok", "queue": "ok ok"} {
			first := start(a, job)
			testkit.Receive(t, first.Admitted())
			second := start(b, job)
			switch job {
			case "skip":
				if err := second.Wait().Err; !strings.Contains(err.Error(), "run "+first.ID()) {
					t.Errorf("the reason is %v", err)
				}
			case "queue":
				// Of two that want to wait, one is turned away.
				third := start(a, job)
				select {
				case <-second.Done():
					second = third
				case <-third.Done():
				case <-second.Admitted():
					t.Error("it did not wait")
				}
			default:
				testkit.Receive(t, second.Admitted())
			}
			close(gates[job])
			if got := fmt.Sprint(first.Wait().Status, " ", second.Wait().Status); got != want {
				t.Errorf("%s: got %s, want %s", job, got, want)
			}
			if again := start(a, job).Wait(); again.Status != jobs.OK {
				t.Errorf("%s is not free afterwards: %v", job, again.Err)
			}
		}
	}
	t.Run("local", func(t *testing.T) {
		timers, state := testkit.Must(scheduler.New(scheduler.Options{})), store.OpenState(t.TempDir(), &event.Bus{})
		defer timers.Close()
		defer state.Close()
		set := jobs.NewSet(jobs.Options{Scheduler: timers, Gate: state})
		defer set.Shutdown()
		exercise(t, set, set, false)
	})
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		exercise(t, newHost(t, db.URL, "a").joined().set, newHost(t, db.URL, "b").joined().set, true)
	})
}

func TestAClaimWhoseReplyIsLostIsReadBack(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		proxy := dbtest.NewProxy(t, db.Server)
		cut, other := newHost(t, proxy.URL(db.Name), "cut").joined(), newHost(t, db.URL, "other").joined()
		for _, how := range []dbtest.Cut{dbtest.Before, dbtest.After, dbtest.Late} {
			slot, cuts := time.Now(), proxy.Cuts()
			proxy.CutOnce("(SELECT 1) one", how)
			end, err := cut.slot("job", slot, jobs.OverlapSkip)
			if _, again := other.slot("job", slot, jobs.OverlapSkip); err != nil || !errors.Is(again, jobs.ErrElsewhere) || proxy.Cuts() == cuts {
				t.Fatalf("cut %d: %v; then %v", how, err, again)
			}
			end()
		}
	})
}

func TestASkippedSlotIsToldOnceAndNeverRunsLater(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		a, b := newHost(t, db.URL, "a").joined(), newHost(t, db.URL, "b").joined()
		end, slot := testkit.Must(a.slot("job", time.Now(), jobs.OverlapSkip)), time.Now()
		if _, err := b.slot("job", slot, jobs.OverlapSkip); !strings.Contains(fmt.Sprint(err), " on a is still going") {
			t.Errorf("got %v", err)
		}
		end()
		if _, err := a.slot("job", slot, jobs.OverlapSkip); !errors.Is(err, jobs.ErrElsewhere) {
			t.Errorf("got %v", err)
		}
	})
}

func TestPruningLetsNoOldSlotRunAgain(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		h, now := newHost(t, db.URL, "a").joined(), time.Now()
		var slots []time.Time
		for _, age := range []time.Duration{72 * time.Hour, 2 * time.Hour, 25 * time.Minute, 15 * time.Minute, time.Minute, time.Second} {
			slots = append(slots, now.Add(-age))
			testkit.Must(h.slot("job", now.Add(-age), jobs.OverlapSkip))() // each is caught up as the newest
			if err := h.prune(t.Context(), "job", 1); err != nil {
				t.Fatal(err)
			}
			for _, old := range slots {
				if _, err := h.slot("job", old, jobs.OverlapSkip); err == nil {
					t.Fatalf("the slot of %v ago ran again", now.Sub(old))
				}
			}
		}
		if left := db.Text("SELECT count(*) FROM scheduld_runs"); left != "3" {
			t.Errorf("%s claims are left, want those of the last 20 minutes", left)
		}
	})
}

func TestAHostThatCannotRenewStopsItsRunBeforeAnotherMayStart(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		short := func(o *Options) { o.Lease = 3 * time.Second }
		proxy := dbtest.NewProxy(t, db.Server)
		cut, other := newHost(t, proxy.URL(db.Name), "cut", short).joined(), newHost(t, db.URL, "other").joined()
		var killed atomic.Bool
		cut.set.Apply([]*jobs.Definition{{Name: "job", Shared: true, Action: jobs.ActionFunc(func(ctx context.Context, run jobs.Run) (jobs.Result, error) {
			<-ctx.Done()
			<-run.Kill
			killed.Store(true)
			return jobs.Result{}, ctx.Err()
		})}})
		run := testkit.Must(cut.set.Run("job", jobs.Request{}))
		testkit.Receive(t, run.Admitted())
		proxy.CutAt("scheduld_", func() dbtest.Cut { return dbtest.Before })

		testkit.Eventually(t, "the job to be free", func() bool {
			end, err := other.slot("job", time.Now(), jobs.OverlapSkip)
			if err == nil {
				end()
			}
			return err == nil
		})
		if !killed.Load() || run.Wait().Status != jobs.Interrupted {
			t.Errorf("the run was still going, or ended as %+v", run.Wait())
		}
		if _, err := cut.slot("job", time.Now(), jobs.OverlapSkip); !errors.Is(err, errUnreachable) {
			t.Errorf("got %v", err)
		}
		lost := testkit.Must(other.Find(t.Context(), history.Query{Run: run.ID()}))
		if len(lost) != 1 || lost[0].Status != jobs.Interrupted || lost[0].Error != "cut was lost before the run ended" {
			t.Errorf("got %+v", lost)
		}
	})
}

func TestTheLeaseIsRenewedWhileThePoolIsFull(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		h := newHost(t, db.URL, "a").joined()
		p, release, _ := h.opts.Pools.Use("db")
		defer release()
		var holders sync.WaitGroup
		defer holders.Wait()
		done := make(chan struct{})
		defer close(done)
		for range p.Config().Size {
			holders.Go(func() {
				_ = p.Transact(t.Context(), pool.TxOptions{}, func(context.Context, *pool.Tx) error { <-done; return nil })
			})
		}
		for range 2 {
			before := db.Text("SELECT expires FROM scheduld_nodes")
			testkit.Eventually(t, "a renewal", func() bool {
				return p.Snapshot().InUse == p.Config().Size && db.Text("SELECT expires FROM scheduld_nodes") != before
			})
		}
	})
}

func (h *host) ledger() *Ledger {
	run := jobs.Run{Job: "job", ID: jobs.NewRunID(), Slot: time.Now(), Trigger: jobs.ByHand, Shared: true, Overlap: jobs.OverlapAllow}
	if _, _, err := h.joined().Admit(h.t.Context(), run); err != nil {
		h.t.Fatal(err)
	}
	return h.Ledger(run)
}

func TestLedger(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		ledgertest.Exercise(t, func(t *testing.T) batch.Ledger {
			return newHost(t, db.URL, "a", func(o *Options) { o.Name = jobs.NewRunID() }).ledger()
		})
	})
}

func TestLimitsHoldForAllHostsAndALostHostIsFencedOff(t *testing.T) {
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		ctx, a, b := t.Context(), newHost(t, db.URL, "a").ledger(), newHost(t, db.URL, "b").ledger()
		key := func(n int) batch.Key { return batch.Key{{Type: pool.Integer, Bytes: []byte(strconv.Itoa(n))}} }
		pass := batch.Pass{ID: "p", Job: "job", Tables: []batch.TableState{{End: key(5)}}}
		if err := a.Begin(ctx, pass); err != nil {
			t.Fatal(err)
		}
		var after batch.Key
		for n := range 5 {
			after = testkit.Must(a.Plan(ctx, batch.Chunk{Pass: "p", After: after, Through: key(n + 1), Rows: 1000})).Cursor
		}
		claim := func(l *Ledger, limits batch.Limits, want string) *batch.Chunk {
			t.Helper()
			chunk, got, err := l.ClaimWithin(ctx, "p", 0, limits)
			if chunk != nil {
				got = fmt.Sprint("chunk ", chunk.Number)
			}
			if err != nil || !strings.Contains(got, want) {
				t.Fatalf("got %q and %v, want %s", got, err, want)
			}
			return chunk
		}
		lost := claim(a, batch.Limits{Concurrency: 2, MaxRate: 0.5}, "chunk 1")
		claim(b, batch.Limits{Concurrency: 2, MaxRate: 0.5}, "max_rate is 0.5")
		claim(b, batch.Limits{Concurrency: 2, MaxRate: 1e9}, "chunk 2")
		claim(a, batch.Limits{Concurrency: 2}, "concurrency is 2")

		if err := b.revoke(ctx, a.run.lease.token); err != nil {
			t.Fatal(err)
		}
		claim(b, batch.Limits{Concurrency: 2}, "chunk 1")
		_ = a.Finish(ctx, *lost, batch.Outcome{Rows: 1000})
		pass.ID = "late"
		if err, now := a.Begin(ctx, pass), testkit.Must(b.Latest(ctx, "job")); err == nil || now.ID != "p" || now.Tables[0].Open != 5 {
			t.Errorf("the lost host got %v, and left %+v", err, now)
		}
	})
}

func TestHostsOutOfStep(t *testing.T) {
	nodes := []Node{{Name: "a", Config: "x"}, {Name: "b", Config: "x", SkewMS: -2000}, {Name: "c", Config: "y"}, {Name: "foreground"}}
	compare(nodes)
	want := "[] [its clock is 2s behind the database's] [its configuration of shared jobs differs from the others'] []"
	if got := fmt.Sprint(nodes[0].Differs, nodes[1].Differs, nodes[2].Differs, nodes[3].Differs); got != want {
		t.Errorf("got %s", got)
	}
}
