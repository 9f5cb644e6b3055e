package jobs

import (
	"fmt"
	"time"

	"github.com/scheduld/scheduld/internal/duration"
)

// Overlap says what becomes of a run that is due while another is under way.
type Overlap string

// The values of [Overlap]. The empty one skips.
const (
	OverlapSkip    Overlap = "skip"
	OverlapQueue   Overlap = "queue"
	OverlapAllow   Overlap = "allow"
	OverlapReplace Overlap = "replace"
)

// MaxParallelRuns bounds [OverlapAllow], so that a job that hangs cannot fill the host.
const MaxParallelRuns = 1000

// load is what a job is busy with.
type load struct {
	running   int
	oldest    string // the id of the run that began first
	oldestAge time.Duration
	waiting   bool
}

type admission int

const (
	admitNow admission = iota
	admitLater
	admitInstead // of those that run or wait
	admitNever
)

// decide only decides: it reads no clock and does no I/O.
func (o Overlap) decide(l load) (admission, string) {
	if l.running == 0 || o == OverlapAllow && l.running < MaxParallelRuns {
		return admitNow, ""
	}
	blocker := fmt.Sprintf("run %s is still going after %s", l.oldest, duration.Rough(l.oldestAge))
	switch {
	case o == OverlapReplace:
		return admitInstead, blocker
	case o == OverlapQueue && !l.waiting:
		return admitLater, blocker
	case o == OverlapQueue:
		return admitNever, blocker + ", and another waits for it"
	case o == OverlapAllow:
		return admitNever, fmt.Sprintf("%d runs are under way, which is the limit; %s", l.running, blocker)
	}
	return admitNever, blocker
}
