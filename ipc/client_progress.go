package ipc

import (
	"encoding/json"
	"time"
)

// progressInterval is the target time between a busy worker's progress reports.
const progressInterval = 10 * time.Millisecond

// A progressTracker counts a worker's one-way messages for its reports. The
// worker's lock guards it, and is held for the functions of this file.
type progressTracker struct {
	isEnabled     bool // the daemon has requested reports
	receivedCount uint64
	runningCount  uint32
	// windowSize is the number of starts that the last report allowed, and credit the rest of them.
	windowSize, credit uint32
	windowStartedAt    time.Time
	reportEnd          int64 // the position of the last report's end in the outbox
	idleTimer          *time.Timer
	isIdleTimerArmed   bool

	drainID     []byte // of the drain request that awaits its reply
	isDraining  bool
	isHalted    bool // a message may start only if an awaited delivery is queued behind it
	isStopped   bool // no queued delivery may start
	activeCount int  // goroutines that run handlers other than those of tasks
}

// beginMessage counts a message as started, and reports that if the credit is used up.
func (w *Worker) beginMessage() {
	p := &w.progress
	p.runningCount++
	if p.credit > 0 {
		p.credit--
		return
	}
	if !p.isEnabled {
		return
	}
	now := time.Now()
	sustainableSize := float64(p.windowSize) * float64(progressInterval) / float64(now.Sub(p.windowStartedAt)+1)
	p.windowSize = max(1, uint32(min(sustainableSize, 2*float64(p.windowSize))))
	p.windowStartedAt = now
	p.credit = p.windowSize - 1
	w.writeProgress()
	w.armIdleTimer()
}

func (w *Worker) endMessage() {
	w.progress.runningCount--
	if w.progress.isEnabled && !w.progress.isIdleTimerArmed {
		w.armIdleTimer()
	}
}

// waitForReport reports whether the daemon has the report that allows a message to start. It may release the lock.
func (w *Worker) waitForReport() bool {
	position := w.progress.reportEnd
	if w.out.written.Load() < position {
		w.waitForWriter(func() bool { return w.out.written.Load() >= position })
	}
	if w.out.written.Load() < position {
		w.progress.isStopped = true
		return false
	}
	return true
}

// armIdleTimer schedules the report that follows the last message of a burst.
func (w *Worker) armIdleTimer() {
	p := &w.progress
	p.isIdleTimerArmed = true
	if p.idleTimer != nil {
		p.idleTimer.Reset(2 * progressInterval)
		return
	}
	p.idleTimer = time.AfterFunc(2*progressInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		p.isIdleTimerArmed = false
		w.reportExactProgress()
	})
}

// reportExactProgress gives up the remaining credit.
func (w *Worker) reportExactProgress() {
	if w.progress.isEnabled {
		w.progress.windowSize, w.progress.credit = 0, 0
		w.writeProgress()
	}
}

func (w *Worker) writeProgress() {
	p := &w.progress
	var waiting []uint64
	for _, l := range w.lanes {
		for _, d := range l.queue {
			if d.index > 0 {
				waiting = append(waiting, d.index)
				break
			}
		}
	}
	fields, _ := json.Marshal(progressReport{p.receivedCount, waiting, p.runningCount, p.credit}) // numbers always encode
	previousEnd := w.out.added.Load()
	p.reportEnd = max(w.out.add([]byte(`{"op":"progress",`), fields[1:], []byte("\n")), previousEnd+1) // unreachable if the outbox is broken
	w.out.flush()
}

// replyIfDrained replies to the drain request once only task handlers are running.
func (w *Worker) replyIfDrained() {
	p := &w.progress
	if p.drainID == nil || p.activeCount > 0 {
		return
	}
	w.reportExactProgress()
	w.out.add(replyLine(nil, p.drainID, nil, nil))
	w.out.flush()
	p.drainID = nil
}
