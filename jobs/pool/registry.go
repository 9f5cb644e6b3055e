package pool

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// A Registry holds pools by name. The zero value is empty and usable, and it is
// safe for concurrent use.
type Registry struct {
	mu      sync.Mutex
	current map[string]*entry
	// budgets outlive a pool while it drains, so that its successor shares its limit.
	budgets  map[string]*budget
	closed   bool
	draining sync.WaitGroup
}

type entry struct {
	pool  *Pool
	users sync.WaitGroup
}

// Apply makes these the registry's pools, or returns an error and changes nothing.
// An unchanged pool keeps its connections. One that changed or is gone serves
// those who are using it, and is then closed; until then it and its successor
// together stay within the new size. Apply does not wait.
func (r *Registry) Apply(configs []Config) error {
	servers := map[string]server{}
	for _, config := range configs {
		s, err := config.server()
		if _, twice := servers[config.Name]; twice {
			err = errors.New("defined twice")
		}
		if err != nil {
			return fmt.Errorf("pool %s: %w", config.Name, err)
		}
		servers[config.Name] = s
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return ErrClosed
	}
	old := r.current
	r.current = map[string]*entry{}
	for _, config := range configs {
		if e := old[config.Name]; e != nil && e.pool.config == config.WithDefaults() {
			r.current[config.Name] = e
			delete(old, config.Name)
		} else {
			r.current[config.Name] = &entry{pool: newPool(config, servers[config.Name], r.budgetOf(config.Name))}
		}
	}
	r.drain(old)
	return nil
}

func (r *Registry) budgetOf(name string) *budget {
	if r.budgets == nil {
		r.budgets = map[string]*budget{}
	}
	if r.budgets[name] == nil {
		r.budgets[name] = newBudget()
	}
	return r.budgets[name]
}

func (r *Registry) drain(entries map[string]*entry) {
	for name, e := range entries {
		r.draining.Go(func() {
			e.pool.closeIdle()
			e.users.Wait()
			e.pool.Close()
			r.mu.Lock()
			defer r.mu.Unlock()
			if b := r.budgets[name]; b != nil && len(b.members()) == 0 {
				delete(r.budgets, name)
			}
		})
	}
}

// Use returns the pool of that name, which stays open until release is called.
func (r *Registry) Use(name string) (p *Pool, release func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.current[name]
	switch {
	case r.closed:
		return nil, nil, fmt.Errorf("pool %s: %w", name, ErrClosed)
	case e == nil:
		return nil, nil, fmt.Errorf("there is no pool named %q", name)
	}
	e.users.Add(1)
	return e.pool, sync.OnceFunc(e.users.Done), nil
}

// Snapshots returns one for each name, in order.
func (r *Registry) Snapshots() []Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	var snapshots []Snapshot
	for _, name := range slices.Sorted(maps.Keys(r.budgets)) {
		if pools := r.budgets[name].members(); len(pools) > 0 {
			snapshot := pools[len(pools)-1].Snapshot()
			snapshot.Draining = r.current[name] == nil
			snapshots = append(snapshots, snapshot)
		}
	}
	return snapshots
}

// Close waits until every pool has been released and closed.
func (r *Registry) Close() {
	r.mu.Lock()
	r.drain(r.current)
	r.current, r.closed = nil, true
	r.mu.Unlock()
	r.draining.Wait()
}
