// Package jobs runs actions on schedules, under a policy for overlap, timeouts
// and retries.
//
// Each job of a [Set] has a worker goroutine that owns its state and never
// blocks. Each run has a goroutine of its own, in which a [Gate] admits it and
// its [Action] does the work. Package action has the actions.
package jobs
