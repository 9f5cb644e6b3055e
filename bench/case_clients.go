package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

var clientCases = []benchCase{
	{"clients/go", goLanguage.time},
	{"clients/php", php.time},
	{"clients/python", python.time},
	{"clients/node", node.time},
	{"clients/sizes", clientPayloads},
	{"clients/timers", clientTimers},
}

// A language gives the commands of its programs: "worker", and "stamp", which starts afresh to stamp once.
type language struct {
	name    string
	command func(r *rig, program string) []string
}

var (
	goLanguage = language{"Go", func(r *rig, program string) []string {
		if program == "worker" {
			return r.goClient()
		}
		return []string{r.goBuild(program, ".", "./programs/go")}
	}}
	php = language{"PHP", func(r *rig, program string) []string {
		return []string{r.need("php", "php-cli"), source("php/" + program + ".php")}
	}}
	python = language{"Python", func(r *rig, program string) []string {
		// A version manager's wrapper would slow each start.
		interpreter := r.output(r.need("python3", "python3"), "-c", "import sys; print(sys.executable)")
		return []string{strings.TrimSpace(string(interpreter)), "-B", source("python/" + program + ".py")}
	}}
	node = language{"Node", func(r *rig, program string) []string {
		return []string{r.need("node", "nodejs"), source("node/" + program + ".cjs")}
	}}
)

const rawWorkers = "raw Go workers"

func (r *rig) goClient() worker { return worker{r.actor, "go-client"} }

func (l language) time(r *rig) {
	const period = 50 * time.Millisecond
	client, freshStart, slots := worker(l.command(r, "worker")), l.command(r, "stamp"), size(r, 50, 8)
	late := r.race(2,
		contender{ours, func() sample {
			return r.lateness(r.newSite(tickingJobs(1, period, client.as("stamp"))).daemon(), period, slots)
		}},
		contender{"a start for each run", func() sample { return r.commandLateness(period, min(slots, 30), freshStart...) }},
		timerLoad{timers: 1, slots: slots, period: period}.on(r, "time.AfterFunc"),
		contender{"timerfd and a write", func() sample {
			return r.lateness(exec.Command(r.actor, slices.Concat([]string{"task-at-slots", period.String()}, client, []string{"stamp"})...), period, slots)
		}},
	).of("median")
	r.report("Slot to a live worker's handler, median", seconds, late[:2], ratio(0.1))
	r.report("The same, against a timer in the process", seconds, []figure{late[0], late[2]}, ratio(1.0/3))
	r.report("The same, against the floor", seconds, []figure{late[0], late[3]}, noTarget)

	load := traffic{usualPayload, size(r, 300_000, 30_000), size(r, 5000, 1000)}
	all := r.race(2, load.over(r, ours, r.throughDaemon(1), client), load.over(r, rawWorkers, r.throughDaemon(1), r.rawWorker()))
	reportTraffic(r, all, noTarget, noTarget)

	for _, workers := range size(r, []int{5, 50}, []int{5}) {
		figures := append(only(r.broadcastTime(client, workers)), figure{Name: rawWorkers, Value: r.broadcastTime(r.rawWorker(), workers)})
		r.report(fmt.Sprintf("Acknowledged broadcast to %d workers", workers), seconds, figures, noTarget)
	}
}

// raceClients measures every client once, beside one floor.
func (r *rig) raceClients(floor contender, measure func(client worker) sample) standings {
	contenders := []contender{floor}
	for _, l := range []language{goLanguage, php, python, node} {
		contenders = append(contenders, contender{l.name, func() sample { return measure(l.command(r, "worker")) }})
	}
	return r.race(1, contenders...)
}

// reportClients adds a row for each client of raceClients.
func (r *rig) reportClients(work string, u unit, figures []figure) {
	for _, client := range figures[1:] {
		r.report(client.Name+": "+work, u, []figure{client, figures[0]}, noTarget)
	}
}

func clientPayloads(r *rig) {
	for _, data := range size(r, otherPayloads, otherPayloads[len(otherPayloads)-1:]) {
		load := briefTraffic(r, data, 50_000)
		all := r.raceClients(load.over(r, rawWorkers, r.throughDaemon(1), r.rawWorker()), func(client worker) sample {
			return load.measure(r, r.throughDaemon(1), client)
		})
		r.reportClients("messages of "+data.name, perSecond, all.of("rate"))
		r.reportClients("round trip of a task of "+data.name+", median", seconds, all.of("median"))
	}
}

func clientTimers(r *rig) {
	for _, timer := range []struct {
		role   string
		period time.Duration
	}{{"tick", shortPeriod}, {"tick", time.Millisecond}, {"after", shortPeriod}} {
		slots := int(size(r, 400*time.Millisecond, 100*time.Millisecond) / timer.period)
		all := r.raceClients(timerLoad{timers: 1, slots: slots, period: timer.period}.on(r, "time.AfterFunc"), func(client worker) sample {
			return r.lateness(r.newSite(tickingJobs(0, 0, client.as(timer.role, timer.period.Milliseconds()))).daemon(), timer.period, slots)
		})
		r.reportClients(fmt.Sprintf("lateness of a worker's `%s` of %v, median", timer.role, timer.period), seconds, all.of("median"))
	}
}
