package recent

import (
	"bytes"
	"unicode/utf8"

	"github.com/scheduld/scheduld/supervisor"
)

// A Tail is the end of a run's output. It keeps the end of stderr even if stdout
// has pushed that out: a last error is often read before the stdout that preceded it.
type Tail struct {
	Limit        int
	both, stderr []byte
	sinceStderr  int
}

// Add takes whole lines.
func (t *Tail) Add(stream supervisor.Stream, lines []byte) {
	t.both, t.sinceStderr = appendTail(t.both, lines, t.Limit), t.sinceStderr+len(lines)
	if stream == supervisor.Stderr {
		t.stderr, t.sinceStderr = appendTail(t.stderr, lines, t.Limit/4), 0
	}
}

func (t *Tail) String() string {
	if len(t.stderr) == 0 || t.sinceStderr < len(t.both) {
		return string(t.both)
	}
	head := string(t.stderr) + "[…]\n"
	return head + string(lastLines(t.both, t.Limit-len(head)))
}

// appendTail appends lines to tail, and keeps what [lastLines] would of the result.
func appendTail(tail, lines []byte, limit int) []byte {
	if len(lines) > limit {
		tail, lines = tail[:0], lastLines(lines, limit)
	}
	tail = append(tail, lines...)
	return tail[:copy(tail, lastLines(tail, limit))]
}

// lastLines returns the last whole lines that fit in limit bytes, or the end of the very last.
func lastLines(lines []byte, limit int) []byte {
	if len(lines) <= limit {
		return lines
	}
	if _, rest, _ := bytes.Cut(lines[len(lines)-limit-1:], []byte{'\n'}); len(rest) > 0 {
		return rest
	}
	end := lines[len(lines)-limit:]
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(end[0]); i++ {
		end = end[1:]
	}
	return end
}
