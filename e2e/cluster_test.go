package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// A fleet is three daemons, a, b and c, with one configuration. Their jobs share the folder $SHARED.
type fleet struct {
	t      *testing.T
	shared *daemontest.Site
	hosts  map[string]*daemontest.Daemon
	past   []*daemontest.Daemon
}

// newFleet takes the URL of the database by which each host reaches it.
func newFleet(t *testing.T, config string, url func(host string) string) *fleet {
	return newFleetOnPool(t, "db", config, url)
}

// newFleetOnPool keeps the cluster's tables in the pool named clusterPool.
func newFleetOnPool(t *testing.T, clusterPool, config string, url func(host string) string) *fleet {
	f := &fleet{t: t, shared: daemontest.NewSite(t, ""), hosts: map[string]*daemontest.Daemon{}}
	for _, name := range []string{"a", "b", "c"} {
		s := daemontest.NewSite(t, `cluster = { pool = "`+clusterPool+`", node = "${NODE}", lease = "4s" }`+"\npool.db.url = '${URL}'\n"+config)
		s.Env = []string{"NODE=" + name, "URL=" + url(name), "SHARED=" + f.shared.Dir}
		f.hosts[name] = s.Launch(s.Command("serve"))
		f.past = append(f.past, f.hosts[name])
	}
	for _, d := range f.hosts {
		d.Await("cluster.joined")
	}
	return f
}

// restart starts a host again, with a clock that is off if skew is set.
func (f *fleet) restart(name, skew string) {
	s := f.hosts[name].Site
	cmd := s.Command("serve")
	if skew != "" {
		cmd.Path, cmd.Args = testkit.Must(os.Executable()), []string{"e2e", skewedArgument, skew}
	}
	f.hosts[name] = s.Launch(cmd)
	f.past = append(f.past, f.hosts[name])
	f.hosts[name].Await("cluster.joined")
}

func (f *fleet) events(kind string, conditions ...string) (all []daemontest.Event) {
	for _, d := range f.past {
		all = append(all, d.Events(kind, conditions...)...)
	}
	return all
}

// awaitMore waits for n events beyond those so far, on any hosts.
func (f *fleet) awaitMore(n int, kind string, conditions ...string) {
	f.t.Helper()
	n += len(f.events(kind, conditions...))
	testkit.Eventually(f.t, fmt.Sprint(kind, conditions), func() bool { return len(f.events(kind, conditions...)) >= n })
}

// running waits for a run of a job, and returns its host.
func (f *fleet) running(asked, job string) (host string) {
	f.t.Helper()
	testkit.Eventually(f.t, job+" to run", func() bool {
		for _, run := range f.hosts[asked].Status(job).Jobs[0].Running {
			host = run.Host
		}
		return host != ""
	})
	return host
}

