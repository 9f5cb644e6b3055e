package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"

	"github.com/scheduld/scheduld/bench/internal/stats"
)

var controlCases = []benchCase{
	{"cli", atSizes(timeCommands, 5, 50, 500)},
	{"page", atSizes(timePage, 5, 50, 500)},
}

// An order is a command or a request, with a text that its answer must hold.
type order struct {
	words, want string
	// starts says that it starts one process.
	starts bool
}

// commands pairs each of ours with that of supervisorctl, if there is one.
var commands = [][2]order{
	{{words: "version", want: "scheduld"}},
	{{words: "check", want: "report-7"}},
	{{words: "next report-7", want: "T00:07:00"}},
	{{words: "status", want: "stay"}, {words: "status", want: "stay:0"}},
	{{words: "logs", want: "stay"}, {words: "maintail", want: "INFO"}},
	{{words: "run hello", want: "hello"}},
	{{words: "history hello", want: "ok"}},
	{{words: "why report-7", want: "report-7"}},
	{{words: "pause report-7"}},
	{{words: "resume report-7"}},
	{{words: "send sink/0 hello"}},
	{{words: "task sink hello", want: "hello"}},
	{{words: "broadcast hello", want: "sink/0"}},
	{{words: "signal stay/0 CONT"}, {words: "signal CONT stay:0", want: "signalled"}},
	{{words: "stop stay/0"}, {words: "stop stay:0", want: "stopped"}},
	{{words: "start stay/0", starts: true}, {words: "start stay:0", want: "started", starts: true}},
	{{words: "restart stay/0", starts: true}, {words: "restart stay:0", want: "started", starts: true}},
}

var requests = []order{
	{words: "GET /healthz", want: "ok"},
	{words: "GET /", want: "stay"},
	{words: "GET /?name=report-7", want: "report-7"},
	{words: "GET /?name=stay", want: "stay/0"},
	{words: "GET /metrics", want: "report-7"},
	{words: "POST /run?name=hello", want: "run"},
	{words: "POST /restart?name=stay/0", want: "Restarted", starts: true},
}

const jobsPerProcess = 20

const supervisorctlConfig = `startsecs = 0

[unix_http_server]
file = %(here)s/socket

[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface

[supervisorctl]
serverurl = unix://%(here)s/socket
`

func timeCommands(r *rig, n int) {
	program, passes := r.stamper("-DSTAY"), size(r, 3, 1)
	var ourOrders, theirOrders []order
	for _, pair := range commands {
		if ourOrders = append(ourOrders, pair[0]); pair[1].words != "" {
			theirOrders = append(theirOrders, pair[1])
		}
	}
	all := r.race(1,
		contender{ours, func() sample {
			s, stamps := r.serveApplication(program, n, "")
			took := stamps.timeOrders(n, passes, ourOrders, func(words []string) []byte { return s.run(words...) })
			verify("the number of messages", decode[int](s.run("task", "sink", "count")), passes)
			return took
		}},
		contender{"supervisorctl", func() sample {
			config, stamps := r.supervisordFile(program, n, supervisorctlConfig), r.newStampFile()
			stamps.start(exec.Command(r.need("supervisord", "supervisor"), "-c", config))
			return stamps.timeOrders(n, passes, theirOrders, func(words []string) []byte {
				return r.output("supervisorctl", append([]string{"-c", config}, words...)...)
			})
		}},
	)
	for _, pair := range commands[1:] {
		other := floorOf(all[:1], commands[0][0])
		if pair[1].words != "" {
			other = all[1:].of(pair[1].words)[0]
		}
		r.report(orderWork(pair[0], n), seconds, append(all[:1].of(pair[0].words), other), noTarget)
	}
}

func timePage(r *rig, n int) {
	all := r.race(1, contender{ours, func() sample {
		address := freeLoopbackAddress()
		_, stamps := r.serveApplication(r.stamper("-DSTAY"), n, webConfig(address))
		return stamps.timeOrders(n, size(r, 9, 2), requests, func(words []string) []byte {
			if path, form, _ := strings.Cut(words[1], "?"); words[0] == http.MethodPost {
				return r.request(http.MethodPost, "http://"+address+path, form)
			}
			return r.get("http://" + address + words[1])
		})
	}})
	for _, o := range requests[1:] {
		r.report(orderWork(o, n), seconds, append(all.of(o.words), floorOf(all, requests[0])), noTarget)
	}
}

func orderWork(o order, n int) string {
	return fmt.Sprintf("`%s` with %d processes and %s jobs", o.words, n, count(n*jobsPerProcess))
}

// floorOf returns our figure for an order that does next to nothing.
func floorOf(all standings, o order) figure {
	floor := all.of(o.words)[0]
	floor.Name = "`" + o.words + "`"
	return floor
}

// serveApplication starts a daemon with n processes, their share of jobs, and a worker.
func (r *rig) serveApplication(program string, n int, more string) (site, stampFile) {
	s := r.newSite(more + stayingProcess(program, n) + distantJobs(n*jobsPerProcess, 0) + fmt.Sprintf(
		"[job.hello]\ncommand = \"echo hello\"\noverlap = \"allow\"\n[process.sink]\ncommand = %s\nworker = true\n", tomlArray(r.rawWorker().as("sink")...)))
	stamps := r.newStampFile()
	stamps.start(s.daemon())
	s.awaitEvents("daemon.ready", 1)
	s.awaitEvents("process.ready", n+1)
	return s, stamps
}

// timeOrders waits for that many processes, gives the orders in turn, and returns the median of each by its words.
func (f stampFile) timeOrders(started, passes int, orders []order, give func(words []string) []byte) sample {
	f.await(started)
	took := map[string][]float64{}
	for range passes {
		for _, o := range orders {
			var answer []byte
			took[o.words] = append(took[o.words], timed(func() { answer = give(strings.Fields(o.words)) }))
			verifyShows(o.words, answer, o.want)
			if o.starts {
				started++
				verify("the number of starts after "+o.words, len(f.await(started)), started)
			}
		}
	}
	medians := sample{}
	for words, seconds := range took {
		medians[words] = stats.Median(seconds)
	}
	return medians
}
