package process

import (
	"slices"
	"sync/atomic"

	"github.com/scheduld/scheduld/internal/event"
)

// An owner is the goroutine that holds the state of one process.
type owner struct {
	set      *Set
	opts     *Options
	inbox    chan func()
	poke     chan struct{} // a process that it is tied to has changed
	quit     chan struct{}
	snapshot atomic.Pointer[Snapshot]

	// The rest belongs to the goroutine.
	def       *Definition
	count     int
	enabled   bool        // new instances are started
	instances []*instance // beyond count, those that are on their way out
	needs     need
	expected  []bool // as the hub knows it
	roll      *roll
	waiters   []waiter
	acks      []chan struct{}

	retired    bool // it is no longer defined, or the daemon is stopping
	stopReason string
	closing    bool // it quits once nothing is alive
}

func startOwner(set *Set) *owner {
	o := &owner{set: set, opts: &set.opts, inbox: make(chan func()), poke: make(chan struct{}, 1), quit: make(chan struct{})}
	go o.loop()
	return o
}

func (o *owner) loop() {
	defer close(o.quit)
	for !o.closing || o.alive() {
		select {
		case handle := <-o.inbox:
			handle()
		case <-o.poke:
		}
		if o.def == nil {
			continue // a neighbour got its definition first
		}
		o.handleBurst()
		o.reconcile()
		o.publish()
		o.waiters = slices.DeleteFunc(o.waiters, waiter.answer)
		for _, ack := range o.acks {
			close(ack)
		}
		o.acks = nil
	}
}

// handleBurst lets many instances' news share one pass over all instances.
func (o *owner) handleBurst() {
	for range len(o.instances) {
		select {
		case handle := <-o.inbox:
			handle()
		default:
			return
		}
	}
}

// tell runs handle in the owner's goroutine, and reports false if that has quit.
func (o *owner) tell(handle func()) bool {
	select {
	case o.inbox <- handle:
		return true
	case <-o.quit:
		return false
	}
}

// wake has the owner look at its neighbours again. It never blocks.
func (o *owner) wake() {
	select {
	case o.poke <- struct{}{}:
	default:
	}
}

// ask is like tell, and waits until the snapshot shows the effect.
func (o *owner) ask(handle func()) {
	ack := make(chan struct{})
	told := o.tell(func() {
		handle()
		// Or the next request of a burst could want an instance back that never ended, and take it for a new one.
		o.stopUnwanted()
		o.acks = append(o.acks, ack)
	})
	if told {
		<-ack
	}
}

func (o *owner) alive() bool {
	return slices.ContainsFunc(o.instances, func(inst *instance) bool { return inst.State.Alive() })
}

func (o *owner) announce(detail event.Detail) {
	o.opts.Bus.Emit(event.Source{Process: o.def.Name, Instance: event.AllInstances}, detail)
}