func TestAClusterComesThroughEveryFault(t *testing.T) {
	t.Parallel()
	for _, flavor := range dbtest.SQLServers {
		t.Run(string(flavor), func(t *testing.T) {
			const period = 500 * time.Millisecond
			db := dbtest.New(t, flavor).Database(t)
			counters(db, 100_000)
			var cut atomic.Value
			cut.Store("")
			f := newFleet(t, `
job.tick = { every = "500ms", overlap = "allow", command = "echo $SCHEDULD_SLOT >> $SHARED/slots" }
job.local = { every = "500ms", each_host = true, command = "true" }
`+increment("chunk_size = 50\nmax_rate = 500"), func(host string) string {
				proxy := dbtest.NewProxy(t, db.Server)
				proxy.CutAt("scheduld_", func() dbtest.Cut {
					if cut.Load() == host {
						return dbtest.After
					}
					return dbtest.Pass
				})
				return proxy.URL(db.Name)
			})
			began := time.Now()
			working := func() {
				t.Helper()
				before := bumped(db)
				f.awaitMore(2, "job.finished", "job=tick", "status=ok")
				testkit.Eventually(t, "the batch to move on", func() bool { return bumped(db) > before })
			}
			f.hosts["a"].Run("run", "bump", "--detach")
			f.hosts["b"].Await("batch.joined")
			f.hosts["c"].Await("batch.joined")

			f.hosts["a"].Kill()
			f.awaitMore(1, "job.started", "job=bump", "trigger=takeover")
			if lost := storedRuns(f.hosts["b"].Site, "bump"); len(lost) != 1 || lost[0].Host != "a" || lost[0].Status != "interrupted" {
				t.Errorf("got %+v", lost)
			}
			f.restart("a", "3s")
			f.hosts["a"].Await("batch.joined")
			f.hosts["b"].Await("cluster.mismatch", "error~a: its clock is 3s ahead of")

			frozen := f.hosts[f.running("a", "bump")]
			frozen.Signal(syscall.SIGSTOP)
			f.awaitMore(1, "job.started", "job=bump", "trigger=takeover")
			working()
			frozen.Signal(syscall.SIGCONT)
			frozen.AwaitN(2, "cluster.joined")

			f.hosts["c"].Stop()
			f.restart("c", "-2s")
			working()
			cut.Store("b")
			isolated := f.hosts["b"]
			isolated.Await("job.skipped", "job=tick", "reason~the cluster's database is unreachable")
			isolated.Await("cluster.lost")
			isolated.AwaitN(len(isolated.Events("job.finished", "job=local"))+2, "job.finished", "job=local")
			working()
			cut.Store("")
			working()

			down := time.Now()
			if err := db.Restart(); err != nil {
				t.Fatal(err)
			}
			up := time.Now()
			f.awaitMore(4, "job.finished", "job=tick", "status=ok")
			if done := bumped(db); done == 80_000 {
				t.Fatal("the batch ended too soon to prove anything")
			}
			// An outage longer than the lease ends the run, and any host may resume it.
			f.hosts["b"].Run("throttle", "bump", "0")
			for done := 0; done < 80_000; done = bumped(db) {
				testkit.Eventually(t, "the batch to move on", func() bool {
					f.hosts["b"].Try("run", "bump", "--detach")
					return bumped(db) >= min(done+2000, 80_000)
				})
			}
			testkit.Eventually(t, "the pass to end", func() bool { return f.hosts["b"].Try("run", "bump").Code == 0 })
			expectEachBumped(t, db, 1)

			ended := time.Now()
			f.awaitMore(10, "job.finished", "job=tick")
			ran := strings.Fields(f.shared.Read("slots"))
			if slices.Sort(ran); len(slices.Compact(slices.Clone(ran))) != len(ran) {
				t.Errorf("a slot ran twice: %v", ran)
			}
			claimed := db.Rows("SELECT slot FROM scheduld_runs WHERE job = 'tick'")
			for slot := began.Truncate(period).Add(period); slot.Before(ended); slot = slot.Add(period) {
				if outage := slot.After(down.Add(-period)) && slot.Before(up); !outage && !slices.Contains(claimed, fmt.Sprint(slot.UnixNano())) {
					t.Errorf("nobody claimed %v; the database was down from %v to %v", slot, down, up)
				}
			}
			for _, e := range f.events("job.started", "job=tick") {
				if early := e.Time("slot").Sub(e.Time("time")); early > time.Second {
					t.Errorf("a host with a fast clock ran %v early", early)
				}
			}
		})
	}
}

