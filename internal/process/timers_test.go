package process_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/scheduler"
	"github.com/scheduld/scheduld/scheduler/clocktest"
)

var midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A worker is played by the test, over a real channel and on fake time.
type worker struct {
	*clocktest.Time
	t       *testing.T
	peer    *ipc.Peer
	channel *os.File
	lines   *bufio.Reader
}

func newWorker(t *testing.T) *worker {
	t.Parallel()
	w := &worker{Time: clocktest.New(midnight), t: t}
	clock := testkit.Must(scheduler.New(scheduler.Options{Wall: w.Wall, Monotonic: w.Monotonic}))
	hub := ipc.NewHub(func(p ipc.Problem) { t.Error(p.Err) })
	process.ServeTimers(hub, clock)
	hub.Expect("w", []bool{true})
	var err error
	if w.peer, w.channel, err = hub.Attach(ipc.Address{Process: "w"}, 0); err != nil {
		t.Fatal(err)
	}
	w.lines = bufio.NewReader(w.channel)
	t.Cleanup(func() {
		defer func() { w.channel.Close(); hub.Close(); clock.Close() }()
		w.peer.Close()
		testkit.Eventually(t, "its timers to end with it", func() bool { return !w.Wall.Armed() && !w.Monotonic.Armed() })
	})
	return w
}

type message struct {
	Op            string
	Timer, Missed int
	Slot          time.Time
	Error         ipc.Error
}

func (w *worker) next() (m message) {
	w.t.Helper()
	if line := testkit.Must(w.lines.ReadBytes('\n')); json.Unmarshal(line, &m) != nil {
		w.t.Fatalf("got %q", line)
	}
	return m
}

// ask expects the next line to be the reply, with that error code or none.
func (w *worker) ask(code, format string, args ...any) {
	w.t.Helper()
	fmt.Fprintf(w.channel, format+"\n", args...)
	if m := w.next(); m.Op != "reply" || m.Error.Code != code {
		w.t.Fatalf("%s: got %+v, want a reply with the code %q", format, m, code)
	}
}

func (w *worker) expectFiring(timer int, slot time.Duration, missed int) {
	w.t.Helper()
	if m := w.next(); m.Timer != timer || m.Slot.Sub(midnight) != slot || m.Missed != missed {
		w.t.Fatalf("got %+v, want timer %d at %v with %d missed", m, timer, slot, missed)
	}
}

func (w *worker) expectNoFiring() {
	w.t.Helper()
	w.ask("", `{"op":"clear","id":"probe","timer":"none"}`)
}

func TestTimersKeepTheirSlotsUntilCleared(t *testing.T) {
	w := newWorker(t)
	w.Advance(500 * time.Millisecond)
	w.ask("", `{"op":"tick","id":1,"every":"2s"}`)
	w.ask("", `{"op":"after","id":2,"delay":"3s"}`)
	w.Advance(2 * time.Second)
	w.expectFiring(1, 2*time.Second, 0)
	w.Advance(time.Second)
	w.expectFiring(2, 3500*time.Millisecond, 0)
	w.ask("", `{"op":"clear","id":3,"timer":1}`)
	w.Advance(time.Hour)
	w.expectNoFiring()
}

func TestFiringsAreMergedWhileTheLastIsUnread(t *testing.T) {
	w := newWorker(t)
	w.ask("", `{"op":"tick","id":1,"every":"1s"}`)
	w.ask("", `{"op":"tick","id":2,"every":"3s"}`)
	w.Advance(10 * time.Second)
	w.expectFiring(1, time.Second, 0)
	w.expectFiring(2, 3*time.Second, 0)
	w.Advance(500 * time.Millisecond)
	w.expectFiring(1, 10*time.Second, 8)
	w.expectFiring(2, 9*time.Second, 1)
	w.expectNoFiring()
}

func TestDrainingWorkerGetsNoFiring(t *testing.T) {
	w := newWorker(t)
	w.ask("", `{"op":"tick","id":1,"every":"1s"}`)
	if err := w.peer.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.Advance(time.Minute)
	w.expectNoFiring()
}

func TestBadTimersAreRefused(t *testing.T) {
	w := newWorker(t)
	w.ask("", `{"op":"tick","id":1,"every":"1s"}`)
	for _, line := range []string{
		`{"op":"after","id":1,"delay":"1s"}`, `{"op":"tick","id":2}`, `{"op":"tick","id":2,"every":"1us"}`,
		`{"op":"after","id":2,"delay":"-1s"}`, `{"op":"after","id":2,"delay":3}`, `{"op":"clear","id":2}`,
	} {
		w.ask(ipc.CodeBadMessage, "%s", line)
	}
}

func TestTimersAreLimitedInNumber(t *testing.T) {
	w := newWorker(t)
	const line = `{"op":"after","id":%d,"delay":"1h"}`
	var all []byte
	for id := range process.MaxTimers {
		all = fmt.Appendf(all, line+"\n", id)
	}
	testkit.Must(w.channel.Write(all))
	for range process.MaxTimers {
		if reply := testkit.Must(w.lines.ReadString('\n')); strings.Contains(reply, "error") {
			t.Fatal(reply)
		}
	}
	w.ask(ipc.CodeLimit, line, -1)
	w.ask("", `{"op":"clear","id":-1,"timer":0}`)
	w.ask("", line, -1)
}

func TestTimersAreLimitedInData(t *testing.T) {
	w := newWorker(t)
	const line = `{"op":"after","id":%d,"delay":"1h","data":"%s"}`
	half := strings.Repeat("x", process.MaxTimerData/2)
	w.ask("", line, 1, half)
	w.ask(ipc.CodeLimit, line, 2, half)
	w.ask("", `{"op":"clear","id":3,"timer":1}`)
	w.ask("", line, 2, half)
}
