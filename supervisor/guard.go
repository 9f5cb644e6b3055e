package supervisor

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// The guard sleeps until its standard input ends, which happens only when we
// die. A shell does this in a tenth of the memory of a second copy of our
// program, and "killall" with our name does not hit it.
const guardScript = `# guard: if its parent dies, it kills the parent's children
trap '' HUP INT TERM
read -r _
[ -z "$CGROUP" ] || echo 1 >"$CGROUP/cgroup.kill"
while read -r group; do [ -z "$group" ] || kill -s KILL -- "-$group"; done <&3
[ -z "$CGROUP" ] || { sleep 1; find "$CGROUP" -depth -type d -delete; }`

// A guard kills the children's trees if this program is killed. Their process
// groups stand in a table in memory that both share, so that starting a child
// does not wake the guard.
type guard struct {
	spawner         *Spawner
	table           *os.File
	waitEnd, ourEnd *os.File

	mu       sync.Mutex
	rows     int64
	freeRows []int64
	pid      int
	closing  bool
	ended    chan struct{}
}

const guardRowWidth = 8

func startGuard(s *Spawner) (*guard, error) {
	table, err := memoryFile("process groups", nil)
	if err != nil {
		return nil, err
	}
	g := &guard{spawner: s, table: table, ended: make(chan struct{})}
	if g.waitEnd, g.ourEnd, err = os.Pipe(); err == nil {
		err = g.start()
	}
	if err != nil {
		g.closeFiles()
		return nil, err
	}
	return g, nil
}

func (g *guard) start() error {
	null := g.spawner.null.Fd()
	return g.spawner.fork(&launch{
		program: DefaultShell, dir: "/", env: []string{"PATH=" + defaultPath, "CGROUP=" + g.spawner.cgroups.path()},
		args:       []string{"sh", "-c", guardScript},
		files:      []uintptr{g.waitEnd.Fd(), null, null, g.table.Fd()},
		outlivesUs: true,
		started:    g.started,
		exited:     func(exit Exit) { go g.exited(exit) },
	})
}

func (g *guard) started(pid int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pid = pid; g.closing {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

// exited replaces a guard that somebody killed.
func (g *guard) exited(exit Exit) {
	g.mu.Lock()
	g.pid = 0
	closing := g.closing
	g.mu.Unlock()
	if !closing {
		err := fmt.Errorf("it ended with %v", exit)
		if exit.Signal != 0 {
			err = g.start()
		}
		if err == nil {
			return
		}
		g.spawner.warnUnguarded(err)
	}
	close(g.ended)
}

// add enters a process group in the table, and returns the function that takes it out.
func (g *guard) add(group int) (remove func()) {
	if g == nil {
		return func() {}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	row := g.rows
	if last := len(g.freeRows) - 1; last >= 0 {
		row, g.freeRows = g.freeRows[last], g.freeRows[:last]
	} else {
		g.rows++
	}
	g.write(row, group)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.write(row, "")
		g.freeRows = append(g.freeRows, row)
	}
}

func (g *guard) write(row int64, group any) {
	// It fails only with no memory left, or after close.
	_, _ = g.table.WriteAt(fmt.Appendf(nil, "%*v\n", guardRowWidth-1, group), row*guardRowWidth)
}

func (g *guard) close() {
	if g == nil {
		return
	}
	g.mu.Lock()
	if g.closing = true; g.pid != 0 {
		_ = unix.Kill(g.pid, unix.SIGKILL)
	}
	g.mu.Unlock()
	<-g.ended
	g.closeFiles()
}

func (g *guard) closeFiles() {
	for _, file := range []*os.File{g.table, g.waitEnd, g.ourEnd} {
		_ = file.Close()
	}
}

// memoryFile returns a file that has no path, open at the start of content.
func memoryFile(name string, content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a file in memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err := file.WriteAt(content, 0); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