func TestAnyHostSeesAndSteersTheCluster(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		f := newFleet(t, `
web = { listen = "127.0.0.1:0", token = "t" }
job.long = { command = "echo begun; sleep 300" }
job.tick = { every = "200ms", command = "true" }
job.each = { after = "0s", each_host = true, command = "true" }`, func(string) string { return db.URL })
		a, b, c := f.hosts["a"], f.hosts["b"], f.hosts["c"]
		run := strings.TrimSpace(a.Run("run", "long", "--detach"))
		a.Await("output", "job=long")
		for _, got := range []string{b.Run("status"), b.Run("why", "long"), b.Expect(1, "run", "long").Stderr} {
			if !strings.Contains(got, run+" on a") {
				t.Errorf("the run and its host are not in: %s", got)
			}
		}
		webVisit(b, 1).bearing("t").get(http.StatusOK, "", "Hosts", " on a</p>")
		c.Run("cancel", "long")
		if runs := storedRuns(b.Site, "long"); len(runs) != 1 || runs[0].Host != "a" || runs[0].Status != "cancelled" || runs[0].Output != "begun\n" {
			t.Errorf("got %+v", runs)
		}
		testkit.Eventually(t, "a run on each host", func() bool { return len(storedRuns(c.Site, "each")) == 3 })

		a.Run("pause", "tick")
		paused := time.Now()
		b.AwaitN(2, "job.skipped", "job=tick", "reason~@a on ")
		c.Await("job.paused", "job=tick")
		if slices.ContainsFunc(f.events("job.started", "job=tick"), func(e daemontest.Event) bool { return e.Time("slot").After(paused) }) {
			t.Error("it ran during the pause")
		}
		c.Run("resume", "tick")
		a.Await("job.resumed", "job=tick")
		f.awaitMore(2, "job.finished", "job=tick")

		original := c.Read(daemontest.ConfigName)
		c.Reload(original + "\njob.extra.command = 'true'")
		a.Await("cluster.mismatch", "error~c: its configuration")
		c.Write(daemontest.ConfigName, strings.Replace(original, "4s", "5s", 1))
		c.Expect(2, "reload")
	})
}

func TestAClusterSendsEachAlertOnce(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		f := newFleet(t, `
job.page = { command = 'printf "%s\n" "$SCHEDULD_EVENT" >> $SHARED/pages' }
job.sync = { command = "test -e $SHARED/fixed", on_failure = "page" }
job.rare = { command = "true", on_failure = "page", expect_success_within = "1h" }`, func(string) string { return db.URL })
		for _, name := range []string{"b", "a", "c"} {
			f.hosts[name].Expect(1, "run", "sync")
			awaitPages(f.shared, 1)
		}
		f.shared.Write("fixed", "")
		for _, name := range []string{"a", "b", "c"} {
			f.hosts[name].Run("run", "sync")
			awaitPages(f.shared, 2)
		}
		for _, d := range f.hosts {
			d.Reload(strings.Replace(d.Read(daemontest.ConfigName), "1h", "1s", 1))
		}
		for _, d := range f.hosts {
			d.Await("job.overdue")
		}
		awaitPages(f.shared, 3)
		for _, d := range f.hosts {
			d.Stop()
		}
		if pages := expectPages(f.shared, "failing job.finished", "recovered job.finished", "failing job.overdue"); pages[0].Text("host") != "b" {
			t.Errorf("got %v", pages[0])
		}
	})
}

func TestEveryHostWorksOnABatchWithinItsConcurrency(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		counters(db, 200)
		// A cell holds one of three locks, and goes on only once all three hosts have had one.
		f := newFleet(t, `
[job.export]
command = '''
for seat in 1 2 3 none; do mkdir $SHARED/seat$seat 2>&- && break; done
touch $SHARED/host$NODE
until test -e $SHARED/hosta -a -e $SHARED/hostb -a -e $SHARED/hostc; do sleep 0.05; done
cat >> $SHARED/rows
test $seat != none && rmdir $SHARED/seat$seat'''
batch = { pool = "db", concurrency = 3, chunk_size = 2, tables = [{ name = "counters", columns = ["id"] }] }`, func(string) string { return db.URL })
		f.awaitEachOther()
		if r := f.hosts["b"].Expect(0, "run", "export"); !strings.Contains(r.Stderr, "200 rows") {
			t.Errorf("got %s", r.Stderr)
		}
		rows := strings.Fields(f.shared.Read("rows"))
		if slices.Sort(rows); len(rows) != 200 || len(slices.Compact(rows)) != 200 || len(f.events("job.started")) != 1 {
			t.Errorf("%d rows, in %d runs", len(rows), len(f.events("job.started")))
		}
	})
}

