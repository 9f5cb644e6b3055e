package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

var rowCases = []benchCase{
	{"rows/mariadb", func(r *rig) { rowsAgainstPages(r, mariaDB, usualRows(r), ratio(20)) }},
	// Pages take time by the square of the rows, and these two have no target.
	{"rows/postgres", func(r *rig) { rowsAgainstPages(r, postgres, usualRows(r)/4, noTarget) }},
	{"rows/sqlite", func(r *rig) { rowsAgainstPages(r, sqlite, usualRows(r)/4, noTarget) }},
	{"rows/scaling", rowsScaling},
	{"rows/commands", atSizes(rowsIntoCommands, 10_000, 100_000, 1_000_000)},
}

// readers is both the number of our workers and that of the pages' connections.
const readers = 4

func rowsAgainstPages(r *rig, p product, rows int, goal target) {
	t := r.startServer(p).newTable(rows)
	t.raceReads("live workers", func() sample { return t.feedWorkers(readers, 0) }, contender{"count and OFFSET pages", t.readPages}, goal)
}

func rowsIntoCommands(r *rig, rows int) {
	t := r.startServer(sqlite).newTable(rows)
	t.raceReads("commands", func() sample {
		report := r.tempFile("tallies", "")
		took := timed(t.newBatch("command = " + tomlArray(r.actor, "tally-stdin", report)).pass)
		return sample{"rate": float64(t.verifyTallies(report)) / took}
	}, t.oneSelect(), noTarget)
}

func (t table) raceReads(into string, feed func() sample, other contender, goal target) {
	all := t.rig.race(1, contender{ours, feed}, other)
	t.rig.report(t.shape.describe(t.rows)+" into "+into, perSecond, all.of("rate"), goal)
}

// oneSelect is the floor: it hands its rows to no other process, and cannot resume.
func (t table) oneSelect() contender {
	return contender{"one SELECT", func() sample {
		var got tally
		took := timed(func() { got = must(t.read(t.rig.ctx, "SELECT * FROM events WHERE "+matching)) })
		verify("what the query gave", got, t.tally(matching))
		return sample{"rate": float64(got.rows) / took}
	}}
}

// feedWorkers times a batch whose cells are tasks for workers that wait so long for each row.
func (t table) feedWorkers(workers int, wait time.Duration) sample {
	report := t.rig.tempFile("tallies", "")
	b := t.newBatch(`task = "reader"`, readerProcess(t.rig, workers, wait, report))
	b.awaitEvents("process.ready", workers)
	took := timed(b.pass)
	return sample{"rate": float64(t.verifyTallies(report)) / took, "memory": b.peakMemory()}
}

func readerProcess(r *rig, workers int, wait time.Duration, report string) string {
	return fmt.Sprintf("[process.reader]\ncommand = %s\nworker = true\ncount = %d\n", tomlArray(r.goClient().as("rows", wait, report)...), workers)
}

// verifyTallies checks that workers got each matching row once, and returns how many those are.
func (t table) verifyTallies(report string) int {
	var got tally
	for _, line := range wholeLines(report) {
		var chunk tally
		must(fmt.Sscan(string(line), &chunk.rows, &chunk.idSum, &chunk.urlBytes))
		got = got.plus(chunk)
	}
	verify("what the workers got", got, t.tally(matching))
	return got.rows
}

// readPages is the usual paging script. It has the advantage of handing its rows to no other process.
func (t table) readPages() sample {
	const pageSize = 1000
	t.db.SetMaxIdleConns(readers)
	var tallies [readers]tally
	took := timed(func() {
		total := queryValue[int64](t.rig, t.db, "SELECT count(*) FROM events WHERE "+matching)
		var taken atomic.Int64
		group, ctx := errgroup.WithContext(t.rig.ctx)
		for i := range tallies {
			group.Go(func() error {
				for end := taken.Add(pageSize); end-pageSize < total; end = taken.Add(pageSize) {
					page, err := t.read(ctx, fmt.Sprintf("SELECT * FROM events WHERE %s ORDER BY id LIMIT %d OFFSET %d", matching, pageSize, end-pageSize))
					if err != nil {
						return err
					}
					tallies[i] = tallies[i].plus(page)
				}
				return nil
			})
		}
		check(group.Wait())
	})
	var got tally
	for _, part := range tallies {
		got = got.plus(part)
	}
	verify("what the pages held", got, t.tally(matching))
	return sample{"rate": float64(got.rows) / took}
}

func rowsScaling(r *rig) {
	const wait = 10 * time.Millisecond
	s, rowsEach := r.startServer(mariaDB), size(r, 400, 50)
	rateEach := func(workers int) (rate float64) {
		check(r.scoped(func() { rate = s.newTable(workers*rowsEach).feedWorkers(workers, wait)["rate"] }))
		return rate / float64(workers)
	}
	alone := figure{Name: "1 worker", Value: rateEach(1)}
	for _, workers := range size(r, []int{4, 16, 32}, []int{32}) {
		work := fmt.Sprintf("Rows for each of %d workers that wait %v a row", workers, wait)
		r.report(work, perSecond, append(only(rateEach(workers)), alone), ratio(0.9))
	}
}
