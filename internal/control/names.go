package control

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/scheduld/scheduld/jobs"
)

// A selection holds the names that a request asks about. An empty one stands for all.
type selection map[string]bool

func (s selection) has(name string) bool { return len(s) == 0 || s[name] }

// selectNames checks names of jobs, processes and instances.
func (s *Server) selectNames(names ...string) (selection, error) {
	current, selected := s.Current(), selection{}
	for _, target := range names {
		if name, _, _ := strings.Cut(target, "/"); !current.Defines(name) {
			return nil, cmp.Or(s.needDaemon(), error(UsageError{current.NoSuch("job or process", name)}))
		}
		selected[target] = true
	}
	return selected, nil
}

func errNoInstance(name string) error { return usagef("there is no instance %s", name) }

// findJob returns the definition of a job that takes requests.
func (s *Server) findJob(name string) (*jobs.Definition, error) {
	if job, known := s.Jobs.Snapshot(name); known {
		return job.Definition, nil
	}
	return nil, s.missingJob(name)
}

// missingJob says why a job takes no requests.
func (s *Server) missingJob(name string) error {
	if s.Stopping.Err() != nil {
		return ErrStopping
	}
	if err := s.needDaemon(); err != nil {
		return err
	}
	if current := s.Current(); current.Job(name) == nil {
		return UsageError{current.NoSuch("job", name)}
	}
	return fmt.Errorf("a reload is just adding %s: try again", name)
}

// needDaemon refuses what a foreground run cannot do.
func (s *Server) needDaemon() error {
	if s.Foreground == "" {
		return nil
	}
	return fmt.Errorf("there is no daemon, only pid %d, which runs %s in the foreground and holds the state folder: wait for it to end", os.Getpid(), s.Foreground)
}
