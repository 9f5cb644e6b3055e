package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/bench/internal/stamp"
)

var clusterCases = []benchCase{
	{"cluster/mariadb", func(r *rig) { timeCluster(r, mariaDB) }},
	{"cluster/postgres", func(r *rig) { timeCluster(r, postgres) }},
}

func timeCluster(r *rig, p product) {
	s := r.startServer(p)
	alone := r.race(1, contender{"no cluster", func() sample { return s.claimLateness(0) }}).of("median")
	for _, hosts := range size(r, []int{1, 3, 10}, []int{3}) {
		late := r.race(1, contender{ours, func() sample { return s.claimLateness(hosts) }})
		r.report(fmt.Sprintf("Slot to handler with %s, median", plural(hosts, "daemon")), seconds, append(late.of("median"), alone...), noTarget)
		burst := r.race(1, contender{ours, func() sample { return s.claimBurst(hosts) }})
		r.report("Slots claimed and run with "+plural(hosts, "daemon"), perSecond, burst.of("rate"), noTarget)
	}
	all := r.race(1,
		contender{ours, func() sample { return s.sharedBatch(3) }},
		contender{"1 daemon", func() sample { return s.sharedBatch(1) }},
	)
	r.report("Rows through waiting cells on 3 daemons", perSecond, all.of("rate"), ratio(2.7))
}

// startHosts starts that many daemons of one cluster, or with 0 one that is in none.
func (t table) startHosts(hosts int, config string) (sites []site, stamps stampFile) {
	if config += t.pool("source"); hosts > 0 {
		config += t.pool("cluster") + "size = 4\n[cluster]\npool = \"cluster\"\n"
	}
	stamps = t.rig.newStampFile()
	for range max(hosts, 1) {
		s := t.rig.newSite(config)
		stamps.start(s.daemon())
		s.awaitEvents("process.ready", 1)
		s.awaitEvents("cluster.joined", min(hosts, 1))
		sites = append(sites, s)
	}
	return sites, stamps
}

func (s server) claimLateness(hosts int) sample {
	const period = 50 * time.Millisecond
	r := s.rig
	_, stamps := s.newTable(0).startHosts(hosts, tickingJobs(1, period, r.goClient().as("stamp")))
	return stamps.latenessDuring(func() { r.sleep(size(r, 50*period, 20*period)) })
}

// claimBurst makes many jobs due at one instant, and times the last to reach a worker.
func (s server) claimBurst(hosts int) sample {
	r := s.rig
	jobs, slot := size(r, 1000, 100), time.Now().Add(2*time.Second+time.Duration(hosts)*300*time.Millisecond)
	_, stamps := s.newTable(0).startHosts(hosts, jobsAt(jobs, slot, `task = "worker"`)+stampingWorker(r))
	verify("that all hosts were up in time", time.Now().Before(slot), true)
	return sample{"rate": float64(jobs) / stamps.lastAfter(slot, jobs)}
}

func jobsAt(jobs int, slot time.Time, action string) string {
	var config strings.Builder
	for i := range jobs {
		fmt.Fprintf(&config, "[job.due-%d]\nat = %s\n%s\n", i, slot.Format(time.RFC3339Nano), action)
	}
	return config.String()
}

func stampingWorker(r *rig) string { return tickingJobs(0, 0, r.goClient().as("stamp")) }

// lastAfter returns the seconds from a slot to the last of exactly n stamps.
func (f stampFile) lastAfter(slot time.Time, n int) float64 {
	f.rig.sleep(time.Until(slot) + min(time.Duration(n)*time.Millisecond, 2*time.Second)) // reading the stamps would compete with the work
	f.await(n)
	f.rig.sleep(200 * time.Millisecond)
	all := f.await(n)
	verify("the number of runs", len(all), n)
	return slices.MaxFunc(all, func(a, b stamp.Stamp) int { return a.At.Compare(b.At) }).At.Sub(slot).Seconds()
}

func (s server) sharedBatch(hosts int) sample {
	const workers, wait = 4, 10 * time.Millisecond
	r, t := s.rig, s.newTable(size(s.rig, 10_000, 1000))
	report := r.tempFile("tallies", "")
	sites, _ := t.startHosts(hosts, batchJob(`task = "reader"`)+readerProcess(r, workers, wait, report))
	for _, host := range sites {
		host.awaitEvents("process.ready", workers)
	}
	took := timed(func() { sites[0].run("run", "batch") })
	return sample{"rate": float64(t.verifyTallies(report)) / took}
}
