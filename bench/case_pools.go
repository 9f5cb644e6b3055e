package main

import "fmt"

var poolCases = []benchCase{{"clients/pools", borrowThroughClients}}

const mostRows = 1000

// resultSizes are the rows that one call fetches.
var resultSizes = []int{1, 100, mostRows}

func poolCalls(r *rig, rows int) int { return size(r, min(1000, 50_000/rows), 10) }

func borrowThroughClients(r *rig) {
	t, c := r.startServer(mariaDB).newTable(mostRows), r.startCache()
	wire := r.throughDaemon(1, `pools = ["source", "cache"]`+"\n", t.pool("source"), c.pool())
	for _, call := range []struct {
		role   string
		direct func(rows int) contender
	}{{"query", t.directQuery}, {"redis", c.directRange}} {
		for _, rows := range size(r, resultSizes, resultSizes[1:2]) {
			n := poolCalls(r, rows)
			all := r.raceClients(call.direct(rows), func(client worker) sample {
				return latencies(r.drive(wire, client, call.role, n, fmt.Sprint(rows), n*rows).Seconds)
			})
			r.reportClients(fmt.Sprintf("`%s` for %s, median", call.role, plural(rows, "row")), seconds, all.of("median"))
		}
	}
}

// fetcher times the calls of fetch, which returns how many rows it got.
func (r *rig) fetcher(name string, rows int, fetch func() int) contender {
	return contender{name, func() sample {
		return timeEach(poolCalls(r, rows), func() { verify("the number of rows", fetch(), rows) })
	}}
}

func (t table) firstRowsQuery() string { return "SELECT * FROM events WHERE id <= " + t.parameter }

func (t table) directQuery(rows int) contender {
	return t.rig.fetcher("database/sql", rows, func() int { return must(t.read(t.rig.ctx, t.firstRowsQuery(), rows)).rows })
}

func (c cache) directRange(rows int) contender {
	return c.rig.fetcher("go-redis", rows, func() int { return len(must(c.client.LRange(c.rig.ctx, "list", 0, int64(rows-1)).Result())) })
}
