package logs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/supervisor"
)

type line struct {
	Time, Level, Event, Process, Stream, Line string
	Count                                     int
}

var chatty = event.Source{Process: "chatty"}

// tally returns the output lines that arrived, and how many were reported lost.
func tally(t *testing.T, log []byte) (arrived []string, lost, torn int) {
	t.Helper()
	for text := range bytes.Lines(log) {
		var l line
		if json.Unmarshal(text, &l) != nil {
			torn++
		} else if lost += l.Count; l.Event == "output" {
			arrived = append(arrived, l.Line)
		}
	}
	return arrived, lost, torn
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func flood(l *Log, lines int) {
	for i := range lines {
		l.Output(chatty, supervisor.Stdout, fmt.Appendf(nil, "%d %s\n", i, strings.Repeat("x", 1000)))
	}
}

func TestSlowReaderLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got bytes.Buffer
		l := New(writerFunc(func(p []byte) (int, error) {
			time.Sleep(stalledAfter / 2)
			return got.Write(p)
		}), Settings{Format: JSON()})
		flood(l, 2000)
		l.Close()
		arrived, lost, _ := tally(t, got.Bytes())
		if len(arrived) != 2000 || lost != 0 || !strings.HasPrefix(arrived[1999], "1999 ") {
			t.Errorf("%d lines arrived and %d were lost, want all 2000 in order", len(arrived), lost)
		}
	})
}

func TestReaderThatIsSlowWithinALineHasNotStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got bytes.Buffer
		l := New(writerFunc(func(p []byte) (int, error) {
			time.Sleep(time.Duration(len(p)) * time.Second / pipePiece)
			return got.Write(p)
		}), Settings{Format: JSON()})
		for range 10 {
			l.Output(chatty, supervisor.Stdout, []byte(strings.Repeat("x", supervisor.MaxLine)+"\n"))
		}
		l.Close()
		if arrived, lost, _ := tally(t, got.Bytes()); len(arrived) != 10 {
			t.Errorf("%d lines arrived and %d were lost, want all 10", len(arrived), lost)
		}
	})
}

func TestStalledReaderLosesCountedLinesAndNoEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got bytes.Buffer
		resume := make(chan struct{})
		l := New(writerFunc(func(p []byte) (int, error) { <-resume; return got.Write(p) }), Settings{Format: JSON()})
		start := time.Now()
		flood(l, 2000)
		l.Event(event.Event{Detail: event.Info("still.here", "")})
		if took := time.Since(start); took != stalledAfter {
			t.Errorf("the child was held up for %v, want %v", took, stalledAfter)
		}
		close(resume)
		synctest.Wait()
		l.Close()
		arrived, lost, _ := tally(t, got.Bytes())
		if lost == 0 || len(arrived)+lost != 2000 || l.Dropped() != int64(lost) {
			t.Errorf("%d lines arrived and %d were reported lost, of 2000", len(arrived), lost)
		}
		if !strings.Contains(got.String(), "still.here") {
			t.Error("the event was dropped")
		}
	})
}

func TestWriteThatFailsOnceIsCountedAndTearsOneLine(t *testing.T) {
	var got bytes.Buffer
	writes := 0
	l := New(writerFunc(func(p []byte) (int, error) {
		if writes++; writes == 5 {
			got.Write(p[:10])
			return 10, errors.New("no space left")
		}
		return got.Write(p)
	}), Settings{Format: JSON()})
	flood(l, 10_000)
	l.Close()
	if arrived, lost, torn := tally(t, got.Bytes()); lost == 0 || len(arrived)+lost != 10_000 || torn != 1 {
		t.Errorf("%d lines arrived, %d were reported lost and %d torn, of 10,000", len(arrived), lost, torn)
	}
}

func TestCloseGivesUpOnAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer r.Close()
		l := New(w, Settings{Format: JSON()})
		flood(l, 10)
		start := time.Now()
		l.Close()
		if took := time.Since(start); took != stalledAfter {
			t.Errorf("Close took %v, want %v", took, stalledAfter)
		}
	})
}

func TestAnyBytesMakeOneLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := bytes.ReplaceAll(rapid.SliceOf(rapid.Byte()).Draw(t, "text"), []byte("\n"), nil)
		lines := append(bytes.Clone(text), '\n')

		encoded := JSON().AppendOutput(nil, time.Now(), chatty, supervisor.Stderr, lines)
		var l line
		if err := json.Unmarshal(encoded, &l); err != nil || !utf8.Valid(encoded) || l.Process != "chatty" || l.Stream != "stderr" {
			t.Fatalf("%q: %v", encoded, err)
		}
		if want := strings.TrimSuffix(string(text), "\r"); utf8.Valid(text) && l.Line != want {
			t.Fatalf("got the line %q, want %q", l.Line, want)
		}

		plain := Text(false).AppendOutput(nil, time.Now(), chatty, supervisor.Stderr, lines)
		if i := bytes.IndexAny(plain, "\n\r\x1b\x00\u009b"); i != len(plain)-1 || !utf8.Valid(plain) {
			t.Fatalf("%q is not one plain line", plain)
		}
	})
}

func TestFormats(t *testing.T) {
	e := event.Event{
		Time:    time.Date(2030, 1, 2, 3, 4, 5, 6000, time.UTC),
		Process: "web", Instance: 1,
		Detail: event.ProcessExited{PID: 7, Exit: supervisor.Exit{Code: 3}, Uptime: time.Second, Reason: "failed", Failures: 1, RestartIn: new(time.Duration)},
	}
	for want, format := range map[string]Format{
		`{"level":"warn","time":"2030-01-02T03:04:05.000006Z","event":"process.exited","process":"web","instance":1,` +
			`"pid":7,"exit_code":3,"reason":"failed","uptime_ms":1000,"failures":1,"restart_in_ms":0}`: JSON(),
		"2030-01-02 03:04:05.000 WARN  process.exited   web/1: exit code 3 after 1s: failed; starting again": Text(false),
		"<4>WARN process.exited   web/1: exit code 3 after 1s: failed; starting again":                       Journal(),
	} {
		if got := string(format.Append(nil, e)); got != want+"\n" {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}
