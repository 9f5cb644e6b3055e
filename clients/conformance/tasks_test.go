package conformance

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/scheduld/scheduld/ipc"
)

func TestAHandlerKnowsItsWorkerAndItsSender(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveConfig(2, c.config(2)+`
[job.beat]
after = "1ms"
task  = "w/0"
data  = { do = "remember", value = { do = "who" } }`)
		s.expect("w/0", doTo("task", "w/1", do("who", nil)), `["w", 1, "w/0", false]`)
		s.Await("job.finished", "status=ok")
		s.expect("w/0", notes, `[["w", 0, "beat", true]]`)
	})
}

func TestFailuresBecomeTheTasksErrorAndTheWorkerLives(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(2)
		for _, failure := range []struct {
			step
			code, text string
		}{
			{do("throw", "it broke: ✓"), "failed", "it broke: ✓"},
			{do("throw", strings.Repeat("é", 50_000)), "failed", "éé"},
			{do("refuse", "not today"), "refused", "not today"},
			{do("unencodable", nil), "bad_message", "cannot encode"},
			{step{Do: "text", Count: ipc.MaxData - 1}, "too_large", "16 MiB"},
			{doTo("task", "nobody", nil), "failed", "nobody"},
		} {
			s.expectFailure("w/1", failure.step, failure.text)
			s.expect("w/0", do("catch", doTo("task", "w/1", failure.step)), string(toJSON(failure.code)))
		}
		s.expect("w/0", do("catch", doTo("task", "nobody", nil)), `"unknown_address"`)
		s.expect("w/0", do("catch", doTo("task", "w/0", nil)), `"would_deadlock"`)
		s.Await("output", "stream=stderr", "line~it broke")
		s.stopWithoutTrouble()
	})
}

func TestWithoutHandlersOnlyTasksFail(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1, "bare")
		s.expectFailure("w", do("echo", 1), "w has no handler for tasks")
		s.tellFirst(do("echo", 1))
		s.expectJSON(s.Run("broadcast", "--json", "1"), `{"acked": ["w/0"], "missing": []}`)
		s.Run("reload")
		s.expectJSON(string(toJSON(s.Await("reload.applied")["missing"])), `[]`)
		s.stopWithoutTrouble()
	})
}

func TestATaskTimesOut(t *testing.T) {
	forEachClient(t, func(c client) {
		slow := within(0.05, doTo("task", "w/1", do("await", "never")))
		c.serve(2).expect("w/0", do("catch", slow), `"timeout"`)
	})
}

func TestTasksRunAtOnceUpToTheConcurrency(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(1, "concurrent")
		first, second := s.start(do("await", "gate"), "task", "w"), s.start(do("await", "gate"), "task", "w")
		s.AwaitN(2, "output", "line=awaiting gate")
		s.expect("w", do("echo", "third"), `"third"`)
		s.Write("gate", "")
		s.succeeded(first())
		s.succeeded(second())
	}, "go", "node")
}

func TestSeveralCallsAreInFlightAtOnce(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(3)
		gated := func(answer string) step { return inTurn(do("await", "gate"), do("echo", answer)) }
		wait := s.start(atOnce(doTo("task", "w/1", gated("a")), doTo("task", "w/2", gated("b"))), "task", "w/0")
		s.AwaitN(2, "output", "line=awaiting gate")
		s.Write("gate", "")
		s.expectJSON(s.succeeded(wait()), `[[null, "a"], [null, "b"]]`)
	})
}

// relayed passes a value through both directions of a call and of a handler.
func relayed(value any) step { return doTo("task", "w/1", do("echo", value)) }

func TestDataSurvivesExactly(t *testing.T) {
	var everyRune strings.Builder
	for r := range rune(unicode.MaxRune + 1) {
		if utf8.ValidRune(r) {
			everyRune.WriteRune(r)
		}
	}
	forEachClient(t, func(c client) {
		s := c.serve(2)
		for _, value := range []string{
			`null`, `false`, `0`, `""`, `{}`, `[]`,
			`[{}, [], {"0": "a", "1": {}}, {"": null, "__proto__": 1, "op": "reply", "data": [[]]}]`,
			`[9007199254740991, 9007199254740993, -9223372036854775808, 9223372036854775808]`,
			`{"n": -123456789012345678901234567890, "7": ["a\\\":12345678901234567890", "12345678901234567890", 0.5]}`,
			strings.Repeat("[", 600) + strings.Repeat("]", 600),
			string(toJSON(everyRune.String())),
		} {
			s.expect("w/0", relayed(json.RawMessage(value)), value)
		}

		floats := []float64{0.1, 1.0 / 3, 1e20, 1 << 63, -1.5e300, math.MaxFloat64, math.SmallestNonzeroFloat64}
		const spelled = `[0.1, 0.3333333333333333, 1e20, 9.223372036854775808e18, -1.5e300, 1.7976931348623157e308, 5e-324, -0.0]`
		answer := s.ask("w/0", relayed(json.RawMessage(spelled)))
		if got := decode[[]float64](answer); !slices.Equal(got, append(floats, 0)) || !math.Signbit(got[len(floats)]) {
			c.Errorf("got %s, want %s", answer, spelled)
		}
		for _, number := range decode[[]json.Number](answer) {
			if !strings.ContainsAny(string(number), ".e") {
				c.Errorf("the float %s has become an integer", number)
			}
		}
	})
}

func TestTheLongestLinesPass(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serve(2)
		text := strings.Repeat("é", ipc.MaxData/2-100)
		s.expect("w/0", relayed(text), `"`+text+`"`)
		if got := len(decode[string](s.ask("w/0", step{Do: "text", Count: ipc.MaxData - 2}))); got != ipc.MaxData-2 {
			c.Errorf("got %d bytes, want %d", got, ipc.MaxData-2)
		}
	})
}

func TestDataThatALanguageCannotHoldFailsOnlyItsTask(t *testing.T) {
	beyond := map[string]string{"php": `{"\u0000a": 1}`, "python": strings.Repeat("[", 9990) + strings.Repeat("]", 9990)}
	forEachClient(t, func(c client) {
		s := c.serve(1)
		s.expectFailure("w", do("echo", json.RawMessage(beyond[c.language])), "code the data")
		s.expect("w", do("echo", 1), `1`)
		s.stopWithoutTrouble()
	}, "php", "python")
}
