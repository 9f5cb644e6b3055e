package main

var largeCases = []benchCase{{"ten-million", tenTimesTheRows}}

func tenTimesTheRows(r *rig) {
	s, usual := r.startServer(mariaDB), size(r, usualRows(r), 10_000)
	over := func(rows int) contender {
		return contender{count(rows) + " rows", func() sample {
			t := s.newTable(rows)
			fed := t.feedWorkers(readers, 0)
			b := t.newPurge()
			purged := t.measurePurge(b.pass)
			return sample{
				"read": 1 / fed["rate"], "read memory": fed["memory"],
				"purge": 1 / purged["rate"], "purge memory": b.peakMemory(),
			}
		}}
	}
	all, rows := r.race(1, over(10*usual), over(usual)), count(10*usual)+" rows"
	r.report(rows+" into workers, time for each", seconds, all.of("read"), ratio(same))
	r.report(rows+" into workers, the daemon's peak memory", memory, all.of("read memory"), ratio(same))
	r.report(rows+" purged, time for each", seconds, all.of("purge"), ratio(same))
	r.report(rows+" purged, the daemon's peak memory", memory, all.of("purge memory"), ratio(same))
}
