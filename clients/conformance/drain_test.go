package conformance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/testkit"
)

const backlogSize = 200

// sleepFor stands for slow work, unless the file "skip-sleeps" exists.
func sleepFor(seconds float64) step { return step{Do: "sleep", Seconds: seconds} }

// buildDrainConfig declares w, with a pool and extraKeys, and the process sender.
func (c client) buildDrainConfig(stopTimeout, extraKeys string) string {
	return strings.Replace(c.config(1), `"2m"`, strconv.Quote(stopTimeout), 1) + extraKeys +
		fmt.Sprintf("\npools = [\"db\"]\n[pool.db]\nurl = \"sqlite:test.db\"\n[process.sender]\nworker = true\ncommand = %s\n", toJSON(c.command))
}

// sendBacklog has the process sender send w/0 count messages, which each run work and then print their index.
func (s site) sendBacklog(count int, work ...step) {
	s.T.Helper()
	var sends []step
	for index := range count {
		sends = append(sends, doTo("send", "w/0", inTurn(append(slices.Clone(work), do("print", fmt.Sprint("handled ", index)))...)))
	}
	s.ask("sender", inTurn(sends...))
}

// restartWithoutSleeps restarts w, and lets the successor handle its messages at full speed.
func (s site) restartWithoutSleeps() {
	s.T.Helper()
	s.Run("restart", "w")
	s.Write("skip-sleeps", "")
}

func (s site) getHandledIndexes() (indexes []int) {
	for _, e := range s.Events("output", "stream=stdout", "line~handled ") {
		indexes = append(indexes, testkit.Must(strconv.Atoi(strings.TrimPrefix(e.Text("line"), "handled "))))
	}
	return indexes
}

// expectHandledInOrder expects exactly the indexes from 0 to count-1.
func (s site) expectHandledInOrder(count int) {
	s.T.Helper()
	indexes := s.getHandledIndexes()
	for position, index := range indexes {
		if index != position {
			s.T.Fatalf("message %d was handled at position %d: %v", index, position, indexes)
		}
	}
	if len(indexes) != count {
		s.T.Errorf("%d messages were handled, expected %d", len(indexes), count)
	}
}

func (s site) countReportedMessages() (count int) {
	for _, e := range s.Events("worker.problem") {
		count += e.Int("count")
	}
	return count
}

func TestDrainHandlesEveryMessageInOrder(t *testing.T) {
	for cause, stopWorker := range map[string]func(client, site){
		"restart":    func(_ client, s site) { s.Begin("restart", "w") },
		"scale down": func(_ client, s site) { s.Begin("scale", "w", "0") },
		"shutdown":   func(_ client, s site) { s.Signal(syscall.SIGTERM) },
		"max_tasks":  func(_ client, s site) { s.Begin("task", "w", string(toJSON(do("echo", 1)))) },
		"reload": func(c client, s site) {
			s.Write("scheduld.toml", c.buildDrainConfig("2m", "env.VERSION = 2"))
			s.Signal(syscall.SIGHUP)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			forEachClient(t, func(c client) {
				s := c.serveConfig(2, c.buildDrainConfig("2m", "max_tasks = 1"))
				s.ask("sender", doTo("send", "w/0", do("await", "gate")))
				s.sendBacklog(backlogSize, query("SELECT 1"))
				stopWorker(c, s)
				s.Await("process.stopping", "process=w")
				s.Write("gate", "")
				s.AwaitN(backlogSize, "output", "line~handled ")
				s.Await("process.exited", "process=w")
				s.expectHandledInOrder(backlogSize)
				s.ExpectNone("worker.problem")
			})
		})
	}
}

func TestDrainHandsBacklogBeyondStopTimeoutToSuccessor(t *testing.T) {
	for name, work := range map[string][]step{"with queries": {sleepFor(0.02), query("SELECT 1")}, "without calls": {sleepFor(0.02)}} {
		t.Run(name, func(t *testing.T) {
			forEachClient(t, func(c client) {
				s := c.serveConfig(2, c.buildDrainConfig("3s", ""))
				s.sendBacklog(backlogSize, work...)
				s.restartWithoutSleeps()
				s.AwaitN(backlogSize, "output", "line~handled ")
				s.Stop()
				s.expectHandledInOrder(backlogSize)
				s.ExpectNone("worker.problem")
			})
		})
	}
}

