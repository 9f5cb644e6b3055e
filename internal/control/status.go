package control

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/event"
)

// Status reads the snapshots, and waits for no job or process.
const Status Endpoint[StatusRequest, StatusReply] = "/status"

// A StatusRequest may narrow the answer to some jobs, processes and instances.
type StatusRequest struct {
	Names []string `json:"names"`
}

// A StatusReply is the state of the daemon.
type StatusReply struct {
	Daemon    DaemonStatus     `json:"daemon"`
	Jobs      []JobStatus      `json:"jobs"`
	Processes []InstanceStatus `json:"processes"`
	Workers   []WorkersStatus  `json:"workers"`
	Pools     []PoolStatus     `json:"pools"`
	Cluster   *ClusterStatus   `json:"cluster,omitempty"`
}

// DaemonStatus says which daemon answered.
type DaemonStatus struct {
	PID        int       `json:"pid"`
	Version    string    `json:"version"`
	Config     string    `json:"config"`
	Generation int       `json:"generation"`
	Started    time.Time `json:"started"`
	// Stopping says that a shutdown has begun. The jobs are then only those that have runs to finish.
	Stopping bool `json:"stopping,omitempty"`
	// Troubles are those of the daemon itself.
	Troubles []Trouble `json:"troubles,omitempty"`
}

// A Trouble is a rejected reload, or a file of the state folder that cannot be written.
type Trouble struct {
	// Part is "reload", or the name of the file.
	Part  string    `json:"part"`
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
}

// String says what it means for the daemon's work, and why.
func (t Trouble) String() string {
	if t.Part == event.ReloadPart {
		return "A reload was rejected " + since(t.Time) + " ago, so the configuration from before is in force: " + t.Error
	}
	return "Writing " + t.Part + " has failed for " + since(t.Time) + ": " + t.Error
}

func (s *Server) troubles() (troubles []Trouble) {
	for _, e := range s.Recent.Troubles() {
		if part, _ := e.Concern(); part != event.ClusterPart { // that has a status of its own
			troubles = append(troubles, Trouble{part, e.Time, Brief(e.String(), 500)})
		}
	}
	return troubles
}

func (s *Server) status(ctx context.Context, r StatusRequest) (StatusReply, error) {
	current := s.Current()
	wanted, err := s.selectNames(r.Names...)
	if err != nil {
		return StatusReply{}, err
	}
	reply := StatusReply{
		Daemon: DaemonStatus{
			PID: os.Getpid(), Version: s.Version, Config: current.Path, Generation: current.Number, Started: s.Started,
			Stopping: s.Stopping.Err() != nil, Troubles: s.troubles(),
		},
		Jobs: []JobStatus{}, Processes: []InstanceStatus{}, Workers: []WorkersStatus{}, Pools: []PoolStatus{},
	}
	if len(r.Names) == 0 {
		reply.Pools = s.poolStatuses()
	}
	for _, job := range s.Jobs.Snapshots() {
		if wanted.has(job.Definition.Name) {
			reply.Jobs = append(reply.Jobs, s.jobStatus(job, current))
		}
	}
	reply.Cluster = s.addCluster(ctx, reply.Jobs)
	for _, p := range s.Processes.Snapshots() {
		name := p.Definition.Name
		for _, inst := range p.Instances {
			if status := instanceStatus(p, inst); wanted.has(name) || wanted.has(status.Label()) {
				reply.Processes = append(reply.Processes, status)
			}
		}
		if p.Definition.Launch.Worker && wanted.has(name) {
			load := s.Hub.Load(name)
			reply.Workers = append(reply.Workers, WorkersStatus{name, load.Capacity, load.Running, load.Queued})
		}
	}
	return reply, needInstances(r.Names, reply.Processes)
}

// needInstances keeps a wrong index from being answered with "nothing is failing".
func needInstances(names []string, found []InstanceStatus) error {
	labels := map[string]bool{}
	for _, inst := range found {
		labels[inst.Label()] = true
	}
	for _, name := range names {
		if strings.Contains(name, "/") && !labels[name] {
			return errNoInstance(name)
		}
	}
	return nil
}
