package web

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/jobs"
)

// The charts take runs as the history gives them, newest first, and draw the newest on the right.

const (
	stripLength = 20
	stripStep   = 8
)

// A strip is a row of marks, as one SVG path for each tone. Each tone has a shape of its own.
type strip struct {
	Label string
	Width int
	// Empty is the width of the places before the first mark.
	Empty int
	Paths map[control.Tone]string
}

var markShapes = map[control.Tone]string{
	control.Good:    "M%d 6h6v6h-6z",
	control.Unusual: "M%d.7 6.7h4.6v4.6h-4.6z",
	control.Bad:     "M%d.5 5.5l5 7m0-7l-5 7",
}

// newStrip leaves some places empty before the first mark.
func newStrip(tones []control.Tone, empty int, label string) strip {
	s := strip{Label: label, Width: stripLength * stripStep, Empty: empty * stripStep, Paths: map[control.Tone]string{}}
	for i, t := range tones {
		s.Paths[t] += fmt.Sprintf(markShapes[t], (empty+i)*stripStep+1)
	}
	return s
}

func runStrip(runs []history.Run) strip {
	var tones []control.Tone
	for _, run := range slices.Backward(runs) {
		tones = append(tones, runTone(run.Status))
	}
	return newStrip(tones, stripLength-len(runs), "Recent runs: "+tally(runs))
}

// tally says "18 ok, 2 failed".
func tally(runs []history.Run) string {
	counts := map[jobs.Status]int{}
	for _, run := range runs {
		counts[run.Status]++
	}
	var parts []string
	for _, status := range jobs.Endings {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	return strings.Join(parts, ", ")
}

// longest is never 0, so that it can divide.
func longest(runs []history.Run) time.Duration {
	most := time.Microsecond
	for _, run := range runs {
		most = max(most, run.Duration())
	}
	return most
}

// A spark is a small line of durations, in a box of 80 by 18.
type spark struct {
	Points          string
	Latest, Longest time.Duration
}

func newSpark(runs []history.Run) spark {
	s := spark{Latest: runs[0].Duration(), Longest: longest(runs)}
	for i, run := range runs {
		x, y := 4*(stripLength-i), 15-12*float64(run.Duration())/float64(s.Longest)
		if s.Points += fmt.Sprintf("%d,%.1f ", x-1, y); len(runs) == 1 {
			s.Points += fmt.Sprintf("%d,%.1f", x-4, y) // one point alone draws nothing
		}
	}
	return s
}

// A percent of a chart's width or height lets the chart stretch while its text does not.
type percent float64

func (p percent) String() string { return fmt.Sprintf("%.4g%%", float64(p)) }

func share[T ~int | ~int64](part, whole T) percent {
	return percent(100 * min(max(float64(part)/float64(max(whole, 1)), 0), 1))
}

const plotLength = 60

// A plot has a bar for the duration of each run.
type plot struct {
	Bars            []bar
	Tally           string
	Top, Half       string
	Median, Longest time.Duration
	Newest          time.Time
}

type bar struct {
	history.Run
	X, Middle, Y, Width, Height percent
}

// newPlot returns nil for no runs.
func newPlot(runs []history.Run) *plot {
	if len(runs) == 0 {
		return nil
	}
	top := roundUp(longest(runs))
	p := &plot{
		Tally: tally(runs), Top: duration.Format(top), Half: duration.Format(top / 2),
		Longest: longest(runs), Newest: runs[0].Started,
	}
	step := share(1, max(len(runs), stripLength))
	var durations []time.Duration
	for i, run := range runs {
		x, height := 100-step*percent(i+1), max(share(run.Duration(), top), 1)
		p.Bars = append(p.Bars, bar{run, x + step/8, x + step/2, 100 - height, step * 3 / 4, height})
		durations = append(durations, run.Duration())
	}
	slices.Sort(durations)
	p.Median = durations[len(durations)/2]
	return p
}

// roundUp returns a round duration of at least d, for the top of an axis.
func roundUp(d time.Duration) time.Duration {
	var step time.Duration
	for _, step = range []time.Duration{
		time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond,
		time.Second, 10 * time.Second, time.Minute, 10 * time.Minute, time.Hour,
	} {
		if d <= 10*step {
			break
		}
	}
	return (d + step - 1).Truncate(step)
}