func TestDrainFinishesTaskQueuedBehindBacklog(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.buildDrainConfig("3s", ""))
		s.sendBacklog(backlogSize, sleepFor(0.025), query("SELECT 1"))
		s.tellFirst(do("note", "before the task"))
		task := s.Begin("task", "w", string(toJSON(notes)))
		testkit.Eventually(c.T, "the task to be dispatched", func() bool { return len(task) > 0 || s.Status("w").Workers[0].Running > 0 })
		s.restartWithoutSleeps()
		s.expectJSON(s.succeeded(testkit.Receive(c.T, task)), `["before the task"]`)
		s.AwaitN(backlogSize, "output", "line~handled ")
		s.Stop()
		s.expectHandledInOrder(backlogSize)
		s.ExpectNone("worker.problem")
	})
}

func TestTermFromOutsideLeavesQueuedMessagesToSuccessor(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.buildDrainConfig("2m", ""))
		s.ask("sender", doTo("send", "w/0", inTurn(do("await", "gate"), sleepFor(0.2))))
		s.sendBacklog(backlogSize, query("SELECT 1"))
		s.awaitLine("awaiting gate")
		s.Run("signal", "w", "TERM")
		s.Write("gate", "")
		s.AwaitN(backlogSize, "output", "line~handled ")
		s.Stop()
		s.expectHandledInOrder(backlogSize)
		s.ExpectNone("worker.problem")
	})
}

func TestDrainHandsOverBacklogBeyondReadAhead(t *testing.T) {
	forEachClient(t, func(c client) {
		const count = 50
		s := c.serveConfig(2, c.buildDrainConfig("3s", ""))
		s.sendBacklog(count, step{Do: "sleep", Seconds: 0.1, SQL: strings.Repeat("x", 150<<10)})
		s.restartWithoutSleeps()
		s.AwaitN(count, "output", "line~handled ")
		s.Stop()
		s.expectHandledInOrder(count)
		s.ExpectNone("output", "line~handler failed")
	})
}

func TestDrainInterruptsSynchronousNodeHandlers(t *testing.T) {
	forEachClient(t, func(c client) {
		const count = 6
		s := c.serveConfig(2, c.buildDrainConfig("2m", ""))
		s.ask("sender", step{Do: "flood", To: "w/0", Count: count, Value: toJSON(step{Do: "block", Seconds: 0.5})})
		s.Run("restart", "w")
		s.Await("process.exited", "process=w")
		// The successor is still busy with the messages that its predecessor did not start.
		s.expect("sender", do("catch", within(0.2, doTo("task", "w/0", do("echo", nil)))), `"timeout"`)
		s.Stop()
		s.ExpectNone("worker.problem")
	}, "node")
}

func TestDrainCountsMessagesThatShutdownDrops(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.buildDrainConfig("3s", ""))
		s.sendBacklog(backlogSize, sleepFor(0.03), query("SELECT 1"))
		s.Stop()
		droppedCount := s.Await("worker.problem", "code=not_running", "error~dropped").Int("count")
		if droppedCount == 0 || droppedCount == backlogSize {
			c.Errorf("%d of %d messages were dropped", droppedCount, backlogSize)
		}
		s.expectHandledInOrder(backlogSize - s.countReportedMessages())
	})
}

func TestDrainWaitsForTimerHandler(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.buildDrainConfig("2m", ""))
		s.ask("w", do("after", inTurn(do("await", "gate"), query("SELECT 1"), do("print", "timer finished"))))
		s.awaitLine("awaiting gate")
		s.Begin("restart", "w")
		s.Await("process.stopping")
		s.Write("gate", "")
		s.awaitLine("timer finished")
	})
}

