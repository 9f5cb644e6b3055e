package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

var purgeCases = []benchCase{
	{"purge/mariadb", purgeMariaDB},
	{"purge/postgres", func(r *rig) { purgeOther(r, postgres) }},
	{"purge/sqlite", func(r *rig) { purgeOther(r, sqlite) }},
}

const deleteChunk = "DELETE FROM {table} WHERE {chunk}"

func purgeMariaDB(r *rig) {
	const archiver = "pt-archiver"
	s, rows := r.startServer(mariaDB), usualRows(r)
	all := racePurges(s, rows, 2,
		s.purge(archiver, rows, func(t table) func() { return t.archiver("--purge", "--bulk-delete") }),
		s.purge(archiver+" --primary-key-only", rows, func(t table) func() { return t.archiver("--purge", "--bulk-delete", "--primary-key-only") }),
	)
	r.report("Purge "+s.shape.describe(rows), perSecond, all.of("rate"), ratio(4).to(archiver))
	r.report("The same, as a time", seconds, all[:2].of("time"), ratio(1.5))
	r.report("A concurrent writer's longest wait", seconds, all.of("wait"), limit(0.2))
}

func purgeOther(r *rig, p product) {
	all := racePurges(r.startServer(p), usualRows(r), 1)
	r.report("Purge "+usualShape.describe(usualRows(r)), seconds, all.of("time"), noTarget)
	r.report("A concurrent writer's longest wait", seconds, all.of("wait"), noTarget)
}

func racePurges(s server, rows, rounds int, peers ...contender) standings {
	byBatch := s.purge(ours, rows, func(t table) func() { return t.newPurge().pass })
	return s.rig.race(rounds, append([]contender{byBatch, s.oneDelete(rows)}, peers...)...)
}

func (t table) newPurge() batch {
	return t.newBatch(fmt.Sprintf("pool = \"source\"\nsql = %q", deleteChunk))
}

func (s server) oneDelete(rows int) contender {
	return s.purge("one DELETE", rows, func(t table) func() { return func() { t.exec("DELETE FROM events WHERE " + matching) } })
}

// purge gives prepare a fresh table, and times the work that it returns.
func (s server) purge(name string, rows int, prepare func(table) (work func())) contender {
	return contender{name, func() sample {
		t := s.newTable(rows)
		return t.measurePurge(prepare(t))
	}}
}

func (t table) measurePurge(work func()) sample {
	kept := t.tally("NOT " + matching)
	stopWriter := t.startWriter()
	took := timed(work)
	wait := stopWriter()
	verify("what is left", t.tally("1 = 1"), kept)
	return sample{"time": took, "rate": float64(t.rows-kept.rows) / took, "wait": wait}
}

// startWriter plays the application: it updates one row after another, anywhere in the table.
func (t table) startWriter() (stop func() (longestWait float64)) {
	writing, cancel := context.WithCancel(t.rig.ctx)
	t.rig.cleanup(cancel)
	var longest time.Duration
	var writer errgroup.Group
	writer.Go(func() error {
		for ; writing.Err() == nil; time.Sleep(5 * time.Millisecond) {
			start := time.Now()
			if _, err := t.db.ExecContext(t.rig.ctx, fmt.Sprint("UPDATE events SET views = views + 1 WHERE id = ", 1+rand.N(t.rows))); err != nil {
				return fmt.Errorf("the concurrent writer: %w", err)
			}
			longest = max(longest, time.Since(start))
		}
		return nil
	})
	return func() float64 {
		cancel()
		check(writer.Wait())
		return longest.Seconds()
	}
}
