package main

import "fmt"

var moveCases = []benchCase{
	{"move/mariadb", func(r *rig) {
		s, rowCount := r.startServer(mariaDB), usualRows(r)
		s.raceMoves(rowCount, ratio(2), s.newMoveContender("pt-archiver", rowCount, func(source, target table) func() {
			return source.archiver("--dest", target.archiverDSN(), "--bulk-insert", "--bulk-delete")
		}))
	}},
	{"move/postgres", func(r *rig) { raceUnverifiedMove(r, postgres) }},
	{"move/sqlite", func(r *rig) { raceUnverifiedMove(r, sqlite) }},
}

func raceUnverifiedMove(r *rig, p product) {
	s, rowCount := r.startServer(p), usualRows(r)
	s.raceMoves(rowCount, noTarget, s.newMoveContender("verify = false", rowCount, prepareBatchMove(false)))
}

func (s server) raceMoves(rowCount int, goal target, peer contender) {
	all := s.rig.race(2, s.newMoveContender(ours, rowCount, prepareBatchMove(true)), peer)
	s.rig.report("Move "+s.shape.describe(rowCount)+" between pools, verified", perSecond, all.of("rate"), goal)
}

func prepareBatchMove(verified bool) func(source, target table) func() {
	return func(source, target table) func() {
		job := batchJob(`pool = "target"` + "\n" + `sql = "INSERT INTO {table} ({columns}) VALUES {rows}"`)
		s := source.rig.newSite(source.pool("source") + target.pool("target") + job + fmt.Sprintf("delete_source = true\nverify = %t\n", verified))
		return batch{s, s.serve()}.pass
	}
}

// newMoveContender gives prepare a full table and an empty one in another database, and times the work that it returns.
func (s server) newMoveContender(name string, rowCount int, prepare func(source, target table) (work func())) contender {
	return contender{name, func() sample {
		source, target := s.newTable(rowCount), s.newTable(0)
		expectedMoved, expectedKept := source.tally(matching), source.tally("NOT "+matching)
		duration := timed(prepare(source, target))
		verify("the target", target.tally("1 = 1"), expectedMoved)
		verify("the source", source.tally("1 = 1"), expectedKept)
		return sample{"rate": float64(expectedMoved.rows) / duration}
	}}
}
