package batch

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

type chunkCost struct{ fixed, perRow time.Duration }

// simulateChunks runs four chunks at a time with up to 20% of noise, and returns the last samples.
func simulateChunks(s *sizer, random *rand.Rand, cost chunkCost, inFlight *[4]int, chunkCount int) (latest []sample) {
	for i := range chunkCount {
		rows := max(1, inFlight[i%len(inFlight)])
		seen := sample{rows: rows, took: time.Duration(float64(cost.fixed+cost.perRow*time.Duration(rows)) * (0.9 + 0.2*random.Float64()))}
		*s = s.after(seen)
		inFlight[i%len(inFlight)] = s.takeChunkSize()
		latest = append(latest, seen)
	}
	return latest[chunkCount-24:]
}

func TestSizerRecoversFromAnyChangeOfCost(t *testing.T) {
	const target = 50 * time.Millisecond
	costs := []chunkCost{
		{0, 10 * time.Microsecond}, {150 * time.Millisecond, 10 * time.Microsecond}, {time.Millisecond, 200 * time.Microsecond},
		{0, 80 * time.Millisecond}, {150 * time.Millisecond, 200 * time.Microsecond}, {2 * time.Second, time.Millisecond}, {40 * time.Millisecond, time.Millisecond},
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, inFlight := sizer{rows: 4, target: target}, [4]int{}
		for range 6 {
			cost := costs[random.IntN(len(costs))]
			var rowCount int
			var durations []time.Duration
			var total time.Duration
			for _, seen := range simulateChunks(&s, random, cost, &inFlight, 160) {
				rowCount, total, durations = rowCount+seen.rows, total+seen.took, append(durations, seen.took)
			}
			slices.Sort(durations)
			efficiency := float64(cost.perRow) * float64(rowCount) / float64(total)
			if median := durations[len(durations)/2]; efficiency < 0.5 || median > 2*max(target, 3*cost.fixed, cost.perRow) {
				t.Fatalf("seed %d, cost %+v: rows take %.2f of the time, and a chunk %v", seed, cost, efficiency, median)
			}
		}
	}
}

func TestSizerTakesNoContentionForAFixedCost(t *testing.T) {
	const target = 50 * time.Millisecond
	random, s := rand.New(rand.NewPCG(1, 0)), sizer{rows: 4, target: target}
	for range 2000 {
		rows := s.takeChunkSize()
		delay := time.Duration(random.Int64N(int64(15 * time.Millisecond)))
		slowdown := 1 + random.Float64()
		s = s.after(sample{rows: rows, took: delay + time.Duration(slowdown*float64(rows)*float64(5*time.Microsecond))})
		if 3*s.fixed > target {
			t.Fatalf("fixed cost = %v, which stretches the target of %v", s.fixed, target)
		}
	}
}
