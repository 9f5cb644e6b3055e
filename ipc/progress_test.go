package ipc_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/ipc"
)

func (h *testHub) attachReportingWorker(concurrency int) *wire {
	w := h.attach(0, 0)
	w.say(`{"op":"ready","concurrency":%d,"progress":true}`, concurrency)
	w.expect("progress", "")
	return w
}

// sendMessages sends one message from each of senders, with its index from 1 as data.
func (h *testHub) sendMessages(senders ...string) {
	for i, sender := range senders {
		if err := h.Send(sender, "w/0", json.RawMessage(fmt.Sprint(i+1))); err != nil {
			h.t.Fatal(err)
		}
	}
}

func TestHubHandsOverOnlyMessagesThatCannotHaveStarted(t *testing.T) {
	for name, c := range map[string]struct {
		report, problem string
		expected        []string
	}{
		"queued behind a sender": {`"received":4,"waiting":[3],"running":1`, "up to 1 message ", []string{"3", "5", "6"}},
		"covered by credit":      {`"received":2,"running":1,"credit":1`, "up to 3 messages", []string{"5", "6"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, 1)
			w := h.attachReportingWorker(1)
			h.sendMessages("a", "b", "a", "b", "a", "b")
			w.say(`{"op":"progress",%s}`, c.report)
			w.Close()
			h.awaitProblem("w/0", c.problem)
			if err := h.Send("a", "w/0", json.RawMessage("7")); err != nil {
				t.Fatal(err)
			}
			successor := h.ready(0, 1)
			for _, data := range append(c.expected, "7") {
				successor.expect("message", data)
			}
		})
	}
}

func TestHubReportsHandoverWithoutSuccessor(t *testing.T) {
	h := newHub(t, 1)
	w := h.attachReportingWorker(1)
	h.sendMessages("a", "a", "a")
	w.Close()
	h.Forget("w")
	h.awaitProblem("w/0", "dropped 3 messages")
}

func TestHubRejectsInvalidProgressReports(t *testing.T) {
	h := newHub(t, 2)
	w, withoutProgress := h.attachReportingWorker(1), h.ready(1, 1)
	for _, fields := range []string{`"received":1`, `"waiting":[0]`, `"waiting":[1]`, `"credit":-1`, `"running":"x"`} {
		w.say(`{"op":"progress","id":1,%s}`, fields)
		w.expectCode(ipc.CodeBadMessage)
	}
	withoutProgress.say(`{"op":"progress","id":1}`)
	withoutProgress.expectCode(ipc.CodeBadMessage)
}

func TestHubKeepsWorkerWhoseCancelledTaskEnds(t *testing.T) {
	h := newHub(t, 1)
	w := h.attachReportingWorker(2)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled, sibling := h.task(ctx, anyWorker("1")), h.task(t.Context(), anyWorker("2"))
	first, second := w.expect("task", "1"), w.expect("task", "2")
	cancel()
	testkit.Receive(t, cancelled)
	w.expect("progress", "")
	next := h.task(t.Context(), anyWorker("3"))
	w.sync() // it gets no task until it has responded
	w.say(`{"op":"progress"}`)
	w.echo("3")
	testkit.Receive(t, next)
	w.say(`{"op":"reply","id":%s}`, first.ID)
	w.say(`{"op":"reply","id":%s}`, second.ID)
	testkit.Receive(t, sibling)
	w.sync()
	if len(w.Retired()) > 0 {
		t.Error("the worker was retired, although all its tasks ended")
	}
}

func TestHubGivesQueuedTaskItsWholeTimeoutBeforeRetiringWorker(t *testing.T) {
	const timeout = time.Second
	h := newHub(t, 1)
	w := h.ready(0, 1)
	h.task(t.Context(), anyWorker("1"))
	queued := h.task(t.Context(), ipc.Task{To: "w", Data: []byte("2"), Timeout: timeout})
	h.expectCode(h.task(t.Context(), ipc.Task{To: "w", Timeout: timeout / 4}), ipc.CodeTimeout)
	startedAt := time.Now()
	w.echo("1")
	w.expect("task", "2")
	h.expectCode(queued, ipc.CodeTimeout)
	testkit.Receive(t, w.Retired())
	if runTime := time.Since(startedAt); runTime < timeout {
		t.Errorf("the worker was retired after %v, before the timeout of %v", runTime, timeout)
	}
}

func TestHubSkipsQueuedTaskThatCannotFinishInTime(t *testing.T) {
	const runTime = time.Second
	h := newHub(t, 1)
	h.task(t.Context(), anyWorker("1"))
	tooLate := h.task(t.Context(), ipc.Task{To: "w", Data: []byte("2"), Timeout: runTime * 3 / 2})
	h.task(t.Context(), anyWorker("3"))
	w := h.ready(0, 1)
	h.expectCode(h.task(t.Context(), ipc.Task{To: "w", Timeout: runTime}), ipc.CodeTimeout)
	w.echo("1")
	w.echo("3")
	h.expectCode(tooLate, ipc.CodeTimeout)
}
