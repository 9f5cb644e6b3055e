package ipc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
)

// This file accounts for one-way messages, which have no reply. Its unexported
// functions run with the hub's lock held, except onProgress.

// A deliveryState is what the hub knows about the one-way messages of one worker.
type deliveryState struct {
	// reportsProgress is true if the worker sent "progress": true in its ready line.
	reportsProgress bool
	log             messageLog
	report          progressReport
	reportedAt      time.Time
	advancedAt      time.Time // of the last report that showed a newly started message

	// These describe a worker that does not report progress.
	unconfirmedCount int       // messages since its last idle period of activityWindow
	activeAt         time.Time // of its last message, or of the last reply to it
	isLossReported   bool
}

// activityWindow is the idle time after which a worker that does not report progress counts as having handled its messages.
const activityWindow = time.Minute

var (
	progressRequestLine = end(begin(nil, "progress"))
	oneWayPrefixes      = [][]byte{withName(begin(nil, "message"), "from"), withName(begin(nil, "message"), "data"), end(begin(nil, "message"))}
)

// postMessage sends the one-way message whose line consists of pieces.
func (p *Peer) postMessage(pieces ...[]byte) {
	d := &p.delivery
	switch {
	case d.reportsProgress:
		d.log.appendMessage(pieces)
	case p.unflushed && d.unconfirmedCount > 0:
		d.unconfirmedCount++ // a burst reads the clock once
	default:
		p.expireUnconfirmedMessages()
		d.unconfirmedCount++
		d.activeAt = time.Now()
	}
	p.hub.post(p, pieces...)
}

func (p *Peer) onProgress(line []byte) *Error {
	var report progressReport
	if err := json.Unmarshal(line, &report); err != nil {
		return Errorf(CodeBadMessage, "invalid progress report: %v", err)
	}
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	d := &p.delivery
	if !d.reportsProgress {
		return Errorf(CodeBadMessage, `a progress report requires "progress": true in the first ready line`)
	}
	if report.Received > d.log.sentCount {
		return Errorf(CodeBadMessage, `"received" is %d, but only %d messages were sent`, report.Received, d.log.sentCount)
	}
	for _, index := range report.Waiting {
		if index < 1 || index > report.Received {
			return Errorf(CodeBadMessage, `index %d in "waiting" is not from 1 to "received" (%d)`, index, report.Received)
		}
	}
	d.reportedAt = time.Now()
	startedCount := report.countStartedPrefix()
	if startedCount > d.report.countStartedPrefix() {
		d.advancedAt = d.reportedAt
	}
	d.report = report
	d.log.trimThrough(startedCount)
	if p.overdue.awaitsProgress {
		p.overdue.awaitsProgress = false
		p.hub.pump(p.member)
	}
	return nil
}

// deliverHandover sends a worker that has become ready the messages that its predecessors did not start.
func (p *Peer) deliverHandover() {
	for line := range bytes.Lines(p.member.handover.lines) {
		p.postMessage(line)
	}
	p.member.handover = messageBatch{}
}

// recoverMessages keeps for the successor the messages that a closed worker cannot
// have started, and reports the others. unwritten is what its socket never accepted.
func (p *Peer) recoverMessages(unwritten []byte, hasUnreadLines bool) {
	d := &p.delivery
	var unstarted messageBatch
	if d.reportsProgress {
		var uncertainCount int
		unstarted, uncertainCount = d.log.collectUnstarted(d.report)
		d.log = messageLog{}
		p.reportUncertainMessages(uncertainCount, "its channel closed before their handlers returned")
	} else {
		unstarted = filterOneWayMessages(unwritten)
		d.unconfirmedCount = max(d.unconfirmedCount-unstarted.count, 0)
		if hasUnreadLines {
			p.reportUnconfirmedMessages("its channel closed with lines unread")
		} else if p.drain.wasInterrupted && p.hasUnconfirmedMessages() {
			p.reportUnconfirmedMessages("its channel closed while it was still active")
		}
	}
	if unstarted.count > 0 {
		p.member.handover = unstarted
	}
}

func filterOneWayMessages(lines []byte) (messages messageBatch) {
	for line := range bytes.Lines(lines) {
		for _, prefix := range oneWayPrefixes {
			if bytes.HasPrefix(line, prefix) {
				messages.appendLine(line)
			}
		}
	}
	return messages
}

// dropHandover reports the messages that wait for a successor of m, which it will not have.
func (h *Hub) dropHandover(m *member) {
	if count := m.handover.count; count > 0 {
		h.problems.reportTotal(m.address, count, Errorf(CodeNotRunning, "dropped %s: %s stopped before their handlers started, and has no successor", formatMessageCount(count), m.name))
		m.handover = messageBatch{}
	}
}

// expireUnconfirmedMessages counts all messages as handled if the worker has read them, and has been idle for activityWindow.
func (p *Peer) expireUnconfirmedMessages() {
	d := &p.delivery
	if d.unconfirmedCount > 0 && p.requests == 0 && time.Since(d.activeAt) >= activityWindow && p.out.readSoFar() >= p.out.added.Load() {
		d.unconfirmedCount = 0
	}
}

func (p *Peer) hasUnconfirmedMessages() bool {
	p.expireUnconfirmedMessages()
	return p.delivery.unconfirmedCount > 0
}

func (p *Peer) reportUnconfirmedMessages(cause string) {
	if count := p.delivery.unconfirmedCount; count > 0 && !p.delivery.isLossReported {
		p.delivery.isLossReported = true
		p.reportUncertainMessages(count, cause)
	}
}

func (p *Peer) reportUncertainMessages(count int, cause string) {
	if count > 0 {
		p.hub.problems.reportTotal(p.Address(), count, Errorf(CodeWorkerDied, "up to %s for %s may be lost: %s", formatMessageCount(count), p.name, cause))
	}
}

// MayBeHandlingMessages reports whether a worker that does not report progress has
// received one-way messages recently, and has no abandoned task. After [Peer.Close],
// only its exit shows that their handlers have returned.
func (p *Peer) MayBeHandlingMessages() bool {
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	return p.hasUnconfirmedMessages() && len(p.abandoned) == 0
}

// ReportAbnormalExit reports the recent one-way messages of a worker that does not
// report progress as possibly lost. Call it after [Peer.Close].
func (p *Peer) ReportAbnormalExit(cause string) {
	p.hub.mu.Lock()
	defer p.hub.mu.Unlock()
	if p.hasUnconfirmedMessages() {
		p.reportUnconfirmedMessages(cause)
	}
}

func formatMessageCount(count int) string {
	if count == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", count)
}
