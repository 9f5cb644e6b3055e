package supervisor

import (
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// MemoryOver reports whether the child's whole tree uses more than limit bytes,
// and if so how many. A page that several processes share counts for each in
// proportion (PSS).
func (c *Child) MemoryOver(limit uint64) (used uint64, over bool) {
	var members []procfs.Proc
	for _, pid := range c.members() {
		if proc, err := procfs.NewProc(pid); err == nil {
			members = append(members, proc)
		}
	}
	// The resident size is an upper bound, and much cheaper to read.
	for _, proc := range members {
		used += resident(proc)
	}
	if used <= limit {
		return 0, false
	}
	used = 0
	for _, proc := range members {
		if rollup, err := proc.ProcSMapsRollup(); err == nil {
			used += rollup.Pss
		} else {
			used += resident(proc)
		}
	}
	return used, used > limit
}

func resident(proc procfs.Proc) uint64 {
	stat, _ := proc.Stat() // a process that is gone uses nothing
	return uint64(max(stat.ResidentMemory(), 0))
}

func (c *Child) members() []int {
	c.tree.mu.Lock()
	defer c.tree.mu.Unlock()
	switch {
	case c.tree.empty:
		return nil
	case c.tree.cgroup != nil:
		return c.tree.cgroup.pids()
	}
	return c.spawner.census.session(c.pid)
}

// A census lists every process by session. Taking one reads all of /proc, so
// children share it for a moment.
type census struct {
	mu       sync.Mutex
	taken    time.Time
	sessions map[int][]int
}

const censusLifetime = 500 * time.Millisecond

func (c *census) session(leader int) []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.taken) > censusLifetime {
		c.sessions = map[int][]int{}
		procs, _ := procfs.AllProcs()
		for _, proc := range procs {
			if stat, err := proc.Stat(); err == nil {
				c.sessions[stat.Session] = append(c.sessions[stat.Session], proc.PID)
			}
		}
		c.taken = time.Now()
	}
	return c.sessions[leader]
}
