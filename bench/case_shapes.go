package main

var shapeCases = []benchCase{
	{"shapes/mariadb", func(r *rig) { otherTables(r.startServer(mariaDB)) }},
	{"shapes/postgres", func(r *rig) { otherTables(r.startServer(postgres)) }},
	{"shapes/sqlite", func(r *rig) { otherTables(r.startServer(sqlite)) }},
}

// otherTables reads, copies and purges a small table of the usual shape, and two of other shapes.
func otherTables(s server) {
	r := s.rig
	for _, c := range []struct {
		shape shape
		rows  int
	}{{usualShape, 100_000}, {textKey, 50_000}, {wideAndSparse, 50_000}} {
		s.shape = c.shape
		rows := size(r, c.rows, 2000)
		check(r.scoped(func() {
			t := s.newTable(rows)
			t.raceReads("live workers", func() sample { return t.feedWorkers(readers, 0) }, t.oneSelect(), noTarget)
			t.raceCopies(noTarget, t.oneInsert())
		}))
		r.report("Purge "+s.shape.describe(rows), seconds, racePurges(s, rows, 1).of("time"), noTarget)
	}
}
