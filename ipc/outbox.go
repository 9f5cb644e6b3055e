package ipc

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An outbox holds the lines that a socket has not taken yet. Whoever adds lines
// also writes them, if the socket has room; only a reader that is behind costs a goroutine.
type outbox struct {
	conn syscall.RawConn
	// keepsUnwritten retains the lines that the socket never accepted, for takeUnwritten.
	keepsUnwritten bool
	// added and written count bytes since the start.
	added, written atomic.Int64
	broken         atomic.Bool

	mu             sync.Mutex
	pending, spare []byte
	unwritten      []byte
	flushing       bool
	read           int64         // bytes that the other end is known to have read
	stuckSince     time.Time     // zero while the socket takes bytes
	progress       chan struct{} // closed when it takes some, if anyone waits
}

// maxIdleBuffer is the largest buffer that is kept for reuse.
const maxIdleBuffer = 256 << 10

func (o *outbox) backlog() int64 { return o.added.Load() - o.written.Load() }

// add queues the pieces of a line, and returns the position of its end.
func (o *outbox) add(pieces ...[]byte) int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.broken.Load() {
		if o.keepsUnwritten && len(o.unwritten) < MaxQueuedBytes {
			o.unwritten = append(o.unwritten, bytes.Join(pieces, nil)...)
		}
		return o.added.Load()
	}
	before := len(o.pending)
	for _, piece := range pieces {
		o.pending = append(o.pending, piece...)
	}
	return o.added.Add(int64(len(o.pending) - before))
}

// flush never blocks.
func (o *outbox) flush() {
	o.mu.Lock()
	if o.flushing || len(o.pending) == 0 {
		o.mu.Unlock()
		return
	}
	o.flushing = true
	batch := o.takePending(o.spare)
	o.mu.Unlock()

	rest := o.write(batch, batch, false)
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(rest) == 0 && len(o.pending) == 0 {
		o.finish(batch)
	} else {
		go o.writeAll(batch, rest)
	}
}

// flushSoon leaves the flush to a goroutine, which takes along what is added meanwhile.
func (o *outbox) flushSoon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.flushing && len(o.pending) > 0 {
		o.flushing = true
		go o.writeAll(o.spare, nil)
	}
}

func (o *outbox) writeAll(batch, rest []byte) {
	for {
		o.write(batch, rest, true)
		o.mu.Lock()
		if len(o.pending) == 0 {
			o.finish(batch)
			o.mu.Unlock()
			return
		}
		batch = o.takePending(batch)
		rest = batch
		o.mu.Unlock()
	}
}

func (o *outbox) takePending(replacement []byte) []byte {
	batch := o.pending
	o.pending, o.spare = replacement[:0], nil
	return batch
}

func (o *outbox) finish(batch []byte) {
	o.flushing = false
	if cap(batch) <= maxIdleBuffer {
		o.spare = batch
	}
	if cap(o.pending) > maxIdleBuffer {
		o.pending = nil
	}
}

// write writes data, a suffix of batch, and returns what the socket had no room for. After an error that is nothing.
func (o *outbox) write(batch, data []byte, wait bool) []byte {
	var failed bool
	err := o.conn.Write(func(fd uintptr) bool {
		for len(data) > 0 && !failed {
			// A raw call, because it cannot block and a plain one wakes the runtime's monitor thread.
			n, _, errno := unix.RawSyscall(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
			if errno == unix.EAGAIN {
				o.noteStuck()
				return !wait
			}
			if failed = errno != 0; !failed {
				data = data[n:]
				o.noteProgress(int(n))
			}
		}
		return true
	})
	if err != nil || failed {
		o.markBroken(batch, len(batch)-len(data))
		return nil
	}
	return data
}

func (o *outbox) noteStuck() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stuckSince.IsZero() {
		o.stuckSince = time.Now()
	}
}

func (o *outbox) noteProgress(n int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.written.Add(int64(n))
	o.notifyWaiters()
}

// markBroken records that the socket failed after writtenCount bytes of batch.
func (o *outbox) markBroken(batch []byte, writtenCount int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.keepsUnwritten {
		lineStart := bytes.LastIndexByte(batch[:min(writtenCount+1, len(batch))], '\n') + 1 // a line is usable without its newline
		o.unwritten = slices.Concat(o.unwritten, batch[lineStart:], o.pending)
	}
	o.broken.Store(true)
	o.pending = nil
	o.notifyWaiters()
}

func (o *outbox) notifyWaiters() {
	o.stuckSince = time.Time{}
	if o.progress != nil {
		close(o.progress)
		o.progress = nil
	}
}

// takeUnwritten returns the lines that the socket never accepted. The socket must be shut down.
func (o *outbox) takeUnwritten() []byte {
	o.flush()
	o.awaitRoom(0, forever, nil)
	o.mu.Lock()
	defer o.mu.Unlock()
	unwritten := o.unwritten
	o.unwritten, o.keepsUnwritten = nil, false
	return unwritten
}

const forever = time.Duration(math.MaxInt64)

// awaitRoom waits while the backlog is over limit. It reports false once the other end has read nothing for deafAfter.
func (o *outbox) awaitRoom(limit int64, deafAfter time.Duration, abort <-chan struct{}) bool {
	return o.waitUntil(func() bool { return o.backlog() <= limit }, deafAfter, abort)
}

// waitUntil is like awaitRoom for any condition that a write can make true.
func (o *outbox) waitUntil(isDone func() bool, deafAfter time.Duration, abort <-chan struct{}) bool {
	for {
		o.mu.Lock()
		patience := deafAfter
		if !o.stuckSince.IsZero() {
			patience -= time.Since(o.stuckSince)
		}
		if hasRoom := o.broken.Load() || isDone(); hasRoom || patience <= 0 {
			o.mu.Unlock()
			return hasRoom
		}
		if o.progress == nil {
			o.progress = make(chan struct{})
		}
		progress := o.progress
		o.mu.Unlock()

		select {
		case <-progress:
		case <-time.After(patience):
		case <-abort:
			return true
		}
	}
}

// readSoFar returns the position up to which the other end has surely read.
func (o *outbox) readSoFar() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.conn.Control(func(fd uintptr) {
		// The kernel counts its own overhead too, so this errs towards unread.
		if unread, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ); err == nil {
			o.read = max(o.read, o.written.Load()-int64(unread))
		}
	})
	return o.read
}
