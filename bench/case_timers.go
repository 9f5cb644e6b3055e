package main

import (
	"fmt"
	"time"
)

var timerCases = []benchCase{
	{"timers/1", oneTimer},
	{"timers/10000", func(r *rig) { spreadTimers(r, 10_000) }},
	{"timers/100000", manyTimers},
	{"timers/drain", drainTimers},
}

// shortPeriod gives a lone timer enough slots, and still lets its thread fall asleep between them.
const shortPeriod = 10 * time.Millisecond

// A timerLoad is that many timers, whose first slots are evenly spread over a span.
type timerLoad struct {
	timers, slots int
	period, span  time.Duration
}

func (l timerLoad) on(r *rig, library string) contender {
	return contender{library, func() sample {
		return decode[sample](r.output(r.actor, "timers", library, fmt.Sprint(l.timers), fmt.Sprint(l.slots), l.period.String(), l.span.String()))
	}}
}

func (l timerLoad) race(r *rig, rounds int) standings {
	return r.race(rounds, l.on(r, ours), l.on(r, "time.AfterFunc"), l.on(r, "robfig"), l.on(r, "gocron"))
}

func reportTimerLateness(r *rig, timers string, all standings) {
	r.report("Lateness of "+timers+", median", seconds, all.of("median"), ratio(0.1))
	r.report("Lateness of "+timers+", p99", seconds, all.of("p99"), ratio(0.5))
}

func oneTimer(r *rig) {
	all := timerLoad{timers: 1, slots: size(r, 100, 30), period: shortPeriod}.race(r, 3)
	reportTimerLateness(r, "1 timer", all)
	r.report("No busy waiting: share of a core", share, all.of("core"), limit(0.05))
}

func spreadTimers(r *rig, timers int) standings {
	all := timerLoad{timers: timers, slots: size(r, 2, 1), period: time.Second, span: time.Second}.race(r, 2)
	reportTimerLateness(r, count(timers)+" timers", all)
	return all
}

func manyTimers(r *rig) {
	all := spreadTimers(r, size(r, 100_000, 20_000))
	r.report("CPU per fire", seconds, all.of("cpu"), ratio(0.5))
	wake := decode[float64](r.output(r.actor, "wake-ups", "80us"))
	r.report("The same, against one wake-up of a thread", seconds, []figure{all.of("cpu")[0], {Name: "wake-up", Value: wake}}, noTarget)
}

func drainTimers(r *rig) {
	load := timerLoad{timers: size(r, 100_000, 20_000), slots: 1, period: time.Hour}
	r.report("Drain "+count(load.timers)+" timers due at one instant", seconds, load.race(r, 2).of("max"), ratio(0.5))
}