func TestCrashLosesOnlyTheRunningMessage(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.buildDrainConfig("2m", ""))
		s.ask("sender", doTo("send", "w/0", inTurn(query("SELECT 1"), do("await", "never"))))
		s.sendBacklog(backlogSize)
		s.awaitLine("awaiting never")
		s.Run("signal", "w", "KILL")
		s.AwaitN(backlogSize, "output", "line~handled ")
		s.Stop()
		s.expectHandledInOrder(backlogSize)
		s.Await("worker.problem", "code=worker_died", "count=1")
		if count := len(s.Events("output", "line=awaiting never")); count != 1 || s.countReportedMessages() != 1 {
			c.Errorf("the interrupted message started %d times, and %d messages were reported", count, s.countReportedMessages())
		}
	})
}

func TestCrashAtFullRateRepeatsNoMessageAndReportsEachLoss(t *testing.T) {
	forEachClient(t, func(c client) {
		const count = 3000
		s := c.serveConfig(2, c.buildDrainConfig("2m", ""))
		var sends []step
		for index := range count {
			if index == count/3 {
				sends = append(sends, doTo("send", "w/0", do("crash", nil)))
			}
			sends = append(sends, doTo("send", "w/0", do("print", fmt.Sprint("handled ", index))))
		}
		s.ask("sender", inTurn(sends...))
		s.AwaitN(2, "process.ready", "process=w")
		s.Stop()
		indexes := s.getHandledIndexes()
		if !slices.IsSorted(indexes) || len(slices.Compact(slices.Clone(indexes))) != len(indexes) {
			c.Errorf("messages were repeated or reordered: %v", indexes)
		}
		if lostCount := count + 1 - len(indexes); lostCount > s.countReportedMessages() {
			c.Errorf("%d messages were lost, but %d were reported", lostCount, s.countReportedMessages())
		}
	})
}

func TestTimeoutKeepsMessagesBehindBlockedTask(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.buildDrainConfig("2m", ""))
		s.tellFirst(do("echo", nil))
		wait := s.start(inTurn(do("print", "blocking"), do("spin", nil)), "task", "--timeout", "2s", "w")
		s.awaitLine("blocking")
		s.sendBacklog(backlogSize, query("SELECT 1"))
		if result := wait(); result.Code != 1 {
			c.Fatalf("got %+v, expected a timeout", result)
		}
		s.Await("process.exited", "reason~timed out")
		s.AwaitN(backlogSize, "output", "line~handled ")
		s.Stop()
		s.expectHandledInOrder(backlogSize)
		s.ExpectNone("worker.problem")
	})
}

func TestTimeoutBehindMessageBacklogKeepsWorker(t *testing.T) {
	forEachClient(t, func(c client) {
		const count = 30
		s := c.serveConfig(2, c.buildDrainConfig("2m", ""))
		s.sendBacklog(count, sleepFor(0.05))
		s.expect("sender", do("catch", within(0.5, doTo("task", "w/0", do("print", "late task")))), `"timeout"`)
		s.awaitLine("late task")
		s.expect("w", do("echo", 1), `1`)
		s.ExpectNone("process.stopping")
	})
}

func TestTimeoutSparesSiblingAndNewTasks(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(1, strings.Replace(c.config(1, "concurrent"), `"2m"`, `"100ms"`, 1))
		siblings := []func() string{}
		for range 2 {
			wait := s.start(inTurn(do("await", "gate"), do("echo", "finished")), "task", "w")
			siblings = append(siblings, func() string { return s.succeeded(wait()) })
		}
		s.AwaitN(2, "output", "line=awaiting gate")
		if result := s.start(do("await", "never"), "task", "--timeout", "200ms", "w")(); result.Code != 1 {
			c.Fatalf("got %+v, expected a timeout", result)
		}
		s.expect("w", inTurn(sleepFor(0.3), do("echo", "new")), `[null, "new"]`)
		s.ExpectNone("process.stopping")
		s.Write("gate", "")
		for _, getResult := range siblings {
			s.expectJSON(getResult(), `[null, "finished"]`)
		}
		s.Await("process.exited", "reason~timed out")
		s.expect("w", do("echo", 1), `1`)
	}, "go", "node")
}
