package main

import (
	"encoding/json"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/bench/internal/stats"
)

// A timer notes how late each of its slots fires.
type timer struct {
	first  time.Time
	period time.Duration
	done   *sync.WaitGroup

	mu    sync.Mutex
	late  []float64 // its capacity is the number of slots to measure
	fires int
}

// Next returns the first slot after now.
func (t *timer) Next(now time.Time) time.Time {
	if now.Before(t.first) {
		return t.first
	}
	return now.Add(t.period - now.Sub(t.first)%t.period).Round(0)
}

// Run serves every slot that is due, so a slot that a library skips counts as late.
func (t *timer) Run() {
	const early = -time.Millisecond // a library that sleeps on another clock may wake just before
	sinceFirst := time.Duration(time.Now().UnixNano() - t.first.UnixNano())
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.fires++; len(t.late) < cap(t.late); {
		late := sinceFirst - time.Duration(len(t.late))*t.period
		if late < early {
			return
		}
		if t.late = append(t.late, late.Abs().Seconds()); len(t.late) == cap(t.late) {
			t.done.Done()
		}
	}
}

// timers takes LIBRARY TIMERS SLOTS PERIOD SPAN, and prints its measurements as JSON.
func timers(args []string) {
	arm, slots, period, span := libraries[args[0]], number(args[2]), duration(args[3]), duration(args[4])
	all := make([]timer, number(args[1]))
	late := make([]float64, len(all)*slots)
	var done sync.WaitGroup
	plan := func(start time.Time) {
		for i := range all {
			first := start.Add(span * time.Duration(i) / time.Duration(len(all))).Round(0)
			all[i] = timer{first: first, period: period, done: &done, late: slices.Clip(late[i*slots : (i+1)*slots])[:0]}
		}
	}

	// Setting up is not measured. A rehearsal tells how long before the first slot it must begin.
	began := time.Now()
	plan(began.Add(time.Hour))
	stop := arm(all)
	runtime.GC()
	lead := 2*time.Since(began) + 200*time.Millisecond
	stop()

	start := time.Now().Add(lead)
	plan(start)
	done.Add(len(all))
	arm(all)
	runtime.GC()
	if time.Now().After(start) {
		panic("setting up took over twice as long as its rehearsal; is the machine busy?")
	}
	time.Sleep(time.Until(start) - 10*time.Millisecond)
	cpu := -cpuSeconds()
	done.Wait()
	cpu += cpuSeconds()
	elapsed, fires := time.Since(start), 0
	for i := range all {
		all[i].mu.Lock() // for good: the measurement is over
		fires += all[i].fires
	}
	check(json.NewEncoder(os.Stdout).Encode(map[string]float64{
		"median": stats.Median(late), "p99": stats.Quantile(late, 0.99), "max": slices.Max(late),
		"cpu": cpu / float64(fires), "core": cpu / elapsed.Seconds(),
	}))
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
