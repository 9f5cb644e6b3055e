package main

import "slices"

// A benchCase measures one kind of work, and reports one or more rows.
type benchCase struct {
	name string
	run  func(*rig)
}

// A section's rows make one table.
type section struct {
	title string
	cases []benchCase
}

var sections = []section{
	{"Timers and jobs", slices.Concat(timerCases, cronCases, commandCases, actionCases, configCases, importCases, busyCases)},
	{"Processes", slices.Concat(supervisorCases, rollCases, outputCases)},
	{"Workers", slices.Concat(channelCases, clientCases, poolCases)},
	{"Batches", slices.Concat(purgeCases, rowCases, copyCases, moveCases, shapeCases, largeCases)},
	{"Commands and the page", controlCases},
	{"The Go API", apiCases},
	{"History, and long running", slices.Concat(historyCases, soakCases)},
	{"Several hosts", clusterCases},
}

func allCases() (all []benchCase) {
	for _, s := range sections {
		all = append(all, s.cases...)
	}
	return all
}

// atSizes runs the work at each size in turn, and with -quick only at the first.
func atSizes(run func(*rig, int), sizes ...int) func(*rig) {
	return func(r *rig) {
		for _, n := range size(r, sizes, sizes[:1]) {
			check(r.scoped(func() { run(r, n) }))
		}
	}
}
