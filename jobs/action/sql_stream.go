package action

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/scheduld/scheduld/internal/spool"
	"github.com/scheduld/scheduld/jobs"
)

// A resultStream writes the JSON of [encodeAnswers] to a [jobs.Output], as the rows arrive.
// It buffers 64 KiB, so a statement that fails after a few rows outputs nothing.
type resultStream struct {
	writer  *bufio.Writer // its first error is returned by every later write
	answers []answer
	// startedCount is the number of answers whose JSON has begun.
	startedCount int
	// spools holds the rows of parallel statements, which arrive in any order.
	spools []spool.Buffer
}

// newResultStream redirects the rows of answers to output. The caller must call release.
func newResultStream(ctx context.Context, output jobs.Output, answers []answer, parallel bool) *resultStream {
	s := &resultStream{writer: bufio.NewWriterSize(resultWriter{ctx, output}, 64<<10), answers: answers}
	if parallel && len(answers) > 1 {
		s.spools = make([]spool.Buffer, len(answers))
	}
	for i := range answers {
		answers[i].writeRows = func(data []byte) (err error) {
			if s.spools != nil {
				_, err = s.spools[i].Write(data)
				return err
			}
			s.advanceTo(i)
			_, err = s.writer.Write(data)
			return err
		}
	}
	return s
}

// advanceTo ends the answers before index, which must be complete, and begins the one at index.
func (s *resultStream) advanceTo(index int) {
	for ; s.startedCount <= index; s.startedCount++ {
		if s.startedCount > 0 {
			_, _ = s.writer.Write(append(s.answers[s.startedCount-1].appendSuffix(nil), ','))
		} else if len(s.answers) > 1 {
			_ = s.writer.WriteByte('[')
		}
		_, _ = s.writer.WriteString(answerPrefix)
	}
}

// finish writes the remainder, once all statements have ended.
func (s *resultStream) finish() error {
	for i := range s.spools {
		s.advanceTo(i)
		if _, err := io.Copy(s.writer, s.spools[i].NewReader()); err != nil {
			return fmt.Errorf("statement %d: %w", i+1, err)
		}
	}
	lastIndex := len(s.answers) - 1
	s.advanceTo(lastIndex)
	_, _ = s.writer.Write(s.answers[lastIndex].appendSuffix(nil))
	if len(s.answers) > 1 {
		_ = s.writer.WriteByte(']')
	}
	return s.writer.Flush()
}

func (s *resultStream) release() {
	for i := range s.spools {
		s.spools[i].Reset()
	}
}

// A resultWriter adapts [jobs.Output.WriteResult] to [io.Writer]. It fails once ctx has ended.
type resultWriter struct {
	ctx    context.Context
	output jobs.Output
}

func (w resultWriter) Write(data []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	w.output.WriteResult(w.ctx, data)
	return len(data), nil
}
