package ipc

// clientBuffer is how far a worker reads ahead of its handlers, and writes ahead of its socket.
const clientBuffer = 128 << 10

// post queues the pieces of a line that nobody waits for, so that a burst costs few
// writes. The lock is held, and is released while it waits for room.
func (w *Worker) post(pieces ...[]byte) error {
	defer w.out.flushSoon()
	return w.queue(pieces)
}

// write is like post for a line that is awaited. It goes out at once, unless other work may soon add more.
func (w *Worker) write(pieces ...[]byte) error {
	if w.goroutines > 1 || len(w.calls) > 1 {
		return w.post(pieces...)
	}
	defer w.out.flush()
	return w.queue(pieces)
}

func (w *Worker) queue(pieces [][]byte) error {
	for w.out.backlog() > clientBuffer && !w.out.broken.Load() {
		w.awaitRoom(clientBuffer)
	}
	if w.out.broken.Load() {
		return errClosed
	}
	w.out.add(pieces...)
	return nil
}

// awaitRoom releases the lock until the daemon has taken all but limit bytes.
func (w *Worker) awaitRoom(limit int64) {
	w.waitForWriter(func() bool { return w.out.backlog() <= limit })
}

// waitForWriter releases the lock until isDone reports true, or the socket fails.
func (w *Worker) waitForWriter(isDone func() bool) {
	w.heldUp++
	w.mayRead.Signal()
	w.mu.Unlock()
	w.out.waitUntil(isDone, forever, nil)
	w.mu.Lock()
	w.heldUp--
}

// Flush waits until the daemon has been given all that was sent. Only a program
// that exits before [Worker.Run] returns needs it.
func (w *Worker) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awaitRoom(0); w.out.broken.Load() {
		return errClosed
	}
	return nil
}

func (w *Worker) readLoop() {
	var (
		lines  = newLineReader(w.socket)
		parser parser
		e      envelope
	)
	for {
		line, _, err := lines.next()
		if err != nil {
			w.onEnd()
			return
		}
		if parser.parse(line, &e) != nil {
			continue // the daemon died in the middle of it
		}
		w.mu.Lock()
		w.receive(&e)
		// A backlog stays with the daemon, which slows its senders. But a reply may be
		// behind it, and whoever should make room for a write may be waiting for us to read.
		for w.heldBytes > clientBuffer && len(w.calls) == 0 && w.heldUp == 0 {
			w.mayRead.Wait()
		}
		w.mu.Unlock()
	}
}

func (w *Worker) onEnd() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	// Outside a drain, the queued messages go to the successor, where their calls can succeed.
	if w.progress.isEnabled && !w.progress.isDraining {
		w.progress.isStopped = true
	}
	for _, replies := range w.calls {
		replies <- reply{err: errClosed}
	}
	clear(w.calls)
	w.mayReturn.Broadcast()
}
