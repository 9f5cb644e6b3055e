package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// A Stream is one of a child's two outputs.
type Stream string

// The values of [Stream].
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// An OutputFunc takes one or more lines, each ending in a newline. The bytes are
// its own only until it returns. While it blocks, the child's pipe fills, which
// slows the child and nothing else.
type OutputFunc func(stream Stream, lines []byte)

// WriteChunk is the [ChunkFunc] that passes the lines of chunk, if any, to f.
func (f OutputFunc) WriteChunk(chunk Chunk) {
	if len(chunk.Lines) > 0 {
		f(chunk.Stream, chunk.Lines)
	}
}

// A Chunk is a part of one stream, both as exact bytes and as lines.
type Chunk struct {
	Stream Stream
	// Data continues the Data of the previous chunk. It ends in a newline, unless the
	// line exceeds the maximum length, is unterminated after half a second, or is Final.
	Data []byte
	// Lines holds the lines that Data completes, as an [OutputFunc] receives them.
	Lines []byte
	// Final marks the end of a line that was unterminated at EOF or at [Child.Flush].
	Final bool
}

// A ChunkFunc receives chunks. Like an [OutputFunc], it may block, and must not retain the bytes.
type ChunkFunc func(Chunk)

// partialLineDelay is how long an unterminated line is buffered. The delay keeps
// a line that takes several writes in one chunk.
const partialLineDelay = 500 * time.Millisecond

// MaxLine is the most bytes in a line. A longer one is split.
const MaxLine = 64 << 10

// A buffer has room for an unfinished line and a full pipe.
type buffer [MaxLine + 64<<10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// A pipe carries one stream of one child, and of whatever inherits it.
type pipe struct {
	spawner *Spawner
	stream  Stream
	output  ChunkFunc

	mu         sync.Mutex
	fd         int // -1 once closed
	unfinished []byte
	// deliveredCount is the length of the prefix of unfinished that was delivered as Data.
	deliveredCount int
	// partialDeadline is when the remainder is due. It is zero if there is none.
	partialDeadline time.Time
	partialTimer    *time.Timer // nil unless pending
}

// newPipe returns a pipe and the end for the child.
func (s *Spawner) newPipe(stream Stream, output ChunkFunc) (*pipe, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, fmt.Errorf("create a pipe: %w", err)
	}
	return &pipe{spawner: s, stream: stream, output: output, fd: ends[0]}, ends[1], nil
}

// watch starts reading.
func (p *pipe) watch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spawner.pipes.Store(p, nil)
	if _, err := unix.FcntlInt(uintptr(p.fd), unix.F_SETFL, unix.O_NONBLOCK); err != nil {
		return err
	}
	return p.spawner.poller.add(p.fd, func() { go p.pump() })
}

func (p *pipe) pump() {
	for more := true; more; {
		p.mu.Lock()
		if more = p.read() > 0; !more && p.fd >= 0 {
			p.spawner.poller.rearm(p.fd)
		}
		p.mu.Unlock()
	}
}

// flush delivers all that has been written so far. It does not wait for the
// pipe's end, which a process in the background may put off for ever.
func (p *pipe) flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fd < 0 {
		return
	}
	for left, _ := unix.IoctlGetInt(p.fd, unix.TIOCINQ); left > 0; {
		n := p.read()
		if n == 0 {
			break
		}
		left -= n
	}
	p.finishLine()
}

// read delivers the whole lines of one read, and returns how many bytes it took.
func (p *pipe) read() int {
	if p.fd < 0 {
		return 0
	}
	buf, _ := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	held := copy(buf[:], p.unfinished)
	n, err := unix.Read(p.fd, buf[held:])
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0
	case n <= 0:
		p.finishLine()
		p.closeLocked()
		return 0
	}
	rest := splitLines(buf[:held+n], p.spawner.maxLine, func(lines []byte, split bool) {
		data := lines
		if split {
			data = lines[:len(lines)-1]
		}
		// A split at a rune boundary can precede the end of the delivered prefix.
		skipCount := min(p.deliveredCount, len(data))
		p.deliveredCount -= skipCount
		p.partialDeadline = time.Time{}
		p.output(Chunk{Stream: p.stream, Data: data[skipCount:], Lines: lines})
	})
	p.unfinished = append(p.unfinished[:0], rest...)
	if len(rest) > p.deliveredCount && p.partialDeadline.IsZero() {
		p.partialDeadline = time.Now().Add(partialLineDelay)
		if p.partialTimer == nil {
			p.partialTimer = time.AfterFunc(partialLineDelay, p.deliverPartialLine)
		}
	}
	return n
}

// deliverPartialLine delivers the unterminated line as Data once partialDeadline has passed.
func (p *pipe) deliverPartialLine() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if remaining := time.Until(p.partialDeadline); remaining > 0 {
		p.partialTimer = time.AfterFunc(remaining, p.deliverPartialLine)
		return
	}
	p.partialTimer, p.partialDeadline = nil, time.Time{}
	if data := p.unfinished[p.deliveredCount:]; len(data) > 0 {
		p.deliveredCount = len(p.unfinished)
		p.output(Chunk{Stream: p.stream, Data: data})
	}
}

func (p *pipe) finishLine() {
	if len(p.unfinished) > 0 {
		p.output(Chunk{Stream: p.stream, Data: p.unfinished[p.deliveredCount:], Lines: append(p.unfinished, '\n'), Final: true})
	}
	p.unfinished, p.deliveredCount, p.partialDeadline = nil, 0, time.Time{}
}

func (p *pipe) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
}

func (p *pipe) closeLocked() {
	if p.fd >= 0 {
		p.spawner.poller.remove(p.fd)
		p.spawner.pipes.Delete(p)
		p.fd = -1
	}
}

// splitLines delivers the whole lines in data, cut to at most limit bytes each,
// and returns the unfinished one. split reports that the final newline was inserted.
func splitLines(data []byte, limit int, deliver func(lines []byte, split bool)) []byte {
	for {
		window := data[:min(len(data), limit+1)]
		if end := bytes.LastIndexByte(window, '\n') + 1; end > 0 {
			deliver(data[:end], false)
			data = data[end:]
			continue
		}
		if len(data) <= limit {
			return data
		}
		cut := limit
		for cut > limit-utf8.UTFMax+1 && !utf8.RuneStart(data[cut]) {
			cut--
		}
		displaced := data[cut]
		data[cut] = '\n'
		deliver(data[:cut+1], true)
		data[cut] = displaced
		data = data[cut:]
	}
}
