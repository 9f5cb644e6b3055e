// Package stats summarizes measurements.
package stats

import (
	"math"
	"slices"
)

// Quantile returns the value below which that share of the values lies. It sorts them.
func Quantile(values []float64, share float64) float64 {
	slices.Sort(values)
	rank := share * float64(len(values)-1)
	low, high := values[int(rank)], values[int(math.Ceil(rank))]
	return low + (high-low)*(rank-math.Floor(rank))
}

// Median is the [Quantile] of a half.
func Median(values []float64) float64 { return Quantile(values, 0.5) }
