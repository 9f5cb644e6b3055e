package main

import (
	"fmt"
	"os/exec"
	"time"
)

var commandCases = []benchCase{{"command", slotToCommand}}

func slotToCommand(r *rig) {
	const period = 20 * time.Millisecond
	program, slots := r.stamper(), size(r, 100, 25)
	all := r.race(3,
		contender{ours, func() sample { return r.commandLateness(period, slots, program) }},
		contender{"timerfd and exec", func() sample {
			return r.lateness(exec.Command(r.actor, "exec-at-slots", period.String(), program), period, slots)
		}},
	)
	r.report("Slot to a command's first instruction, median", seconds, all.of("median"), ratio(1.25))
	r.report("Slot to a command's first instruction, p99", seconds, all.of("p99"), noTarget)
}

// commandLateness has the daemon start a program that stamps, at every slot.
func (r *rig) commandLateness(period time.Duration, slots int, command ...string) sample {
	config := fmt.Sprintf("[job.stamp]\nevery = %q\ncommand = %s\n", period, tomlArray(command...))
	return r.lateness(r.newSite(config).daemon(), period, slots)
}
