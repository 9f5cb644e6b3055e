package main

import "github.com/prometheus/procfs"

// descendants lists parents before their children.
func descendants(pid int) []procfs.Proc {
	all, _ := procfs.AllProcs() // without /proc, newResults has failed
	children := map[int][]procfs.Proc{}
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], proc)
		}
	}
	found := children[pid]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found
}

func (p *process) proc() procfs.Proc { return must(procfs.NewProc(p.pid())) }

func (p *process) status() procfs.ProcStatus { return must(p.proc().NewStatus()) }

// pss is the memory of the process and of its descendants, but for those whose pid
// is left out. The kernel cannot drop the anonymous part, which no file holds.
func (p *process) pss(leaveOut map[int]bool) (all, anonymous float64) {
	for _, proc := range append(descendants(p.pid()), p.proc()) {
		if !leaveOut[proc.PID] {
			memory := must(proc.ProcSMapsRollup())
			all, anonymous = all+float64(memory.Pss), anonymous+float64(memory.Anonymous)
		}
	}
	return all, anonymous
}

func (p *process) contextSwitches() (count float64) {
	for _, thread := range must(procfs.AllThreads(p.pid())) {
		count += float64(must(thread.NewStatus()).TotalCtxtSwitches())
	}
	return count
}
