package control

import (
	"context"
	"io"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/logs"
)

// Logs streams log lines: the recent ones, then with Follow new ones until the caller leaves or the daemon stops.
const Logs Endpoint[LogsRequest, None] = "/logs"

// A LogsRequest selects lines, and says how to write them.
type LogsRequest struct {
	// Names are jobs, processes and instances. With none, every line counts.
	Names []string `json:"names"`
	// Lines is how many recent ones come first.
	Lines  int  `json:"lines"`
	Follow bool `json:"follow"`
	// Text asks for lines for people, in place of JSON.
	Text   bool `json:"text"`
	Colour bool `json:"colour"`
}

// A heldWriter writes nothing until it is released, so that a log can subscribe before what has to precede its lines is written.
type heldWriter struct {
	w        io.Writer
	released <-chan struct{}
}

func (h heldWriter) Write(p []byte) (int, error) {
	<-h.released
	return h.w.Write(p)
}

func (s *Server) logs(ctx context.Context, r LogsRequest, w io.Writer) error {
	wanted, err := s.selectNames(r.Names...)
	if err != nil {
		return err
	}
	// Someone who only watches must not slow a child.
	settings := logs.Settings{Format: logs.JSON(), Level: zapcore.DebugLevel, Pace: logs.NeverSlow, Only: func(source event.Source) bool {
		return wanted.has(source.Name()) || wanted.has(source.Label())
	}}
	if r.Text {
		settings.Format = logs.Text(r.Colour)
	}

	now, caughtUp := time.Now(), make(chan struct{})
	if r.Follow {
		log := logs.New(heldWriter{w, caughtUp}, settings)
		defer log.Finish()
		defer s.Bus.Subscribe(log)()
	}
	var lines []byte
	for _, e := range s.Recent.Last(r.Lines, now, settings.Only) {
		lines = settings.Format.Append(lines, e)
	}
	_, _ = w.Write(lines) // if the caller has left, ctx ends
	if close(caughtUp); r.Follow {
		select {
		case <-ctx.Done():
		case <-s.Stopped:
		}
	}
	return nil
}
