package main

import (
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/scheduld/scheduld/bench/internal/stats"
	"github.com/scheduld/scheduld/internal/history"
)

var historyCases = []benchCase{
	{"history/lateness", latenessWithHistory},
	{"history/million", millionRuns},
}

// tickingJobs returns quiet jobs that give tasks to a worker, evenly spread over the period.
func tickingJobs(jobs int, period time.Duration, command []string) string {
	var config strings.Builder
	fmt.Fprintf(&config, "[process.worker]\ncommand = %s\nworker = true\n\n", tomlArray(command...))
	for i := range jobs {
		offset := period * time.Duration(i) / time.Duration(jobs)
		fmt.Fprintf(&config, "[job.tick-%d]\nevery = %q\noffset = \"%dus\"\ntask = \"worker\"\nquiet = true\n\n", i, period, offset.Microseconds())
	}
	return config.String()
}

func latenessWithHistory(r *rig) {
	const jobs, gap = 100, time.Millisecond
	with := func(name string, on bool) contender {
		return contender{name, func() sample {
			config := fmt.Sprintf("history = %t\n", on) + tickingJobs(jobs, jobs*gap, r.goClient().as("stamp"))
			return r.lateness(r.newSite(config).daemon(), gap, size(r, 3000, 1000))
		}}
	}
	all := r.race(3, with(ours, true), with("history off", false))
	r.report("Slot to handler at 1,000 runs a second, median", seconds, all.of("median"), ratio(1.1))
	r.report("Slot to handler at 1,000 runs a second, p99", seconds, all.of("p99"), noTarget)
}

func millionRuns(r *rig) {
	jobs, runs := size(r, manyJobs, 1000), size(r, 1_000_000, 20_000)
	address := freeLoopbackAddress()
	config := func(period time.Duration) string {
		return webConfig(address) + tickingJobs(jobs, period, r.rawWorker().as("sink"))
	}
	runsPerSecond := size(r, 20_000, 10_000)
	s := r.newSite(config(time.Duration(jobs) * time.Second / time.Duration(runsPerSecond)))
	rss := memoryUntilStored(r, s, runs)
	fifth := max(len(rss)/5, 1)
	r.report("Memory (RSS) over "+count(runs)+" runs, last fifth", memory, []figure{
		{Name: ours, Value: stats.Median(rss[len(rss)-fifth:])},
		{Name: "second fifth", Value: stats.Median(rss[fifth : 2*fifth])},
	}, ratio(same))

	writeFile(s.config, config(24*time.Hour))
	s.run("reload")
	r.sleep(time.Second) // the last runs are being written
	answers := func(what, want string, ask func() []byte) {
		all := r.race(5, contender{ours, func() sample {
			var answer []byte
			took := timed(func() { answer = ask() })
			verifyShows(what, answer, want)
			return sample{"answer": took}
		}})
		r.report(fmt.Sprintf("`%s` with %s jobs and those runs", what, count(jobs)), seconds, all.of("answer"), limit(0.2))
	}
	for _, command := range []string{"status", "status --json", "history", "history tick-7", "why tick-7"} {
		answers(command, "tick-", func() []byte { return s.run(strings.Fields(command)...) })
	}
	for _, path := range []string{"/metrics", "/", "/?name=tick-7"} {
		answers("GET "+path, "tick-", func() []byte { return r.get("http://" + address + path) })
	}
}

// memoryUntilStored serves the site, and samples the daemon's memory until its history holds that many runs.
func memoryUntilStored(r *rig, s site, runs int) (rss []float64) {
	daemon := s.serve()
	db := must(sql.Open("sqlite", "file:"+history.Path(s.path("state"))+"?mode=ro&_pragma=busy_timeout(5000)"))
	defer db.Close()
	r.await(count(runs)+" stored runs", func() bool {
		for range 10 {
			r.sleep(100 * time.Millisecond)
			rss = append(rss, float64(daemon.status().VmRSS))
		}
		return queryValue[int](r, db, "SELECT count(*) FROM runs") >= runs
	})
	return rss
}
