package conformance

import (
	"strconv"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/testkit"
)

var notes = step{Do: "notes"}

func TestMessagesKeepTheirOrderWhenTheirHandlersMakeCalls(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(3)
		var sends []step
		var want []int
		for i := range 400 {
			work := do("note", i)
			if i%2 == 0 {
				work = inTurn(doTo("task", "w/2", do("echo", nil)), work)
			}
			sends, want = append(sends, doTo("send", "w/1", work)), append(want, i)
		}
		s.ask("w/0", inTurn(append(sends, doTo("send", "w/1", do("print", "done")))...))
		s.awaitLine("done")
		s.expect("w/1", notes, string(toJSON(want)))
	})
}

func TestATaskComesAfterItsSendersMessages(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(2)
		wait := s.start(inTurn(doTo("send", "w/1", inTurn(do("await", "gate"), do("note", "first"))), doTo("task", "w/1", notes)), "task", "w/0")
		s.awaitLine("awaiting gate")
		s.Write("gate", "")
		s.expectJSON(s.succeeded(wait()), `[null, ["first"]]`)
	})
}

func TestHandlersRunWhileACallWaits(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(2)
		// w/1 answers only after w/0, which waits for it, has taken a broadcast and a task of its own.
		callBack := inTurn(doTo("broadcast", "w", do("note", "broadcast")), doTo("task", "w/0", notes))
		s.ask("w/1", doTo("send", "w/0", inTurn(doTo("task", "w/1", callBack), do("print", "answered"))))
		s.awaitLine("answered")
		s.expect("w/0", notes, `["broadcast"]`)
		s.stopWithoutTrouble()
	})
}

func TestAReloadIsHandledWhileACallWaits(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.config(1)+`
[process.slow]
worker  = true
command = '''echo '{"op":"ready"}' >&3; read -r task <&3; echo asked; read -r reload <&3
  for line in "$reload" "$task"; do
    id=${line#*'"id":'}; echo '{"op":"reply","id":'${id%%[!0-9]*}'}' >&3
    until [ -e gate ]; do sleep 0.01; done
  done; cat <&3'''`)
		wait := s.start(inTurn(doTo("task", "slow", nil), notes), "task", "w")
		s.awaitLine("asked")
		s.Run("reload")
		s.Write("gate", "")
		s.expectJSON(s.succeeded(wait()), `[null, [2]]`)
	})
}

func TestWorkersThatBroadcastToEachOtherAtOnceDoNotDeadlock(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(2)
		broadcast := step{Do: "broadcast", Value: toJSON(do("note", "hello")), Seconds: testkit.Patience.Seconds()}
		// Each is in a handler of the other's message, behind which the other's broadcast would wait.
		work := inTurn(do("await", "gate"), broadcast, do("print", "acknowledged"))
		s.ask("w/0", doTo("send", "w/1", inTurn(doTo("send", "w/0", work), work)))
		s.AwaitN(2, "output", "line=awaiting gate")
		s.Write("gate", "")
		s.AwaitN(2, "output", "line=acknowledged")
		s.expect("w/0", notes, `["hello"]`)
		s.expect("w/1", broadcast, `{"acked": ["w/0"], "missing": []}`)
		s.stopWithoutTrouble()
	})
}

func TestNestingIsBounded(t *testing.T) {
	forEachClient(t, func(c client) {
		const bound, sent = 16, 40
		s := c.serve(3)
		// The task at the end lets the messages before it start, while all of them wait for w/2.
		work := inTurn(do("print", "started"), doTo("task", "w/2", do("await", "gate")), step{Do: "count", Count: 1})
		flood := doTo("flood", "w/1", work)
		flood.Count = sent
		wait := s.start(inTurn(flood, doTo("task", "w/1", do("echo", nil))), "task", "w/0")
		s.AwaitN(bound, "output", "line=started")
		s.awaitLine("awaiting gate")
		if started := len(s.Events("output", "line=started")); started != bound {
			c.Errorf("%d handlers are nested, want %d", started, bound)
		}
		s.Write("gate", "")
		s.succeeded(wait())
		s.awaitCount("w/1", sent)
	})
}

func (s site) awaitCount(of string, want int) {
	s.T.Helper()
	testkit.Eventually(s.T, of+" to count "+strconv.Itoa(want), func() bool { return decode[int](s.ask(of, step{Do: "count"})) == want })
}

func TestWorkersThatFloodEachOtherLoseNothing(t *testing.T) {
	forEachClient(t, func(c client) {
		const count = 6000 // of 4 KiB: three times what the daemon holds for a worker
		s := c.serve(2)
		floodOf := func(to string) step {
			return inTurn(do("await", "gate"), step{Do: "flood", To: to, Count: count, Value: toJSON(step{Do: "count", Count: 1, SQL: strings.Repeat("x", 4<<10)})})
		}
		first, second := s.start(floodOf("w/1"), "task", "w/0"), s.start(floodOf("w/0"), "task", "w/1")
		s.AwaitN(2, "output", "line=awaiting gate")
		s.Write("gate", "")
		s.succeeded(first())
		s.succeeded(second())
		s.awaitCount("w/0", count)
		s.awaitCount("w/1", count)
		s.stopWithoutTrouble()
	})
}

func TestASendDoesNotWaitForItsHandlerToReturn(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(2)
		s.tellFirst(inTurn(doTo("send", "w/1", do("print", "one")), doTo("send", "w/1", do("print", "two")), do("await", "gate")))
		s.awaitLine("two")
		s.Write("gate", "")
	})
}

func TestFailuresThatNobodyWaitsForAreLogged(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(2)
		s.tellFirst(do("throw", "in a message"))
		s.ask("w/0", do("after", do("throw", "in a timer")))
		for _, text := range []string{"the message handler failed", "in a message", "the timer handler failed", "in a timer"} {
			s.Await("output", "stream=stderr", "line~"+text)
		}
		s.expect("w/1", do("broadcast", do("throw", "in a broadcast")), `{"acked": [], "missing": ["w/0"]}`)
		s.expect("w/0", do("echo", 1), `1`)
		if exits := s.Events("process.exited"); len(exits) > 0 {
			c.Errorf("a worker died: %v", exits)
		}
	})
}
