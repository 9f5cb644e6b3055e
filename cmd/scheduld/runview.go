package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/segmentio/encoding/json"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/printable"
	"github.com/scheduld/scheduld/internal/spool"
	"github.com/scheduld/scheduld/supervisor"
)

// A runView shows the lines of a run.
type runView struct {
	job       string
	asJSON    bool
	terminals map[supervisor.Stream]bool
	bars      atomic.Pointer[bars] // while they are on the screen

	stdout runStdout
	// hasResult reports that the current attempt has streamed a result.
	hasResult bool
	// result buffers it where it must be complete before it is printed: with asJSON, and for a terminal.
	result spool.Buffer
	// droppedCount is the number of lines that the daemon did not send.
	droppedCount int
	// stderrUnterminated reports that the job's stderr ends inside a line.
	stderrUnterminated atomic.Bool
}

var (
	progressEvent = event.BatchProgress{}.Kind()
	droppedEvent  = event.LogDropped{}.Kind()
	retryingEvent = event.JobRetrying{}.Kind()
)

// A runLine has the fields of every kind of line that a view shows.
type runLine struct {
	control.RunLine
	event.BatchProgress
	Line  string `json:"line"`
	Error string `json:"error"`
	Count int    `json:"count"`
}

// An outputError is a failure to write the output of a run.
type outputError struct{ error }

func (e outputError) Error() string { return "cannot write the output: " + e.error.Error() }

func newRunView(job string, asJSON bool) *runView {
	return &runView{job: job, asJSON: asJSON, terminals: map[supervisor.Stream]bool{supervisor.Stdout: isTerminal(os.Stdout), supervisor.Stderr: isTerminal(os.Stderr)}}
}

// getExactStreams returns the streams that the view copies byte for byte.
func (v *runView) getExactStreams() (streams []supervisor.Stream) {
	for stream, onTerminal := range v.terminals {
		if !onTerminal && !v.asJSON {
			streams = append(streams, stream)
		}
	}
	return streams
}

// showUntil shows lines up to one with that event, and returns it.
func (v *runView) showUntil(lines *bufio.Scanner, kind string) (control.RunLine, error) {
	defer v.finishBars()
	for lines.Scan() {
		var line runLine
		if err := json.Unmarshal(lines.Bytes(), &line); err != nil {
			break // it was cut short
		}
		if line.Event == droppedEvent {
			v.droppedCount += line.Count
		}
		show := v.showText
		if v.asJSON {
			show = v.showJSON
		}
		if err := show(line, lines.Bytes()); err != nil {
			return line.RunLine, outputError{err}
		}
		if line.Event == kind {
			return line.RunLine, nil
		}
	}
	return control.RunLine{}, errors.Join(errors.New("the daemon ended before the run did"), v.stdout.flush())
}

// showJSON prints a line as it was received. A streamed result becomes the "data" of the last line.
func (v *runView) showJSON(line runLine, encoded []byte) error {
	switch {
	case line.Event == control.RunResult:
		_, err := v.result.Write(line.Bytes)
		return err
	case line.Event == retryingEvent:
		v.result.Reset()
	case line.Event == control.RunEnded && v.result.Len() > 0 && line.HasResult:
		fields := bytes.NewReader(bytes.TrimSuffix(encoded, []byte("}")))
		_, err := io.Copy(os.Stdout, io.MultiReader(fields, strings.NewReader(`,"data":`), v.result.NewReader(), strings.NewReader("}\n")))
		return err
	}
	return v.printLine(supervisor.Stdout, string(encoded))
}

func (v *runView) showText(line runLine, encoded []byte) (err error) {
	switch line.Event {
	case control.RunOutput:
		if line.Stream == supervisor.Stderr {
			v.stderrUnterminated.Store(!bytes.HasSuffix(line.Bytes, []byte("\n")))
		}
		_, err = v.getWriter(line.Stream).Write(line.Bytes)
	case "output":
		if v.terminals[line.Stream] {
			line.Line = printable.String(line.Line)
		}
		err = v.printLine(line.Stream, line.Line)
	case control.RunResult:
		v.hasResult = true
		if v.terminals[supervisor.Stdout] {
			_, err = v.result.Write(line.Bytes)
		} else {
			_, err = v.stdout.Write(line.Bytes)
		}
	case progressEvent:
		err = v.showProgress(line.BatchProgress, encoded)
	case retryingEvent:
		err = v.showRetry(line.Error)
	case control.RunAccepted:
		v.stdout.expectRetries(line.Retries)
		v.showStatus(line.Text)
	case control.RunEnded:
		v.finishBars()
		err = v.finishOutput(line.RunLine)
		v.showStatus(line.Text)
	}
	return err
}

func (v *runView) showProgress(progress event.BatchProgress, encoded []byte) error {
	switch {
	case v.terminals[supervisor.Stdout]:
		if v.bars.Load() == nil {
			v.bars.Store(newBars())
		}
		v.bars.Load().show(progress)
		return nil
	case !v.stdout.unterminated:
		return v.printLine(supervisor.Stdout, string(encoded))
	case progress.Done:
		return v.printLine(supervisor.Stdout, "\n"+string(encoded))
	}
	return nil // it would split a line of a chunk handler's output
}

func (v *runView) showRetry(cause string) error {
	discardedSize, err := v.stdout.discardAttempt()
	if err == nil && v.hasResult && v.stdout.unterminated {
		err = v.printLine(supervisor.Stdout, "")
	}
	v.hasResult = false
	v.result.Reset()
	if discardedSize > 0 {
		cause += "; discarded " + humanize.IBytes(uint64(discardedSize)) + " of stdout"
	}
	v.showStatus(cause + "; trying again")
	return err
}

// finishOutput prints the result, and whatever else is still buffered.
func (v *runView) finishOutput(ended control.RunLine) error {
	if err := v.stdout.flush(); err != nil {
		return err
	}
	switch {
	case v.hasResult && !v.terminals[supervisor.Stdout]:
		return v.printLine(supervisor.Stdout, "")
	case v.hasResult && ended.HasResult:
		return printIndentedJSON(v.result.NewReader())
	case len(ended.Data) > 0 && string(ended.Data) != "null":
		return printJSON(ended.Data)
	}
	return nil
}

// getWriter keeps lines for the terminal from running into the bars.
func (v *runView) getWriter(stream supervisor.Stream) io.Writer {
	if b := v.bars.Load(); b != nil && v.terminals[stream] {
		return b
	}
	if stream == supervisor.Stderr {
		return os.Stderr
	}
	return &v.stdout
}

func (v *runView) printLine(stream supervisor.Stream, line string) error {
	_, err := fmt.Fprintln(v.getWriter(stream), line)
	return err
}

func (v *runView) showStatus(text string) {
	if text != "" {
		v.say("%s: %s", v.job, text)
	}
}

// say prints a message on a line of its own. It is safe for concurrent use.
func (v *runView) say(format string, args ...any) {
	message := printable.String(fmt.Sprintf(format, args...))
	if v.stderrUnterminated.Swap(false) {
		message = "\n" + message
	}
	_ = v.printLine(supervisor.Stderr, message) // a message is not part of the job's output
}

func (v *runView) finishBars() {
	if b := v.bars.Swap(nil); b != nil {
		b.finish()
	}
}

func (v *runView) showDetached(accepted control.RunLine) error {
	if v.asJSON {
		return nil
	}
	return v.printLine(supervisor.Stdout, accepted.Run)
}
