package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// cgroups hands out a cgroup for each child, under one of our own. A nil one
// stands for a system that delegates none to us.
type cgroups struct {
	root string

	mu    sync.Mutex
	count int
	// Making a cgroup costs a tenth of a start, so a few empty ones are kept.
	spare []*cgroup
}

const maxSpareCgroups = 16

// probeCgroups returns nil unless we may create cgroups, start a process inside
// one (Linux 5.7, and no seccomp filter against clone3) and kill one (5.14).
func probeCgroups() *cgroups {
	own := ownCgroup()
	if own == "" {
		return nil
	}
	root, err := os.MkdirTemp(own, "scheduld-")
	if err != nil {
		return nil
	}
	// Runtimes such as the JVM read their limits here, whichever user they run as.
	_ = os.Chmod(root, 0o755)
	set := &cgroups{root: root}
	if unix.Access(root+"/cgroup.kill", unix.W_OK) != nil || !set.takesChildren() {
		set.close()
		return nil
	}
	return set
}

// takesChildren tries a start that gets as far as exec.
func (s *cgroups) takesChildren() bool {
	trial, err := s.get()
	if err != nil {
		return false
	}
	defer s.put(trial)
	var sys syscall.SysProcAttr
	done, err := trial.enter(&sys)
	if err != nil {
		return false
	}
	defer done()
	_, err = syscall.ForkExec(os.DevNull+"/trial", nil, &syscall.ProcAttr{Sys: &sys})
	return errors.Is(err, unix.ENOTDIR)
}

func ownCgroup() string {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(membership)) {
		path, isV2 := strings.CutPrefix(strings.TrimSpace(line), "0::")
		for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
			var stat unix.Statfs_t
			if isV2 && unix.Statfs(mount+path, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
				return mount + path
			}
		}
	}
	return ""
}

func (s *cgroups) path() string {
	if s == nil {
		return ""
	}
	return s.root
}

func (s *cgroups) get() (*cgroup, error) {
	s.mu.Lock()
	if last := len(s.spare) - 1; last >= 0 {
		defer s.mu.Unlock()
		spare := s.spare[last]
		s.spare = s.spare[:last]
		return spare, nil
	}
	s.count++
	path := s.root + "/" + strconv.Itoa(s.count)
	s.mu.Unlock()

	if err := unix.Mkdir(path, 0o755); err != nil {
		return nil, fmt.Errorf("create a cgroup: %w", err)
	}
	return &cgroup{path: path}, nil
}

// put takes back an empty cgroup.
func (s *cgroups) put(c *cgroup) {
	s.mu.Lock()
	// Some kernels kill a process that is started in a cgroup that was once killed.
	keep := len(s.spare) < maxSpareCgroups && !c.killed
	if keep {
		s.spare = append(s.spare, c)
	}
	s.mu.Unlock()
	if !keep {
		removeCgroup(c.path)
	}
}

func (s *cgroups) close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare = nil
	removeCgroup(s.root)
}

func removeCgroup(path string) {
	if unix.Rmdir(path) == nil {
		return
	}
	for _, dir := range slices.Backward(subtree(path)) {
		_ = unix.Rmdir(dir) // one that is still in use stays
	}
}

// subtree lists a cgroup and those that a child made under it, parents first.
func subtree(root string) []string {
	const linksOfALeaf = 2
	if stat := (unix.Stat_t{}); unix.Stat(root, &stat) == nil && stat.Nlink == linksOfALeaf {
		return []string{root}
	}
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// A cgroup holds one child's tree.
type cgroup struct {
	path   string
	killed bool
}

// enter has a child start in the cgroup. Its descriptor is open only until done, as every fork copies those that are.
func (c *cgroup) enter(sys *syscall.SysProcAttr) (done func(), err error) {
	fd, err := unix.Open(c.path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a cgroup: %w", err)
	}
	sys.UseCgroupFD, sys.CgroupFD = true, fd
	return func() { _ = unix.Close(fd) }, nil
}

func (c *cgroup) populated() (bool, error) {
	fd, err := unix.Open(c.path+"/cgroup.events", unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	var events [64]byte
	_, err = unix.Read(fd, events[:])
	return bytes.Contains(events[:], []byte("populated 1")), err
}

func (c *cgroup) pids() []int {
	var pids []int
	for _, dir := range subtree(c.path) {
		list, _ := os.ReadFile(dir + "/cgroup.procs")
		for word := range bytes.FieldsSeq(list) {
			// A process of another PID namespace is listed as 0.
			if pid, _ := strconv.Atoi(string(word)); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func (c *cgroup) kill() {
	c.killed = true
	_ = os.WriteFile(c.path+"/cgroup.kill", []byte("1"), 0) // the process group is killed too
}
