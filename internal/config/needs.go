package config

import (
	"cmp"
	"slices"
	"strings"
)

// orderProcesses sorts by priority, and puts each process after those that it needs.
func (l *loader) orderProcesses() {
	var (
		ordered []*Process
		path    []string           // from the process being placed down to the present need
		onPath  = map[string]int{} // each name's position there
		placed  = map[string]bool{}
		place   func(name string)
	)
	place = func(name string) {
		p, needs := l.processByName[name], l.processes.tables[name].at("needs")
		if i, loops := onPath[name]; loops && !needs.faulted() {
			needs.failf("makes a loop (%s → %s): remove one link", strings.Join(path[i:], " → "), name)
		}
		if p == nil || placed[name] || l.stopped {
			return
		}
		placed[name], onPath[name], path = true, len(path), append(path, name)
		for _, needed := range p.Needs {
			place(needed)
			if other := l.processByName[needed]; other != nil && other.Priority > p.Priority {
				needs.failf("%s would start after it, by their priorities: give %[1]s a priority of %d or less", needed, p.Priority)
			}
		}
		delete(onPath, name)
		path, ordered = path[:len(path)-1], append(ordered, p)
	}
	for _, name := range l.processes.sorted {
		place(name)
	}
	slices.SortStableFunc(ordered, func(a, b *Process) int { return cmp.Compare(a.Priority, b.Priority) })
	l.config.Processes = ordered
}
