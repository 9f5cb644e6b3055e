package process_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/supervisor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A census follows the events, and objects if one place ever has two processes.
type census struct {
	t     *testing.T
	mu    sync.Mutex
	alive map[string]bool
}

func (c *census) Event(e event.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e.Detail.(type) {
	case event.ProcessStarted:
		if c.alive[e.Label()] {
			c.t.Errorf("%s started beside its predecessor", e.Label())
		}
		c.alive[e.Label()] = true
	case event.ProcessExited:
		delete(c.alive, e.Label())
	}
}

var names = []string{"a", "b", "c", "d"}

func healthy(name string) *process.Definition {
	def := &process.Definition{Name: name, Count: 2, Autostart: true, Restart: supervisor.DefaultRestartPolicy(), Launch: &process.Launch{
		Command: supervisor.Command{Args: []string{"sleep", "600"}},
		Stop:    supervisor.StopOptions{Timeout: time.Second}, StartTime: 5 * time.Millisecond, StartTimeout: testkit.Patience,
	}}
	def.Restart.BackoffMin, def.Restart.BackoffMax = 10*time.Millisecond, 100*time.Millisecond
	return def
}

func randomDefinitions(random *rand.Rand) (defs []*process.Definition) {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	for _, name := range names {
		def := healthy(name)
		def.Count, def.Autostart, def.RestartOnReload = random.IntN(4), !oneIn(6), oneIn(6)
		for _, earlier := range defs {
			if oneIn(3) {
				def.Needs = append(def.Needs, earlier.Name)
			}
		}
		switch launch := def.Launch; random.IntN(9) {
		case 0:
			continue
		case 1:
			launch.Command.Args, def.Restart.MaxRestarts = []string{"false"}, random.IntN(3)-1
		case 2:
			launch.Command.Args = []string{"./missing"}
		case 3:
			launch.Command.Args, def.Restart.When = []string{"true"}, supervisor.RestartNever
		case 4:
			launch.Command.Args, launch.Worker = []string{"sh", "-c", `echo '{"op":"ready"}' >&3; exec cat <&3`}, true
		case 5:
			launch.MaxAge = 20 * time.Millisecond
		}
		defs = append(defs, def)
	}
	return defs
}

// randomRequest returns what to wait for.
func randomRequest(ctx context.Context, set *process.Set, random *rand.Rand) func() error {
	name, count := names[random.IntN(len(names))], random.IntN(4)
	target := []string{name, fmt.Sprint(name, "/", count)}[random.IntN(2)]
	requests := []func() error{
		func() error { return set.Start(ctx, target) },
		func() error { return set.Stop(ctx, target) },
		func() error { return set.Restart(ctx, target) },
		func() error { return set.Scale(ctx, name, count) },
		func() error { return set.Signal(ctx, syscall.SIGKILL, target) },
	}
	if choice := random.IntN(len(requests) + 2); choice < len(requests) {
		return requests[choice]
	}
	change := set.Apply(randomDefinitions(random), func() {})
	return func() error { return change.Wait(ctx) }
}

func TestAnyMixOfRequestsIsAnsweredAndHeals(t *testing.T) {
	spawner := testkit.Must(supervisor.NewSpawner(supervisor.Options{AdoptOrphans: true}))
	defer spawner.Close(supervisor.StopOptions{})
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bus, seen := &event.Bus{}, &census{t: t, alive: map[string]bool{}}
			bus.Subscribe(seen)
			hub := ipc.NewHub(bus.Problem)
			defer hub.Close()
			set := process.NewSet(process.Options{Spawner: spawner, Hub: hub, Bus: bus})
			ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
			defer cancel()

			random := rand.New(rand.NewPCG(seed, 0))
			for range 25 {
				var burst sync.WaitGroup
				for range 1 + random.IntN(5) {
					wait := randomRequest(ctx, set, random)
					burst.Go(func() {
						if errors.Is(wait(), context.DeadlineExceeded) {
							t.Errorf("a request was never answered: %+v", set.Snapshots())
						}
					})
				}
				burst.Wait()
			}

			var mended []*process.Definition
			for _, name := range names {
				mended = append(mended, healthy(name))
			}
			_ = set.Apply(mended, func() {}).Wait(ctx) // the restart tells
			if err := set.Restart(ctx, names...); err != nil {
				t.Error(err)
			}
			for _, p := range set.Snapshots() {
				if slices.ContainsFunc(p.Instances, func(inst process.Instance) bool { return inst.State != process.Running || inst.Outdated }) {
					t.Errorf("%s has not healed: %+v", p.Definition.Name, p.Instances)
				}
			}
			if set.Shutdown(); len(seen.alive) > 0 {
				t.Errorf("these outlived the shutdown: %v", seen.alive)
			}
		})
	}
}
