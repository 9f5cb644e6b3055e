package process

import (
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/supervisor"
)

func TestAStopAndAStartInOneBurstMakeANewProcess(t *testing.T) {
	spawner := testkit.Must(supervisor.NewSpawner(supervisor.Options{}))
	defer spawner.Close(supervisor.StopOptions{})
	bus := &event.Bus{}
	hub := ipc.NewHub(bus.Problem)
	defer hub.Close()
	set := NewSet(Options{Spawner: spawner, Hub: hub, Bus: bus})
	defer set.Shutdown()
	set.Apply([]*Definition{{Name: "a", Count: 1, Restart: supervisor.DefaultRestartPolicy(), Launch: &Launch{
		Command: supervisor.Command{Args: []string{"sleep", "600"}}, Stop: supervisor.StopOptions{Timeout: time.Second},
	}}}, func() {})
	if err := set.Start(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	before, _ := set.Snapshot("a")

	o, answers := set.roster.Load().owners["a"], make(chan error, 2)
	o.tell(func() {
		go func() { answers <- set.Stop(t.Context(), "a") }()
		(<-o.inbox)()
		go func() { answers <- set.Start(t.Context(), "a") }()
		for !o.instances[0].wanted {
			(<-o.inbox)()
		}
	})
	for range 2 {
		if err := <-answers; err != nil {
			t.Error(err)
		}
	}
	after, _ := set.Snapshot("a")
	if inst := after.Instances[0]; inst.State != Running || inst.PID == before.Instances[0].PID {
		t.Errorf("%+v followed %+v", inst, before.Instances[0])
	}
}

func TestARollHaltsOnlyIfItsInstanceCannotStartForWantOfANeed(t *testing.T) {
	for state, halts := range map[State]bool{Stopped: true, Waiting: true, Starting: false, Stopping: false} {
		current := &instance{State: state, wanted: true}
		r := &roll{current: current}
		o := &owner{
			opts: &Options{Bus: &event.Bus{}}, def: &Definition{Name: "web"},
			instances: []*instance{current}, needs: need{name: "db", availability: down}, roll: r,
		}
		if o.advanceRoll(); (r.err != nil) != halts {
			t.Errorf("with its instance %s, the roll's error is %v", state, r.err)
		}
	}
}
