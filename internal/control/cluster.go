package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/scheduld/scheduld/internal/cluster"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs/batch"
)

// ClusterStatus is what this host knows of the others.
type ClusterStatus struct {
	Name  string         `json:"name"`
	Nodes []cluster.Node `json:"nodes"`
	// Error says why the database could not be asked. The status is then this host's alone.
	Error string `json:"error,omitempty"`
}

// addCluster makes the statuses of shared jobs those of all hosts.
func (s *Server) addCluster(ctx context.Context, jobs []JobStatus) *ClusterStatus {
	if s.Cluster == nil {
		return nil
	}
	current := s.Current()
	status := &ClusterStatus{Name: current.Cluster.Name, Nodes: append([]cluster.Node{}, s.Cluster.View().Nodes...)}
	only := ""
	if len(jobs) == 1 {
		only = jobs[0].Name
	}
	all, err := s.activity(ctx, only)
	if err != nil {
		status.Error = err.Error()
		return status
	}
	for i := range jobs {
		if defined := current.Job(jobs[i].Name); defined != nil && defined.Shared {
			jobs[i].adopt(all[defined.Name])
		}
	}
	return status
}

// activity does not wait out a database that hangs.
func (s *Server) activity(ctx context.Context, job string) (map[string]cluster.Activity, error) {
	var all map[string]cluster.Activity
	err, done := s.Cluster.Trouble(), make(chan struct{})
	if err != nil {
		return nil, err
	}
	go func() { defer close(done); all, err = s.Cluster.Activity(ctx, job) }()
	if !store.Await(done, store.Patience) {
		return nil, errors.New("the cluster's database does not answer")
	}
	return all, err
}

// adopt replaces this host's runs with those of the whole cluster.
func (j *JobStatus) adopt(a cluster.Activity) {
	j.Running, j.Queued = j.Running[:0], false
	for _, open := range a.Open {
		if j.Queued = j.Queued || open.Queued; !open.Queued {
			j.Running = append(j.Running, activeRun(open.Run))
		}
	}
	if a.Last != nil {
		j.Last = lastRun(*a.Last)
	}
	j.LastSuccess = cmp.Or(optional(a.LastSuccess), j.LastSuccess)
	j.settle()
}

// Follow puts in force the pauses and throttles that other hosts were given.
func (s *Server) Follow(view *cluster.View) {
	s.steering.Lock()
	defer s.steering.Unlock()
	if s.sharePauses(context.Background()) != nil || view.Began.Before(s.steeredAt) {
		return // the view may not show what this host has just done
	}
	known := s.State.All(store.SharedPause)
	for job, by := range view.Notes[cluster.Pause] {
		if s.Foreground != "" && view.First {
			// A run that is asked for during a pause goes ahead.
			s.State.Set(store.SharedPause, job, store.Mark{At: time.Now(), Note: by})
		} else if known[job].Note != by {
			s.applyPause(store.SharedPause, job, by, event.Info("job.paused", "%s", by))
		}
		delete(known, job)
	}
	for job := range known {
		s.applyPause(store.SharedPause, job, "", event.Info("job.resumed", "on another host"))
	}
	for _, job := range s.Current().Jobs {
		if job.Batch != nil && job.Shared {
			s.Batches.Control(job.Name).Throttle(decodeOverride(view.Notes[cluster.Throttle][job.Name]))
		}
	}
}

// sharePauses hands the cluster those that only this host knows of: new ones, and any from before it joined.
func (s *Server) sharePauses(ctx context.Context) error {
	for job, mark := range s.State.All(store.Pause) {
		if err := s.Cluster.Update(ctx, cluster.Pause, job, func(string) string { return mark.Note }); err != nil {
			return err
		}
		s.State.Set(store.SharedPause, job, mark)
		s.State.Set(store.Pause, job, store.Mark{})
		s.steeredAt = time.Now()
	}
	return nil
}

func decodeOverride(note string) (o batch.Override) {
	_ = json.Unmarshal([]byte(note), &o) // no note overrides nothing
	return o
}

// shareThrottle returns what is in force for all hosts after the change.
func (s *Server) shareThrottle(ctx context.Context, job string, change func(batch.Override) batch.Override) (now batch.Override, err error) {
	err = s.Cluster.Update(ctx, cluster.Throttle, job, func(note string) string {
		if now = change(decodeOverride(note)); now == (batch.Override{}) {
			return ""
		}
		encoded, _ := json.Marshal(now) // numbers always encode
		return string(encoded)
	})
	s.steeredAt = time.Now()
	return now, err
}
