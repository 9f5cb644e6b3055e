package process

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/supervisor"
)

func TestEveryStateAgainstEveryInput(t *testing.T) {
	states := []State{Stopped, Waiting, Starting, Running, Stopping, Backoff, Finished, Failed}
	// A cell is the next state and any action. A dot changes nothing.
	table := [inputs]string{
		//             stopped        waiting        starting      running       stopping      backoff        finished failed
		wanted:       "starting+spawn starting+spawn .             .             .             .              .        .",
		blocked:      "waiting        .              .             .             .             .              .        .",
		unwanted:     ".              stopped        stopping+stop stopping+stop stopping+stop stopped+disarm stopped  stopped",
		revive:       ".              .              .             .             .             stopped+disarm stopped  stopped",
		replace:      ".              .              stopping+stop stopping+stop stopping+stop stopped+disarm stopped  stopped",
		becameReady:  ".              .              running       .             .             .              .        .",
		leaving:      ".              .              stopping      stopping      .             .              .        .",
		ended:        ".              .              stopped       stopped       stopped       .              .        .",
		endedEarly:   ".              .              backoff+arm   backoff+arm   backoff+arm   .              .        .",
		endedForGood: ".              .              finished      finished      finished      .              .        .",
		gaveUp:       ".              .              failed        failed        failed        .              .        .",
		delayOver:    ".              .              .             .             .             stopped+disarm .        .",
	}
	actions := map[action]string{spawn: "+spawn", stop: "+stop", arm: "+arm", disarm: "+disarm"}
	for in := range inputs {
		row := strings.Fields(table[in])
		if len(row) != len(states) {
			t.Fatalf("the row of input %d has %d cells", in, len(row))
		}
		for i, state := range states {
			next, action := step(state, in)
			if got, want := fmt.Sprint(next)+actions[action], strings.Replace(row[i], ".", string(state), 1); got != want {
				t.Errorf("%s on input %d: got %s, want %s", state, in, got, want)
			}
		}
	}
}

func TestOnlyALifeThatWasReadyForgivesFailures(t *testing.T) {
	o := &owner{def: &Definition{Restart: supervisor.DefaultRestartPolicy()}}
	end := ending{Uptime: time.Hour, Fault: "no answer"}
	for wasReady, want := range map[bool]int{true: 1, false: 4} {
		if got := o.judge(&instance{Failures: 3, wasReady: wasReady}, end).Failures; got != want {
			t.Errorf("ready %v: %d failures in a row, want %d", wasReady, got, want)
		}
	}
}
