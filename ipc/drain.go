package ipc

import (
	"context"
	"math"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

const (
	// maxHandoverDelay is how long a drained worker starts messages that its successor could handle instead.
	maxHandoverDelay = time.Second
	// unresponsiveDrainDelay is how long a drain waits for a worker that neither reads nor responds, unless messages would be lost.
	unresponsiveDrainDelay = time.Second
	// messageQuietPeriod is how long a worker that does not report progress must make no request for its message handlers to count as finished.
	messageQuietPeriod = 2 * time.Second
	// timerQuietPeriod is the same for its timer handlers, and the time to respond for a worker that has only those to finish.
	timerQuietPeriod = 100 * time.Millisecond
)

var haltLine = end(begin(nil, "halt"))

// A drainState is guarded by the hub's lock.
type drainState struct {
	startedAt time.Time     // zero until a drain begins
	wake      chan struct{} // signals a change that may end the drain
	// earlyRequestCount counts the requests in flight from before the drain. A worker
	// that always has a request in flight could not be stopped if later ones counted.
	earlyRequestCount int
	// rejectsMessages is set once no further message could be handled before the channel closes.
	rejectsMessages bool
	wasInterrupted  bool

	// These describe a worker that reports progress.
	request      *call // the drain request that awaits its reply
	requestedAt  time.Time
	coveredCount uint64    // messages sent before the last drain request
	isConfirmed  bool      // the reply to the last drain request came after every other reply
	haltedAt     time.Time // zero until it is told to start no further message

	// These describe a worker that does not.
	inputEnd, readPosition int64
	readAt                 time.Time
}

// BeginDrain stops the delivery of new tasks and timer firings. [Peer.Drain] calls it too.
func (p *Peer) BeginDrain() {
	p.hub.mu.Lock()
	defer p.hub.unlock()
	if !p.drain.startedAt.IsZero() {
		return
	}
	p.state = max(p.state, leaving)
	p.drain.startedAt = time.Now()
	p.drain.readAt = p.drain.startedAt
	p.drain.earlyRequestCount = p.requests
	p.drain.inputEnd = p.out.added.Load()
	if p.delivery.reportsProgress && p.state != closed {
		p.requestDrain()
	}
}

// Drain gives the worker no new task or timer firing, and waits until its handlers
// have returned. Its own requests are still served. Messages that it does not start
// in time for the deadline of ctx go to its successor, or are reported as dropped.
func (p *Peer) Drain(ctx context.Context) error {
	p.BeginDrain()
	timeout := time.Duration(math.MaxInt64)
	if deadline, ok := ctx.Deadline(); ok {
		timeout = deadline.Sub(p.drain.startedAt)
	}
	err := p.waitUntil(ctx, func() bool {
		if p.delivery.reportsProgress {
			return p.advanceConfirmedDrain(timeout)
		}
		return p.advanceInferredDrain(timeout)
	})
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	p.drain.rejectsMessages = true
	p.drain.wasInterrupted = p.drain.wasInterrupted || err != nil
	return err
}

// WaitForTasks waits until a retired worker has no task that a caller awaits.
func (p *Peer) WaitForTasks(ctx context.Context) error {
	return p.waitUntil(ctx, func() bool { return p.running == 0 || p.overdue.isUnresponsive })
}

// waitUntil polls isDone under the hub's lock, as no event signals that a socket was read.
func (p *Peer) waitUntil(ctx context.Context, isDone func() bool) error {
	pollInterval := backoff.Doubling{First: 200 * time.Microsecond, Max: 20 * time.Millisecond}
	for attempt := 0; ; attempt++ {
		p.hub.mu.Lock()
		done := p.state == closed || isDone()
		p.hub.unlock()
		if done {
			return nil
		}
		select {
		case <-p.drain.wake:
		case <-time.After(pollInterval.Delay(attempt)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Peer) wakeDrain() {
	if p.state >= leaving {
		select {
		case p.drain.wake <- struct{}{}:
		default:
		}
	}
}

// GetWorkTimeout returns the part of stopTimeout in which a drained worker starts new
// handlers. The rest is for the running handler and for the exit.
func GetWorkTimeout(stopTimeout time.Duration) time.Duration { return stopTimeout - stopTimeout/10 }

func (p *Peer) requestDrain() {
	d := &p.drain
	c := p.hub.newCall(drainRequest, "drain", "", 0)
	c.group, c.member = p.member.group, p.member
	c.done = func([]byte, *Error) {
		d.request = nil
		d.isConfirmed = p.unanswered == 0
	}
	d.request = c
	d.requestedAt = time.Now()
	d.isConfirmed = false
	d.coveredCount = p.delivery.log.sentCount
	p.hub.track(c)
	p.hub.dispatch(c, p)
}

// advanceConfirmedDrain reports whether the drain of a worker that reports progress is over.
func (p *Peer) advanceConfirmedDrain(timeout time.Duration) bool {
	d, delivery := &p.drain, &p.delivery
	isHalted := !d.haltedAt.IsZero()
	if d.request == nil {
		if p.unanswered > 0 {
			return false
		}
		d.rejectsMessages = d.rejectsMessages || !d.requestedAt.IsZero()
		if !d.isConfirmed || !isHalted && d.coveredCount < delivery.log.sentCount {
			p.requestDrain()
			return false
		}
		return d.earlyRequestCount == 0
	}

	elapsed := time.Since(d.startedAt)
	isPastWorkTimeout := elapsed >= GetWorkTimeout(timeout)
	canHandOver := p.member.expected && delivery.log.retainsUnstarted(delivery.report)
	if !isHalted && (isPastWorkTimeout || canHandOver && elapsed >= min(timeout/10, maxHandoverDelay)) {
		d.haltedAt = time.Now()
		d.rejectsMessages = true
		p.hub.post(p, haltLine)
		return false
	}

	if p.unanswered > 0 {
		return false
	}
	if len(p.abandoned) > 0 && delivery.reportedAt.Before(d.requestedAt) {
		return p.isBlockedInTask(time.Since(d.requestedAt))
	}
	// One that still starts messages has not read as far as the halt. Closing the channel has the same effect.
	return isPastWorkTimeout && delivery.advancedAt.Sub(d.haltedAt) > timeout/20 && p.requests == 0
}

// isBlockedInTask reports whether to stop waiting for a worker that has an
// abandoned task, and has not responded to the drain request for elapsed.
func (p *Peer) isBlockedInTask(elapsed time.Duration) bool {
	switch report := p.delivery.report; {
	case report.Running > 0 && report.Credit == 0:
		return false // it is in a message handler
	case report.countStartedPrefix() == p.delivery.log.sentCount:
		return elapsed >= timerQuietPeriod
	default:
		return p.member.expected && elapsed >= unresponsiveDrainDelay
	}
}

// advanceInferredDrain reports whether a worker that does not report progress appears to be idle.
func (p *Peer) advanceInferredDrain(timeout time.Duration) bool {
	d := &p.drain
	if p.unanswered > 0 || d.earlyRequestCount > 0 {
		return false
	}
	if position := p.out.readSoFar(); position > d.readPosition {
		d.readPosition = position
		d.readAt = time.Now()
	}
	if d.readPosition < d.inputEnd {
		if p.delivery.unconfirmedCount == 0 {
			return time.Since(d.readAt) >= unresponsiveDrainDelay
		}
		p.delivery.activeAt = time.Now()
		return false
	}

	elapsed := time.Since(d.startedAt)
	if !p.hasUnconfirmedMessages() {
		isQuiet := p.requests == 0 && time.Since(p.repliedAt) >= timerQuietPeriod && time.Since(p.firedAt) >= timerQuietPeriod
		return p.firedAt.IsZero() || isQuiet || elapsed >= min(messageQuietPeriod, GetWorkTimeout(timeout))
	}
	quietPeriod := min(messageQuietPeriod, timeout/2)
	if p.requests == 0 && min(time.Since(d.readAt), time.Since(p.delivery.activeAt)) >= quietPeriod {
		return true
	}
	d.wasInterrupted = elapsed >= GetWorkTimeout(timeout)
	return d.wasInterrupted
}
