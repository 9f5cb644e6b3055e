package main

var copyCases = []benchCase{
	{"copy/mariadb", func(r *rig) {
		from := r.startServer(mariaDB).newTable(usualRows(r))
		from.raceCopies(ratio(4), from.copier("pt-archiver", func(to table) func() {
			return from.archiver("--dest", to.archiverDSN(), "--bulk-insert", "--no-delete")
		}))
	}},
	{"copy/postgres", func(r *rig) { copyOther(r, postgres) }},
	{"copy/sqlite", func(r *rig) { copyOther(r, sqlite) }},
}

func copyOther(r *rig, p product) {
	from := r.startServer(p).newTable(usualRows(r))
	from.raceCopies(noTarget, from.oneInsert())
}

func (t table) raceCopies(goal target, other contender) {
	all := t.rig.race(1, t.copier(ours, func(to table) func() {
		return t.newBatch(`pool = "target"`+"\n"+`sql = "INSERT INTO {table} ({columns}) VALUES {rows}"`, to.pool("target")).pass
	}), other)
	t.rig.report("Copy "+plural(t.tally(matching).rows, "row")+t.shape.trait+" between pools", perSecond, all.of("rate"), goal)
}

// copier gives prepare an empty table in another database, and times the work that it returns.
func (t table) copier(name string, prepare func(to table) (work func())) contender {
	return contender{name, func() sample {
		to := t.newTable(0)
		return t.measureCopy(to, prepare(to))
	}}
}

// oneInsert is the floor: its rows never leave their database.
func (t table) oneInsert() contender {
	return contender{"one INSERT … SELECT", func() sample {
		to := t
		to.name = "copied"
		to.create()
		return t.measureCopy(to, func() { t.exec("INSERT INTO copied SELECT * FROM events WHERE " + matching) })
	}}
}

func (t table) measureCopy(to table, work func()) sample {
	want := t.tally(matching)
	took := timed(work)
	verify("the copy", to.tally("1 = 1"), want)
	verify("the size of the source", t.tally("1 = 1").rows, t.rows)
	return sample{"rate": float64(want.rows) / took}
}
