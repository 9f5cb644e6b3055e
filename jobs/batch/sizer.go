package batch

import (
	"cmp"
	"slices"
	"time"
)

// A sizer finds the number of rows that take a given time. It reads no clock, and forgets old
// samples, so it follows any change of cost.
type sizer struct {
	rows   int
	target time.Duration
	// ceiling is the longest that a fixed cost may stretch the target to. Zero means no limit.
	ceiling time.Duration

	// recent has the latest samples, and baselines the latest of very small chunks. The quickest
	// of those shows the fixed cost: noise only adds time, so it takes them all to raise it.
	recent    [probeInterval]sample
	baselines [3]sample
	// fixed is the part of a chunk's time that its rows do not explain.
	fixed time.Duration
	// chunksSinceProbe counts calls of takeChunkSize.
	chunksSinceProbe int
}

// A sample is one chunk's cost. size is 0 if its rows were not read.
type sample struct {
	rows, size int
	took       time.Duration
}

const (
	maxChunkRows = 200_000
	// A chunk is a baseline if it is this many times smaller than the largest recent one.
	baselineRatio = 8
	probeInterval = 16
)

// takeChunkSize returns rows, and now and then a size that gives a new baseline.
func (s *sizer) takeChunkSize() int {
	s.chunksSinceProbe = (s.chunksSinceProbe + 1) % probeInterval
	if s.chunksSinceProbe == 0 {
		return max(1, s.rows/(4*baselineRatio))
	}
	return s.rows
}

// after returns the sizer once it has seen a sample.
func (s sizer) after(seen sample) sizer {
	s.updateFixedCost(seen)
	if seen.rows*baselineRatio < s.rows {
		return s // it says nothing about the present size
	}
	// Smaller chunks would only pay a fixed cost more often.
	goal := max(s.target, 3*s.fixed)
	if s.ceiling > 0 {
		goal = min(goal, s.ceiling)
	}
	fits := min(float64(seen.rows)*float64(goal)/float64(max(seen.took, 1)), maxChunkRows)
	if seen.size > 0 {
		fits = min(fits, 0.75*maxPiece*float64(seen.rows)/float64(seen.size))
	}
	// Samples come late and out of order. A small chunk that was quick says nothing against a larger size.
	if n := max(1, int(fits)); n < seen.rows {
		s.rows = min(s.rows, n)
	} else {
		s.rows = max(s.rows, min(n, 2*seen.rows))
	}
	return s
}

// updateFixedCost extrapolates from the quickest baseline and the largest recent sample.
func (s *sizer) updateFixedCost(seen sample) {
	if s.recent[0].rows == 0 {
		s.baselines = [...]sample{seen, seen, seen}
	}
	pushSample(s.recent[:], seen)
	largest := slices.MaxFunc(s.recent[:], func(a, b sample) int { return cmp.Compare(a.rows, b.rows) })
	getQuickest := func() sample {
		return slices.MinFunc(s.baselines[:], func(a, b sample) int { return cmp.Compare(a.took, b.took) })
	}
	if seen.rows <= max(1, largest.rows/baselineRatio) || seen.took < getQuickest().took {
		pushSample(s.baselines[:], seen)
	}
	// Without a larger chunk to compare, all of its time may be fixed, and so a larger one is tried.
	quickest := getQuickest()
	s.fixed = quickest.took
	if largest.rows > quickest.rows && largest.took > quickest.took {
		perRow := float64(largest.took-quickest.took) / float64(largest.rows-quickest.rows)
		s.fixed = max(0, quickest.took-time.Duration(perRow*float64(quickest.rows)))
	}
}

func pushSample(samples []sample, latest sample) {
	copy(samples[1:], samples)
	samples[0] = latest
}
