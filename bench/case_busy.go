package main

import (
	"fmt"
	"os/exec"
	"time"
)

var busyCases = []benchCase{
	{"busy/lateness", latenessWhileBusy},
	{"busy/crowd", func(r *rig) { crowdAtOneInstant(r, size(r, 500, 50), 3) }},
	{"busy/crowd/sizes", atSizes(func(r *rig, jobs int) { crowdAtOneInstant(r, jobs, 1) }, 50, 5000)},
}

func latenessWhileBusy(r *rig) {
	tick := tickingJobs(1, 5*time.Millisecond, r.goClient().as("stamp"))
	while := func(config string, work func(site)) func() sample {
		return func() sample {
			s, stamps := r.newSite(tick+config), r.newStampFile()
			stamps.start(s.daemon())
			s.awaitEvents("process.ready", 1)
			return stamps.latenessDuring(func() { work(s) })
		}
	}
	idle := contender{"idle", while("", func(site) { r.sleep(2 * time.Second) })}
	table := r.startServer(mariaDB).newTable(usualRows(r))
	for _, busy := range []contender{
		{"a batch updates rows", while(table.pool("source")+batchJob("pool = \"source\"\nsql = \"UPDATE {table} SET views = views + 1 WHERE {chunk}\""),
			func(s site) { s.run("run", "batch") })},
		{"a child floods the log", while(fmt.Sprintf("[job.flood]\ncommand = %q\n", fmt.Sprintf("yes '%s' | head -n %d", accessLogLine(0), size(r, 3_000_000, 300_000))),
			func(s site) { s.run("run", "flood", "--detach"); r.sleep(size(r, time.Second, 100*time.Millisecond)) })},
		{"500 processes start and stop", while("[process.crowd]\ncommand = \"sleep 1000\"\ncount = 500\nautostart = false\nstart_time = \"0s\"\n", func(s site) {
			for range 3 {
				s.run("start", "crowd")
				s.run("stop", "crowd")
			}
		})},
		{"10,000 jobs are reloaded", while(jobsAt(size(r, manyJobs, 1000), time.Now().AddDate(1, 0, 0), `command = "true"`), func(s site) {
			for range 3 {
				s.run("reload")
			}
		})},
	} {
		all := r.race(1, contender{ours, busy.run}, idle)
		r.report("Slot to handler while "+busy.name+", median", seconds, all.of("median"), noTarget)
		r.report("The same, p99", seconds, all.of("p99"), noTarget)
	}
}

func crowdAtOneInstant(r *rig, jobs, rounds int) {
	program := r.stamper()
	enter := func(name string, start func(stampFile, time.Time)) contender {
		return contender{name, func() sample {
			lead := size(r, 700*time.Millisecond, 3*time.Second) + time.Duration(jobs)*200*time.Microsecond
			slot, stamps := time.Now().Add(lead), r.newStampFile()
			start(stamps, slot)
			verify("that it was up in time", time.Now().Before(slot), true)
			return sample{"last": stamps.lastAfter(slot, jobs)}
		}}
	}
	daemon := func(action string) contender {
		return enter(ours, func(stamps stampFile, slot time.Time) {
			s := r.newSite(jobsAt(jobs, slot, action) + stampingWorker(r))
			stamps.start(s.daemon())
			s.awaitEvents("daemon.ready", 1)
			s.awaitEvents("process.ready", 1)
		})
	}
	floor := enter("timerfd and exec", func(stamps stampFile, slot time.Time) {
		stamps.start(exec.Command(r.actor, "exec-crowd", slot.Format(time.RFC3339Nano), fmt.Sprint(jobs), program))
	})
	const work = "The last of %s that are due at one instant"
	r.report(fmt.Sprintf(work, plural(jobs, "task")), seconds, r.race(rounds, daemon(`task = "worker"`)).of("last"), noTarget)
	r.report(fmt.Sprintf(work, plural(jobs, "command")), seconds, r.race(rounds, daemon("command = "+tomlArray(program)), floor).of("last"), noTarget)
}
