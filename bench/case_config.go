package main

import (
	"fmt"
	"strings"
	"time"
)

var configCases = []benchCase{
	{"jobs/load", func(r *rig) { loadJobs(r, manyJobs) }},
	{"jobs/sizes", atSizes(loadJobs, 100, 1000)},
	{"jobs/idle", idleJobs},
}

const manyJobs = 10_000

// distantCron spreads schedules over a month that is half a year away, so that none fires.
func distantCron(i int) string {
	return fmt.Sprintf("%d %d %d %d *", i%60, i/60%24, i%28+1, (time.Now().Month()+5)%12+1)
}

// distantJobs returns a configuration in which every job differs from those of another edition.
func distantJobs(n, edition int) string {
	var config strings.Builder
	for i := range n {
		fmt.Fprintf(&config, "[job.report-%d]\ncron = %q\ncommand = \"true --tenant %[1]d\"\n\n", i, distantCron(i+edition))
	}
	return config.String()
}

func loadJobs(r *rig, n int) {
	all := r.race(3, contender{ours, func() sample {
		s := r.newSite(distantJobs(n, 0))
		start := time.Now()
		s.serve()
		ready := s.awaitEvents("daemon.ready", 1)[0]
		verify("the number of jobs", ready.Jobs, n)
		reload := func() { s.run("reload") }
		same := timed(reload)
		writeFile(s.config, distantJobs(n, 1))
		changed := timed(reload)
		verify("the number of changed jobs", len(s.awaitEvents("reload.applied", 2)[1].Changed), n)
		return sample{"load": ready.Time.Sub(start).Seconds(), "same": same, "changed": changed}
	}}, r.bareStart("floor"))
	goal := limit(1).onlyIf(n == manyJobs)
	r.report("Load "+count(n)+" jobs", seconds, append(all.of("load"), all.of("floor")...), goal)
	r.report("Reload them, none changed", seconds, append(all.of("same"), all.of("floor")...), goal)
	r.report("Reload them, all changed", seconds, append(all.of("changed"), all.of("floor")...), goal)
}

func idleJobs(r *rig) {
	daemon := r.newSite(distantJobs(manyJobs, 0)).serve()
	r.sleep(size(r, 5*time.Second, 2*time.Second)) // Go's runtime first returns the memory that loading took
	window, before := size(r, 10*time.Second, time.Second), daemon.contextSwitches()
	r.sleep(window)
	r.report(fmt.Sprintf("Context switches in %v, idle with %s jobs", window, count(manyJobs)), times, only(daemon.contextSwitches()-before), limit(0))
}
