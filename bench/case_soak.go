package main

import (
	"fmt"
	"regexp"
	"time"

	"github.com/scheduld/scheduld/bench/internal/stats"
)

// soak is so long that it runs only if it is asked for by name.
const soak = "soak"

var soakCases = []benchCase{{soak, soakEverything}}

const soakConfig = `
[job.command]
every = "100ms"
command = "echo out; echo err >&2"
[job.failing]
every = "1s"
command = "sleep 5"
timeout = "100ms"
on_failure = "command"
[job.query]
every = "50ms"
pool = "source"
sql = "SELECT count(*) FROM events WHERE id < 100"
[process.crashing]
command = "false"
backoff_max = "200ms"
[process.chatty]
command = "while seq 100; do sleep 0.2; done"
health = { command = "true", interval = "200ms" }
max_memory = "1GB"
`

func soakEverything(r *rig) {
	address, t := freeLoopbackAddress(), r.startServer(postgres).newTable(5000)
	config := func(version int) string {
		worker := append([]string{"env", fmt.Sprint("VERSION=", version)}, r.rawWorker().as("sink")...)
		return webConfig(address) + t.pool("source") + soakConfig +
			tickingJobs(10, 50*time.Millisecond, worker) + batchJob("every = \"5s\"\ntask = \"worker\"") +
			fmt.Sprintf("[job.passing-%d]\nafter = \"0s\"\ncommand = \"true\"\n", version)
	}
	s := r.newSite(config(0))
	s.serve()

	gauges := []struct {
		what, metric string
		unit         unit
		samples      []float64
	}{
		{what: "Memory (RSS)", metric: "process_resident_memory_bytes", unit: memory},
		{what: "Goroutines", metric: "go_goroutines", unit: times},
		{what: "Threads", metric: "go_threads", unit: times},
		{what: "Descriptors", metric: "process_open_fds", unit: times},
	}
	length := size(r, 20*time.Minute, 30*time.Second)
	for version, began := 1, time.Now(); time.Since(began) < length; version++ {
		writeFile(s.config, config(version))
		s.run("reload")
		s.run("logs")
		r.get("http://" + address + "/")
		r.sleep(5 * time.Second)
		scrape := r.get("http://" + address + "/metrics")
		for i, g := range gauges {
			gauges[i].samples = append(gauges[i].samples, decode[float64](regexp.MustCompile(`(?m)^` + g.metric + ` (.*)$`).FindSubmatch(scrape)[1]))
		}
	}
	for _, g := range gauges {
		fifth := max(len(g.samples)/5, 1)
		r.report(fmt.Sprintf("%s after %v", g.what, length), g.unit, []figure{
			{Name: ours, Value: stats.Median(g.samples[len(g.samples)-fifth:])},
			{Name: "second fifth", Value: stats.Median(g.samples[fifth : 2*fifth])},
		}, ratio(same))
	}
}
