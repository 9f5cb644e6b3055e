package conformance

import (
	"testing"
	"time"
)

const period = 5 * time.Millisecond

func tick(count int, work step) step {
	return step{Do: "tick", Seconds: period.Seconds(), Count: count, Value: toJSON(work)}
}

// letPass returns once a timer of the worker has seen many periods go by.
func (s site) letPass(worker, label string) {
	s.T.Helper()
	s.ask(worker, step{Do: "after", Seconds: (20 * period).Seconds(), Value: toJSON(do("print", label))})
	s.awaitLine(label)
}

func TestASlowHandlerSeesMergedTicks(t *testing.T) {
	// A worker that waits for a call goes on reading, so then it is the client that merges.
	for name, slow := range map[string]step{"busy": do("await", "gate"), "calling": doTo("task", "w/1", do("await", "gate"))} {
		t.Run(name, func(t *testing.T) {
			forEachClient(t, func(c client) {
				const count = 4
				s := c.serve(3)
				s.ask("w/0", tick(count, slow))
				s.awaitLine("awaiting gate")
				s.letPass("w/2", "behind")
				s.Write("gate", "")
				opened := time.Now()
				s.awaitLine("cleared")
				s.letPass("w/0", "later")

				firings := decode[[]firing](s.ask("w/0", notes))
				if len(firings) != count {
					c.Fatalf("got %v, want %d ticks and none once it was cleared", firings, count)
				}
				for i, f := range firings[1:] {
					if gap := f.Slot.Sub(firings[i].Slot); gap != time.Duration(f.Missed+1)*period {
						c.Errorf("a tick %v after the one before says that %d were missed", gap, f.Missed)
					}
				}
				if behind := opened.Sub(firings[0].Slot); firings[count-1].Slot.Sub(firings[0].Slot) < 15*period {
					c.Errorf("after %v the ticks came as a pile: %v", behind, firings)
				}
			})
		})
	}
}

func TestATickOutlivesTheFailuresOfItsHandler(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1)
		s.ask("w", tick(3, do("throw", "again")))
		s.awaitLine("cleared")
		s.AwaitN(3, "output", "line~the timer handler failed")
	})
}

func TestADelayFiresOnceUnlessItIsCleared(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1)
		cleared := step{Do: "after", Seconds: (10 * period).Seconds(), Value: toJSON(do("note", "cleared"))}
		s.ask("w", inTurn(do("clear", cleared), do("after", do("note", "kept"))))
		s.letPass("w", "later")
		s.expect("w", notes, `["kept"]`)
	})
}

func TestATooShortPeriodIsRefused(t *testing.T) {
	forEachClient(t, func(c client) {
		c.serve(1).expect("w", do("catch", step{Do: "tick", Seconds: 0.0001}), `"bad_message"`)
	})
}
