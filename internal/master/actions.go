package master

import (
	"fmt"

	"github.com/scheduld/scheduld/internal/batches"
	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
)

// action joins what a job is to do with the parts that do it.
func (m *Master) action(job *config.Job) jobs.Action {
	single := m.singleAction(job)
	b := job.Batch
	if b == nil {
		return single
	}
	cell, _ := single.(action.Cell) // nil for SQL, which is part of the spec
	return batches.Action{Batches: m.batches, Batch: action.Batch{
		Spec: b.Spec, Cell: cell, Pools: &m.pools, Source: b.Source, Target: b.Target, Replicas: b.Replicas,
		Scheduled: job.When.Text != "", Progress: event.Jobs{Bus: &m.bus}.Progress,
	}}
}

func (m *Master) singleAction(job *config.Job) jobs.Action {
	switch a := job.Action.(type) {
	case config.CommandAction:
		return action.Command{Spawner: m.spawner, Command: a.Command, Chunks: event.Jobs{Bus: &m.bus}.Chunks}
	case config.WorkerAction:
		if a.Broadcast {
			return action.Broadcast{Hub: m.hub, To: a.To, Data: a.Data}
		}
		return action.Task{Hub: m.hub, To: a.To, Data: a.Data}
	case action.SQL:
		a.Pools = &m.pools
		return a
	case action.Redis:
		a.Pools = &m.pools
		return a
	case action.HTTP:
		return a
	}
	panic(fmt.Sprintf("master: no action for %T", job.Action))
}
