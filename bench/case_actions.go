package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scheduld/scheduld/bench/internal/alarm"
)

var actionCases = []benchCase{
	{"actions/sql", func(r *rig) { slotToEffect(r, "an INSERT", r.startServer(postgres).newTable(0).insertEffect) }},
	{"actions/redis", func(r *rig) { slotToEffect(r, "a Redis script", r.startCache().scriptEffect) }},
	{"actions/http", func(r *rig) { slotToEffect(r, "an HTTP POST", r.postEffect) }},
}

// An effect carries a text to a server, which notes when each came whole.
type effect struct {
	action string // the job's keys, and then the tables that it needs
	direct func()
	// arrivals are in microseconds since the epoch.
	arrivals func() []int64
}

func slotToEffect(r *rig, what string, newEffect func(text string) effect) {
	slots := size(r, 40, 10)
	for _, bytes := range size(r, []int{100, 1000, 10_000}, []int{10_000}) {
		enter := func(name string, fire func(effect, int) []time.Time) contender {
			return contender{name, func() sample {
				e := newEffect(strings.Repeat("x", bytes))
				due := fire(e, slots)
				arrivals := e.arrivals()
				verify("that each run arrived", len(arrivals) >= len(due), true)
				late := make([]float64, len(due))
				for i, slot := range due {
					late[i] = time.UnixMicro(arrivals[i]).Sub(slot).Seconds()
				}
				verify("that none came before its slot", slices.Min(late) > 0, true)
				return latencies(late)
			}}
		}
		all := r.race(1, enter(ours, r.fireByJob), enter("timerfd and a Go client", fireDirectly))
		r.report(fmt.Sprintf("Slot to the arrival of %s with %s bytes, median", what, count(bytes)), seconds, all.of("median"), noTarget)
	}
}

func (r *rig) fireByJob(e effect, n int) (slots []time.Time) {
	s := r.newSite(fmt.Sprintf("[job.effect]\nevery = %q\n%s", shortPeriod, e.action))
	s.serve()
	r.sleep(time.Duration(n) * shortPeriod)
	for _, run := range s.awaitEvents("job.finished", n) {
		verify("the status of a run", run.Status, "ok")
		slots = append(slots, run.Slot)
	}
	return slots
}

func fireDirectly(e effect, n int) (slots []time.Time) {
	clock := must(alarm.New())
	defer clock.Close()
	for range n {
		slot := time.Now().Truncate(shortPeriod).Add(shortPeriod)
		check(clock.Wait(slot))
		e.direct()
		slots = append(slots, slot)
	}
	return slots
}

func (t table) insertEffect(text string) effect {
	t.exec("DROP TABLE IF EXISTS effects; CREATE TABLE effects (at BIGINT, body TEXT)")
	insert := fmt.Sprintf("INSERT INTO effects VALUES (extract(epoch FROM clock_timestamp()) * 1000000, '%s')", text)
	return effect{
		action: fmt.Sprintf("pool = \"source\"\nsql = %q\n", insert) + t.pool("source"),
		direct: func() { t.exec(insert) },
		arrivals: func() []int64 {
			return decode[[]int64](queryValue[[]byte](t.rig, t.db, "SELECT json_agg(at ORDER BY at) FROM effects WHERE body = '"+text+"'"))
		},
	}
}

func (c cache) scriptEffect(text string) effect {
	const script = `local now = redis.call('TIME') return redis.call('RPUSH', ARGV[1], now[1] .. string.format('%06d', now[2]))`
	check(c.client.Del(c.rig.ctx, text).Err())
	return effect{
		action: "pool = \"cache\"\nredis = " + tomlArray("EVAL", script, "0", text) + "\n" + c.pool(),
		direct: func() { check(c.client.Eval(c.rig.ctx, script, nil, text).Err()) },
		arrivals: func() (all []int64) {
			check(c.client.LRange(c.rig.ctx, text, 0, -1).ScanSlice(&all))
			return all
		},
	}
}

func (r *rig) postEffect(text string) effect {
	var mu sync.Mutex
	var arrivals []int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if body, _ := io.ReadAll(request.Body); string(body) == text {
			mu.Lock()
			defer mu.Unlock()
			arrivals = append(arrivals, time.Now().UnixMicro())
		}
	}))
	r.cleanup(receiver.Close)
	return effect{
		action: fmt.Sprintf("http = { url = %q, body = %q }\n", receiver.URL, text),
		direct: func() { r.request(http.MethodPost, receiver.URL, text) },
		arrivals: func() []int64 {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(arrivals)
		},
	}
}
