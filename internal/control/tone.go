package control

import (
	"slices"

	"github.com/scheduld/scheduld/internal/process"
)

// A Tone says how much attention something needs.
type Tone int

// The values of [Tone], from the most attention to the least.
const (
	Bad Tone = iota
	Unusual
	Good
)

func (t Tone) String() string { return [...]string{"bad", "unusual", "good"}[t] }

func toneOf(bad, unusual bool) Tone {
	switch {
	case bad:
		return Bad
	case unusual:
		return Unusual
	}
	return Good
}

// Tone is unusual for a job whose slots lead to no runs.
func (j JobStatus) Tone() Tone { return toneOf(j.Failing(), j.Paused != "" || j.Blocked()) }

// Tone is good only for an instance that is up to date, and at work or done.
func (i InstanceStatus) Tone() Tone {
	return toneOf(i.Failing(), i.Outdated || i.State != process.Running && i.State != process.Finished)
}

// Tone is unusual for a pool that is full.
func (p PoolStatus) Tone() Tone { return toneOf(false, p.Full()) }

// TroubleFirst sorts rows in place, and keeps the order among those of one tone.
func TroubleFirst[T interface{ Tone() Tone }](rows []T) []T {
	slices.SortStableFunc(rows, func(a, b T) int { return int(a.Tone() - b.Tone()) })
	return rows
}
