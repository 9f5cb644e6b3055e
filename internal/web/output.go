package web

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/control"
)

const (
	// maxLines is how many recent lines a view begins with, and the most that one beat adds.
	maxLines     = 200
	maxLineBytes = 2 << 10
	beat         = 250 * time.Millisecond
	// heartbeat keeps a proxy from closing a quiet stream.
	heartbeat = 15 * time.Second
	// streamLife frees the place of a viewer that has stalled where no write fails. Others reconnect.
	streamLife = 5 * time.Minute
	// maxStreams leaves connections for the views, /metrics and /healthz.
	maxStreams = maxConnections / 4

	stampLayout = time.DateTime + ".000"
)

// A line is one of the text log, in its columns.
type line struct{ Stamp, Clock, Level, Kind, Text string }

// parseLine leaves out the name that the whole view is about.
func parseLine(text, name string) line {
	next := func() (column string) {
		column, text, _ = strings.Cut(strings.TrimLeft(text, " "), " ")
		return column
	}
	date, clock, level, kind := next(), next(), next(), next()
	seconds, _, _ := strings.Cut(clock, ".")
	return line{date + " " + clock, seconds, strings.ToLower(level), kind, strings.TrimPrefix(strings.TrimLeft(text, " "), name+": ")}
}

// A backlog holds the last lines of a log until they are taken, so that a flood costs a viewer no more than a trickle.
type backlog struct {
	mu      sync.Mutex
	lines   []string
	skipped int
}

// fill reads log to its end. It passes over the lines up to the stamp seen.
func (b *backlog) fill(log io.Reader, seen string) {
	reader := bufio.NewReaderSize(log, maxLineBytes)
	for {
		raw, long, err := reader.ReadLine()
		text := string(raw)
		if long {
			text = strings.ToValidUTF8(text, "") + "…"
		}
		for long && err == nil {
			_, long, err = reader.ReadLine()
		}
		if err != nil {
			return
		}
		if text[:min(len(text), len(stampLayout))] > seen {
			seen = "" // the clock may yet be set back
			b.add(text)
		}
	}
}

func (b *backlog) add(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lines = append(b.lines, text); len(b.lines) > maxLines {
		b.lines, b.skipped = b.lines[1:], b.skipped+1
	}
}

func (b *backlog) take(name string) (lines []line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.skipped > 0 {
		lines = append(lines, line{Level: "warn", Text: "Too fast to show: " + plural(b.skipped, "line is", "lines are") + " left out."})
	}
	for _, text := range b.lines {
		lines = append(lines, parseLine(text, name))
	}
	b.lines, b.skipped = nil, 0
	return lines
}

func (s *Server) openLog(ctx context.Context, name string, follow bool) (io.ReadCloser, error) {
	return control.Logs.Open(ctx, s.client, control.LogsRequest{Names: []string{name}, Lines: maxLines, Follow: follow, Text: true})
}

func (s *Server) recentOutput(ctx context.Context, name string) ([]line, error) {
	log, err := s.openLog(ctx, name, false)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	var recent backlog
	recent.fill(log, "")
	return recent.take(name), nil
}

// streamOutput sends the lines after a stamp as server-sent events, in the HTML of the view.
func (s *Server) streamOutput(w http.ResponseWriter, r *http.Request) {
	defer s.streams.Add(-1)
	if s.streams.Add(1) > maxStreams {
		http.Error(w, "too many viewers follow output", http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), streamLife)
	defer cancel()
	name := r.FormValue("name")
	seen := min(r.FormValue("after"), time.Now().Format(stampLayout))
	log, err := s.openLog(ctx, name, true)
	if err != nil {
		renderError(w, err, http.StatusServiceUnavailable, "")
		return
	}
	defer log.Close()

	var waiting backlog
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		waiting.fill(log, seen)
	}()

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // for nginx
	beats := time.NewTicker(beat)
	defer beats.Stop()
	var sent time.Time
	for last := false; !last; {
		select {
		case <-beats.C:
		case <-ended:
			last = true
		}
		if lines := waiting.take(name); len(lines) > 0 || time.Since(sent) > heartbeat {
			if sent = time.Now(); sendLines(w, lines) != nil {
				return
			}
		}
	}
}

func sendLines(w http.ResponseWriter, lines []line) error {
	html, err := execute(detailTemplate().Lookup("lines"), lines)
	if err != nil {
		return err
	}
	connection := http.NewResponseController(w)
	if err := connection.SetWriteDeadline(time.Now().Add(stallLimit)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "data: %s\n\n", bytes.ReplaceAll(html, []byte{'\n'}, nil)); err != nil {
		return err
	}
	return connection.Flush()
}
