package process

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/supervisor"
)

const (
	// hangUpGrace is how long a worker that closed its channel has to exit by itself.
	hangUpGrace = time.Second
	// outputGrace is how long an exit's report waits for the child's last lines.
	outputGrace = 100 * time.Millisecond
	// maxExitWait is how long the stop signal is delayed for a worker that may still be handling messages.
	maxExitWait = 30 * time.Second
)

// A life is one process of an instance, from its start until its tree is gone.
type life struct {
	opts   *Options
	source event.Source
	launch *Launch
	// hasSiblings says that other instances run the same probes.
	hasSiblings bool
	stop        chan string // takes the owner's reason, once
	// report runs a function in the owner's goroutine, unless this life is over.
	report func(func(*owner, *instance))

	child *supervisor.Child
	peer  *ipc.Peer // nil unless it is a worker

	announceOnce sync.Once
}

// An ending is how a life ended.
type ending struct {
	supervisor.Ending
	// recycled says why it was replaced, though it did nothing wrong.
	recycled          string
	startErr, stopErr error
}

func (o *owner) beginLife(inst *instance) *life {
	l := &life{opts: o.opts, source: o.source(inst), launch: inst.launch, hasSiblings: o.count > 1, stop: make(chan string, 1)}
	l.report = func(handle func(*owner, *instance)) {
		o.tell(func() {
			if inst.life == l {
				handle(o, inst)
			}
		})
	}
	go l.begin()
	return l
}

func (l *life) begin() {
	report := func(end ending) { l.report(func(o *owner, inst *instance) { o.onEnded(inst, end) }) }
	if err := l.start(); err != nil {
		report(ending{startErr: err, Fault: "cannot start: " + err.Error()})
		return
	}
	child := l.child
	l.opts.Bus.Emit(l.source, event.ProcessStarted{PID: event.PID(child.PID())})
	l.report(func(_ *owner, inst *instance) {
		inst.child, inst.PID, inst.Started = child, child.PID(), child.Started()
	})
	// The long wait gets a new goroutine, as this one's stack has grown fourfold.
	go func() { report(l.live()) }()
}

func (l *life) live() (end ending) {
	child := l.child
	reason, fault := l.watch()
	if end.Uptime = time.Since(child.Started()); fault {
		end.Fault = reason
	} else {
		end.recycled = reason
	}
	end.stopErr = l.finish(reason)

	select {
	case <-child.Exited():
		end.Exit = child.Wait()
	default:
		end.Exit = supervisor.Exit{Signal: syscall.SIGKILL} // stopErr says that it is stuck
	}
	if l.peer != nil && end.Exit != (supervisor.Exit{}) {
		l.peer.ReportAbnormalExit(fmt.Sprintf("its process ended abnormally (%s)", end.Exit))
	}
	flushed := make(chan struct{})
	go func() { child.Flush(); close(flushed) }()
	select {
	case <-flushed:
	case <-time.After(outputGrace):
	}
	return end
}

func (l *life) identity() []string {
	return []string{"SCHEDULD_PROCESS=" + l.source.Process, "SCHEDULD_INSTANCE=" + strconv.Itoa(l.source.Instance)}
}

func (l *life) start() (err error) {
	var files []*os.File
	if l.launch.Worker {
		var channel *os.File
		if l.peer, channel, err = l.opts.Hub.Attach(ipc.Address{Process: l.source.Process, Instance: l.source.Instance}, l.launch.MaxTasks); err != nil {
			return err
		}
		defer channel.Close()
		files = append(files, channel)
	}
	l.child, err = l.opts.Spawner.StartChunked(l.launch.Command.WithEnv(l.identity()...), l.opts.Bus.Chunks(l.source), files...)
	if err != nil && l.peer != nil {
		l.peer.Close()
	}
	return err
}

// watch returns why the process has to be stopped, or nothing if it has exited.
func (l *life) watch() (reason string, fault bool) {
	faults, stopMonitor := l.monitor()
	defer stopMonitor()
	var retired <-chan ipc.Retirement
	if l.peer != nil {
		retired = l.peer.Retired()
	}
	select {
	case <-l.child.Exited():
		return "", false
	case reason := <-l.stop:
		return reason, false
	case err := <-faults:
		return err.Error(), true
	case r := <-retired:
		if !r.Fault && l.launch.Ready == nil {
			l.report((*owner).onReady) // it took a task, perhaps before the monitor saw it ready
		}
		if !r.Fault {
			return l.waitForTasks(r.Reason, faults)
		}
		if r.HungUp {
			select {
			case <-l.child.Exited():
				return "", false
			case <-time.After(hangUpGrace):
			}
		}
		return r.Reason, r.Fault
	}
}

// waitForTasks lets a retired worker finish its tasks, which have timeouts of their own,
// before the stop timeout begins. A stop request or a fault ends the wait.
func (l *life) waitForTasks(retirementReason string, faults <-chan error) (reason string, fault bool) {
	l.announceStop(retirementReason)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		_ = l.peer.WaitForTasks(ctx) // it fails only after this function has returned
	}()
	select {
	case <-finished:
	case <-l.child.Exited():
	case <-l.stop:
	case err := <-faults:
		return err.Error(), true
	}
	return retirementReason, false
}

// announceStop takes effect once.
func (l *life) announceStop(reason string) {
	l.announceOnce.Do(func() {
		l.opts.Bus.Emit(l.source, event.ProcessStopping{PID: event.PID(l.child.PID()), Reason: reason})
		l.report(func(o *owner, inst *instance) { o.feed(inst, leaving, "") })
	})
}

// finish drains a worker, closes its channel and ends its tree, all within the stop timeout.
func (l *life) finish(reason string) error {
	opts := l.launch.Stop
	startedAt := time.Now()
	deadline := startedAt.Add(opts.Timeout)
	if reason == "" {
		defer time.AfterFunc(outputGrace, func() { l.announceStop("it has exited, and what it left behind has not") }).Stop()
	} else {
		if l.peer != nil {
			l.peer.BeginDrain()
		}
		l.announceStop(reason)
	}
	if l.peer != nil {
		if reason != "" {
			l.drain(deadline)
		}
		l.peer.Close()
		if l.peer.MayBeHandlingMessages() {
			l.waitForExit(min(ipc.GetWorkTimeout(opts.Timeout)-time.Since(startedAt), maxExitWait))
		}
	}
	opts.Timeout = time.Until(deadline)
	return l.child.Stop(opts)
}

func (l *life) waitForExit(timeout time.Duration) {
	select {
	case <-l.child.Exited():
	case <-time.After(timeout):
	}
}

func (l *life) drain(deadline time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	go func() {
		// A grandchild may hold the channel open after the worker has died.
		select {
		case <-l.child.Exited():
			cancel()
		case <-ctx.Done():
		}
	}()
	_ = l.peer.Drain(ctx) // tasks that it cuts short are each answered with an error
}