// stuckCells is a batch whose cells note their process, and go on only once $SHARED/go exists.
const stuckCells = `
[job.export]
command = "echo $$ > $SHARED/pid$NODE; until test -e $SHARED/go; do sleep 0.05; done"
batch = { pool = "db", concurrency = 3, chunk_size = 1, tables = [{ name = "counters" }] }`

func (f *fleet) awaitCells(hosts ...string) (pids []int) {
	f.t.Helper()
	for _, host := range hosts {
		testkit.Eventually(f.t, "a cell on "+host, func() bool {
			text, _ := os.ReadFile(f.shared.Path("pid" + host))
			pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
			if err == nil {
				pids = append(pids, pid)
			}
			return err == nil
		})
	}
	return pids
}

func (f *fleet) awaitEachOther() {
	for name, d := range f.hosts {
		testkit.Eventually(f.t, name+" to know the others", func() bool { return len(d.Status().Cluster.Nodes) == 3 })
	}
}

func TestCancelStopsTheCellsOfEveryHost(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		counters(db, 20)
		f := newFleet(t, stuckCells, func(string) string { return db.URL })
		f.awaitEachOther()
		a := f.hosts["a"]
		a.Run("run", "export", "--detach")
		cells := f.awaitCells("a", "b", "c")
		if a.Run("cancel", "export"); slices.ContainsFunc(cells, testkit.Alive) {
			t.Error("a cell has outlived the cancel")
		}

		// A run without a daemon goes ahead during a pause that its host has not heard of.
		c := f.hosts["c"]
		c.Stop()
		a.Run("pause", "export")
		f.shared.Write("go", "")
		c.Write(daemontest.ConfigName, strings.Replace(c.Read(daemontest.ConfigName), "chunk_size = 1", "chunk_size = 1, max_rate = 10", 1))
		if r := c.Expect(0, "run", "export"); !strings.Contains(r.Stderr, "20 rows") {
			t.Errorf("got %s", r.Stderr)
		}
	})
}

func TestABatchOutlivesTheHostThatHasJustTakenItOver(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		counters(db, 20)
		var proxies []*dbtest.Proxy
		f := newFleet(t, stuckCells, func(string) string {
			proxies = append(proxies, dbtest.NewProxy(t, db.Server))
			return proxies[len(proxies)-1].URL(db.Name)
		})
		f.awaitEachOther()
		f.hosts["a"].Run("run", "export", "--detach")
		f.awaitCells("a", "b", "c")
		// Whoever takes over cannot open the pass to the other.
		var mended atomic.Bool
		for _, proxy := range proxies {
			proxy.CutAt("SET shared", func() dbtest.Cut {
				if mended.Load() {
					return dbtest.Pass
				}
				return dbtest.Before
			})
		}
		f.hosts["a"].Kill()
		f.shared.Write("go", "")
		testkit.Eventually(t, "a takeover", func() bool { return len(f.events("job.started", "trigger=takeover")) == 1 })
		heir, last := f.hosts["b"], f.hosts["c"]
		if len(heir.Events("job.started")) == 0 {
			heir, last = last, heir
		}
		heir.Kill()
		mended.Store(true)
		last.Await("job.finished", "job=export", "status=ok")
	})
}

func TestReplaceNamesTheRunThatTakesThePlace(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		f := newFleet(t, `job.long = { command = "sleep 300", overlap = "replace", stop_timeout = "100ms" }`, func(string) string { return db.URL })
		f.hosts["a"].Run("run", "long", "--detach")
		f.hosts["a"].Await("job.started")
		run := strings.TrimSpace(f.hosts["b"].Run("run", "long", "--detach"))
		f.hosts["a"].Await("job.finished", "status=cancelled", "error~"+run+" on b")
		f.hosts["b"].Await("job.started", "run="+run)
	})
}

