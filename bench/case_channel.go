package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

var channelCases = []benchCase{
	{"channel/relay", againstRelay},
	{"channel/sizes", relayPayloads},
	{"channel/broadcast", broadcastScaling},
}

// A worker is the command of a program that takes one of the roles in programs/README.md.
type worker []string

func (w worker) as(role string, args ...any) []string {
	command := append(slices.Clone(w), role)
	for _, arg := range args {
		command = append(command, fmt.Sprint(arg))
	}
	return command
}

func (r *rig) rawWorker() worker { return worker{r.actor, "raw-worker"} }

// A wiring returns the command that connects one driver with a sink.
type wiring func(driver, sink []string) *exec.Cmd

// throughDaemon takes more keys of the driver, and then more tables.
func (r *rig) throughDaemon(sinks int, more ...string) wiring {
	return func(driver, sink []string) *exec.Cmd {
		return r.newSite(fmt.Sprintf(`
[process.sink]
command = %s
worker = true
count = %d

[process.driver]
command = %s
worker = true
needs = "sink"
restart = "never"
critical = true
`, tomlArray(sink...), sinks, tomlArray(driver...)) + strings.Join(more, "")).daemon()
	}
}

func (r *rig) throughRelay(driver, sink []string) *exec.Cmd {
	return exec.Command(r.actor, "relay", tomlArray(driver...), tomlArray(sink...))
}

// A drive is what a driver reports.
type drive struct {
	Seconds []float64 `json:"seconds"`
	Count   int       `json:"count"`
}

func (r *rig) drive(wire wiring, w worker, role string, n int, data string, wantCount int) (result drive) {
	check(r.scoped(func() {
		report := r.tempFile("report", "")
		r.start(wire(w.as(role, n, report, data), w.as("sink")))
		r.await("the driver's report", func() bool { return len(wholeLines(report)) > 0 })
		result = decode[drive](wholeLines(report)[0])
	}))
	verify("the count of "+role, result.Count, wantCount)
	return result
}

// traffic is so many tasks, one after the other, and then so many messages.
type traffic struct {
	data            payload
	messages, tasks int
}

// briefTraffic has that many messages of the usual size, and fewer of a larger one.
func briefTraffic(r *rig, data payload, messages int) traffic {
	messages = min(messages, 2*messages*len(usualPayload.json)/len(data.json))
	return traffic{data, size(r, messages, 200), size(r, 1000, 50)}
}

func (t traffic) measure(r *rig, wire wiring, w worker) sample {
	measured := latencies(r.drive(wire, w, "tasks", t.tasks, t.data.json, t.tasks).Seconds)
	measured["rate"] = float64(t.messages) / r.drive(wire, w, "messages", t.messages, t.data.json, t.messages).Seconds[0]
	return measured
}

func (t traffic) over(r *rig, name string, wire wiring, w worker) contender {
	return contender{name, func() sample { return t.measure(r, wire, w) }}
}

func (t traffic) raceRelay(r *rig, rounds int) standings {
	return r.race(rounds, t.over(r, ours, r.throughDaemon(1), r.rawWorker()), t.over(r, "relay", r.throughRelay, r.rawWorker()))
}

func (r *rig) broadcastTime(w worker, workers int) float64 {
	n := size(r, 100, 20)
	return latencies(r.drive(r.throughDaemon(workers), w, "broadcasts", n, usualPayload.json, n*workers).Seconds)["median"]
}

func againstRelay(r *rig) {
	all := traffic{usualPayload, size(r, 2_000_000, 200_000), size(r, 5000, 1000)}.raceRelay(r, 5)
	reportTraffic(r, all, ratio(0.25), ratio(1.3))
}

func relayPayloads(r *rig) {
	for _, data := range otherPayloads {
		all := briefTraffic(r, data, 300_000).raceRelay(r, 2)
		r.report("Messages of "+data.name, perSecond, all.of("rate"), noTarget)
		r.report("Round trip of a task of "+data.name+", median", seconds, all.of("median"), noTarget)
	}
}

func reportTraffic(r *rig, all standings, rate, roundTrip target) {
	r.report("100-byte messages, worker to worker", perSecond, all.of("rate"), rate)
	r.report("Task round trip, median", seconds, all.of("median"), roundTrip)
	r.report("Task round trip, p99", seconds, all.of("p99"), noTarget)
}

func broadcastScaling(r *rig) {
	few, many := size(r, 50, 10), size(r, 500, 100)
	to := func(workers int) contender {
		return contender{fmt.Sprint(workers, " workers"), func() sample {
			took := r.broadcastTime(r.rawWorker(), workers)
			return sample{"all": took, "each": took / float64(workers)}
		}}
	}
	all := r.race(3, to(many), to(few))
	work := fmt.Sprintf("Acknowledged broadcast to %d workers", many)
	r.report(work, seconds, all.of("all"), noTarget)
	r.report(work+", per worker", seconds, all.of("each"), ratio(same))
}
