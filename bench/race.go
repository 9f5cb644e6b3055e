package main

import (
	"fmt"

	"github.com/scheduld/scheduld/bench/internal/stats"
)

const ours = "scheduld"

// A sample holds what one round measured, by name. Times are in seconds.
type sample map[string]float64

func latencies(seconds []float64) sample {
	return sample{"median": stats.Median(seconds), "p99": stats.Quantile(seconds, 0.99)}
}

// timeEach does the work n times.
func timeEach(n int, work func()) sample {
	took := make([]float64, n)
	for i := range took {
		took[i] = timed(work)
	}
	return latencies(took)
}

// A contender does the work once. What it sets up is undone before the next begins.
type contender struct {
	name string
	run  func() sample
}

// A standing is all that a contender measured.
type standing struct {
	name   string
	rounds map[string][]float64
	notRun string
}

// standings are in the order of the contenders, ours first.
type standings []standing

// race lets the contenders take turns, so that a change in the machine's load meets them all.
func (r *rig) race(rounds int, contenders ...contender) standings {
	all := make(standings, len(contenders))
	for i, c := range contenders {
		all[i] = standing{name: c.name, rounds: map[string][]float64{}}
	}
	for round := range size(r, rounds, 1) {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			err := r.scoped(func() {
				for metric, value := range contenders[i].run() {
					all[i].rounds[metric] = append(all[i].rounds[metric], value)
				}
			})
			if isNotRun(err) {
				all[i].notRun = err.Error()
			} else if err != nil {
				check(fmt.Errorf("%s: %w", contenders[i].name, err))
			}
		}
	}
	return all
}

// of returns each contender's median over the rounds. One that does not measure the metric is left out.
func (all standings) of(metric string) (figures []figure) {
	for _, s := range all {
		if rounds := s.rounds[metric]; len(rounds) > 0 {
			figures = append(figures, figure{Name: s.name, Value: stats.Median(rounds), Rounds: rounds})
		} else if s.notRun != "" {
			figures = append(figures, figure{Name: s.name, NotRun: s.notRun})
		}
	}
	return figures
}

func only(value float64) []figure { return []figure{{Name: ours, Value: value}} }