func TestAHostThatWasCutOffRaisesNoFalseAlarm(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		proxy := dbtest.NewProxy(t, db.Server)
		f := newFleet(t, `
job.page = { command = 'printf "%s\n" "$SCHEDULD_EVENT" >> $SHARED/pages' }
job.tick = { every = "200ms", command = "true", on_failure = "page", expect_success_within = "8s" }
job.last = { command = "false", on_failure = "page" }`, func(host string) string {
			if host == "a" {
				return proxy.URL(db.Name)
			}
			return db.URL
		})
		a := f.hosts["a"]
		proxy.CutAt("scheduld_", func() dbtest.Cut { return dbtest.Before })
		a.Await("job.overdue")
		proxy.CutAt("scheduld_", func() dbtest.Cut { return dbtest.Pass })
		a.AwaitN(2, "cluster.joined")
		a.Expect(1, "run", "last")
		awaitPages(f.shared, 1)
		a.Stop()
		expectPages(f.shared, "failing job.finished")
	})
}

func TestAFailureDuringAShutdownIsToldByAnotherHost(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		f := newFleet(t, `
job.page = { command = 'printf "%s\n" "$SCHEDULD_EVENT" >> $SHARED/pages' }
job.late = { command = "until test -e $SHARED/go; do sleep 0.05; done; sleep 1; false", on_failure = "page" }`, func(string) string { return db.URL })
		a := f.hosts["a"]
		a.Run("run", "late", "--detach")
		a.Await("job.started", "job=late")
		a.Signal(syscall.SIGTERM)
		a.Await("daemon.stopping")
		f.shared.Write("go", "")
		awaitPages(f.shared, 1)
		expectPages(f.shared, "failing job.finished")
	})
}

func TestAnAlertIsSentByAnotherHostIfItsOwnDies(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		f := newFleet(t, `
job.page = { command = 'test $NODE = a && sleep 300; printf "%s\n" "$SCHEDULD_EVENT" >> $SHARED/pages' }
job.sync = { command = "test $NODE != a", on_failure = "page" }`, func(string) string { return db.URL })
		a := f.hosts["a"]
		a.Expect(1, "run", "sync")
		a.Await("job.started", "job=page")
		a.Kill()
		f.hosts["b"].Run("run", "sync") // its all-clear must not overtake the alert
		awaitPages(f.shared, 2)
		f.hosts["b"].Stop()
		f.hosts["c"].Stop()
		if pages := expectPages(f.shared, "failing job.finished", "recovered job.finished"); pages[0].Text("host") != "a" {
			t.Errorf("got %v", pages[0])
		}
	})
}

func TestOneHostCatchesUpASlotThatAllHaveMissed(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, dbtest.SQLServers, func(t *testing.T, db *dbtest.DB) {
		proxies := map[string]*dbtest.Proxy{}
		f := newFleet(t, "", func(host string) string {
			proxies[host] = dbtest.NewProxy(t, db.Server)
			return proxies[host].URL(db.Name)
		})
		// All hosts must know the job and be down before its slot. If they are too slow, another job gets longer.
		base, job, at := f.hosts["a"].Read(daemontest.ConfigName), "", time.Time{}
		for lead := time.Second; !time.Now().Before(at); lead *= 2 {
			job, at = fmt.Sprintf("invoice%.0f", lead.Seconds()), time.Now().Add(lead)
			for name, d := range f.hosts {
				d.Stop()
				d.Write(daemontest.ConfigName, base+fmt.Sprintf(`job.%s = { at = %s, catch_up = true, command = "true" }`, job, at.Format(time.RFC3339Nano)))
				f.restart(name, "")
				f.hosts[name].Stop()
			}
		}
		testkit.Eventually(t, "the slot to pass", func() bool { return time.Now().After(at) })

		for _, name := range []string{"b", "a", "c"} {
			var offered atomic.Bool
			proxies[name].CutAt(fmt.Sprint(at.UnixNano()), func() dbtest.Cut {
				offered.Store(true)
				return dbtest.Pass
			})
			f.restart(name, "")
			testkit.Eventually(t, name+" to offer the slot", offered.Load)
			f.hosts["b"].Await("job.finished", "job="+job, "status=ok")
		}
		for _, d := range f.hosts {
			d.Stop()
		}
		if started := f.events("job.started", "job="+job); len(started) != 1 || !started[0].Time("slot").Equal(at) {
			t.Errorf("got %v, want one run of the slot %v", started, at)
		}
	})
}
