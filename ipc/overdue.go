package ipc

import "time"

// This file decides when a task that no caller awaits any more costs its worker a
// replacement. Its functions run with the hub's lock held.

const (
	// unresponsiveTimeout is how long a worker with an abandoned task may ignore a progress request, or start no queued message.
	unresponsiveTimeout = 10 * time.Second
	// maxReplacementDelay is how long a worker with an overdue task takes new tasks while it waits for an idle moment.
	maxReplacementDelay = time.Minute

	overdueReason = "a task that it was running timed out or was cancelled"
)

// An abandonedTask has failed for its caller, and has no reply from its worker.
type abandonedTask struct {
	*call
	// isOverdue is set once the task was cancelled, or has had its whole timeout on the worker.
	isOverdue bool
	timer     *time.Timer
}

// An overdueState describes the overdue tasks of one worker.
type overdueState struct {
	count int
	since time.Time
	// lastSiblingSequence is the dispatch sequence of the last task from before since.
	lastSiblingSequence uint64
	siblingCount        int
	awaitsProgress      bool // it gets no task until it responds to a progress request
	hasReplied          bool // to any task, after since
	isUnresponsive      bool
	timer               *time.Timer
}

// startTimer runs action under the hub's lock after delay, unless the worker has closed.
func (p *Peer) startTimer(delay time.Duration, action func()) *time.Timer {
	return time.AfterFunc(delay, func() {
		p.hub.mu.Lock()
		defer p.hub.unlock()
		if p.state != closed {
			action()
			p.hub.pump(p.member)
		}
	})
}

// checkAbandonedTask marks t as overdue, unless part of its timeout was spent behind other work.
func (p *Peer) checkAbandonedTask(t *abandonedTask) {
	if p.abandoned[t.id] != t {
		return
	}
	if remaining := p.getRemainingRunTime(t.call); remaining > 0 {
		t.timer = p.startTimer(remaining, func() { p.checkAbandonedTask(t) })
		return
	}
	t.isOverdue = true
	if p.overdue.count == 0 {
		p.overdue = overdueState{since: time.Now(), lastSiblingSequence: p.dispatchSequence, siblingCount: p.running}
		if p.delivery.reportsProgress && p.running > 0 {
			p.overdue.awaitsProgress = true
			p.hub.post(p, progressRequestLine)
		}
		p.scheduleOverdueReview()
	}
	p.overdue.count++
	p.reviewOverdueTasks()
}

// getRemainingRunTime returns the part of its timeout that c has not yet had on the worker.
func (p *Peer) getRemainingRunTime(c *call) (remaining time.Duration) {
	if c.timeout == 0 {
		return 0
	}
	if !c.dequeuedAt.IsZero() {
		remaining = c.timeout - time.Since(c.dequeuedAt)
	}
	// It may have waited inside the worker too, behind earlier messages.
	switch startedCount := p.delivery.report.countStartedPrefix(); {
	case startedCount < c.priorMessageCount:
		remaining = max(remaining, max(c.timeout, unresponsiveTimeout)-time.Since(p.delivery.advancedAt))
	case startedCount == c.priorMessageCount && startedCount > 0:
		remaining = max(remaining, c.timeout-time.Since(p.delivery.advancedAt))
	}
	return remaining
}

func (p *Peer) scheduleOverdueReview() {
	p.overdue.timer = p.startTimer(unresponsiveTimeout, func() {
		if p.overdue.count > 0 {
			p.overdue.timer.Stop()
			p.scheduleOverdueReview()
			p.reviewOverdueTasks()
		}
	})
}

// reviewOverdueTasks retires a worker with overdue tasks at a time when that harms no other task.
func (p *Peer) reviewOverdueTasks() {
	o := &p.overdue
	if o.count == 0 {
		return
	}
	elapsed := time.Since(o.since)
	if p.delivery.reportsProgress {
		o.isUnresponsive = o.awaitsProgress && elapsed >= unresponsiveTimeout
	} else {
		o.isUnresponsive = !o.hasReplied && p.countOccupiedSlots() >= p.concurrency && elapsed >= maxReplacementDelay
	}
	if p.running == 0 || o.isUnresponsive || o.count >= p.concurrency || o.siblingCount == 0 && elapsed >= maxReplacementDelay {
		p.retire(Retirement{Reason: overdueReason})
	}
}

// onTaskSettled runs when the caller of c has its result.
func (p *Peer) onTaskSettled(c *call) {
	p.running--
	if p.overdue.count > 0 && c.dispatchSequence <= p.overdue.lastSiblingSequence {
		p.overdue.siblingCount--
	}
}

// onLateReply frees the slot of an abandoned task. A worker whose tasks all end is not replaced.
func (p *Peer) onLateReply(t *abandonedTask) {
	delete(p.abandoned, t.id)
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.isOverdue {
		p.overdue.count--
		if p.overdue.count == 0 {
			p.overdue.timer.Stop()
			p.overdue = overdueState{}
		}
	}
	t.group.recordRunTime(t.call)
	p.hub.pump(p.member)
}

// countOccupiedSlots counts the tasks that use up the worker's concurrency.
func (p *Peer) countOccupiedSlots() int {
	if p.delivery.reportsProgress {
		return p.running + len(p.abandoned) - p.overdue.count
	}
	return p.running + len(p.abandoned)
}

func (p *Peer) stopOverdueTimers() {
	for _, t := range p.abandoned {
		if t.timer != nil {
			t.timer.Stop()
		}
	}
	if p.overdue.timer != nil {
		p.overdue.timer.Stop()
	}
}
