// Package history stores every run, off the path of the timers.
package history

import (
	"embed"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/recent"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/supervisor"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	// MaxOutput is how much is kept of the end of a run's output, and of its error.
	MaxOutput = 4 << 10
	// maxQueued bounds the bytes of the runs that wait to be written. Successes get half.
	maxQueued = 32 << 20

	running jobs.Status = "running"
)

// A Run is one stored run. Its fields are those of job.finished, and a few more.
type Run struct {
	Job        string       `json:"job"`
	Run        string       `json:"run"`
	Slot       time.Time    `json:"slot"`
	Status     jobs.Status  `json:"status"`
	DurationMS float64      `json:"duration_ms"`
	Attempts   int          `json:"attempts,omitempty"`
	ExitCode   *int         `json:"exit_code,omitempty"`
	Rows       *int64       `json:"rows,omitempty"`
	Error      string       `json:"error,omitempty"`
	Note       string       `json:"note,omitempty"`
	Trigger    jobs.Trigger `json:"trigger"`
	Started    time.Time    `json:"started"`
	// Host is set in a cluster.
	Host   string `json:"host,omitempty"`
	Output string `json:"output,omitempty"`
}

// Duration returns how long the run took.
func (r Run) Duration() time.Duration { return time.Duration(r.DurationMS * float64(time.Millisecond)) }

// End fills in how the run ended.
func (r *Run) End(o jobs.Outcome) {
	r.Status, r.DurationMS, r.ExitCode, r.Rows, r.Note = o.Status, event.Milliseconds(o.Duration), o.ExitCode, o.Rows, o.Note
	if o.Attempts > 1 {
		r.Attempts = o.Attempts
	}
	if o.Err != nil {
		r.Error = fmt.Sprintf("%.*s", MaxOutput, o.Err)
	}
}

// An entry is a run that is under way, or waits to be written. The history's lock guards it.
type entry struct {
	Run
	tail   *recent.Tail // from its first output until it ends
	queued bool
	taken  bool  // the writer has had it before
	seq    int64 // belongs to the writer
}

// cost is about how many bytes the entry takes.
func (e *entry) cost() int { return 400 + len(e.Output) + len(e.Error) }

// Settings may change with a reload.
type Settings struct {
	// Off records nothing more.
	Off bool
	// Keep is how many runs are kept of each job with each status.
	Keep int
	// Defined tells the jobs whose runs stay however old they are.
	Defined func(job string) bool
}

// A History is an [event.OutputSink].
type History struct {
	file   store.File
	writer *store.Writer
	// These belong to the writer.
	lastSeq int64
	opened  bool

	mu          sync.Mutex
	settings    Settings
	active      map[string]*entry
	queue       []*entry
	writing     []*entry // the queue that the writer has taken
	queuedBytes int
	dropped     int
	before      map[string]Before
}

// Path returns that of the history file in a state folder.
func Path(dir string) string { return filepath.Join(dir, "history.db") }

// Look returns a history that only answers queries, for when no daemon runs.
func Look(dir string) *History {
	files, _ := fs.Sub(migrations, "migrations") // that name is valid
	return &History{file: store.File{Path: Path(dir), Migrations: files}}
}

// Open starts recording. Runs that an earlier daemon left open are closed as interrupted.
func Open(dir string, bus *event.Bus, settings Settings) *History {
	h := Look(dir)
	h.file.Bus, h.settings, h.active = bus, settings, map[string]*entry{}
	// Resting keeps writing to a small share of one core, and a quiet daemon still writes at once.
	h.writer = store.StartWriter(h.flush, func(took time.Duration) time.Duration { return min(20*took, 250*time.Millisecond) })
	return h
}

// Configure applies to what is written from now on.
func (h *History) Configure(settings Settings) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.settings = settings
}

// Event implements [event.Sink].
func (h *History) Event(e event.Event) {
	switch d := e.Detail.(type) {
	case event.JobStarted:
		h.mu.Lock()
		defer h.mu.Unlock()
		if !h.settings.Off {
			started := &entry{Run: Run{Job: e.Job, Run: e.Run, Slot: d.Run.Slot, Status: running, Trigger: d.Run.Trigger, Started: e.Time}}
			h.active[e.Run] = started
			h.enqueue(started)
		}
	case event.JobFinished:
		h.mu.Lock()
		defer h.mu.Unlock()
		if ended := h.active[e.Run]; ended != nil {
			delete(h.active, e.Run)
			h.finish(ended, d)
		}
	}
}

func (h *History) finish(e *entry, d event.JobFinished) {
	if e.queued {
		h.queuedBytes -= e.cost()
	}
	e.End(d.Outcome)
	if e.tail != nil {
		e.Output, e.tail = e.tail.String(), nil
	}
	if e.queued {
		h.queuedBytes += e.cost()
	} else if !h.enqueue(e) {
		h.dropped++
	}
}

func (h *History) enqueue(e *entry) bool {
	room := maxQueued
	if e.Status == running || e.Status == jobs.OK {
		room /= 2
	}
	// A row that says "running" has to be closed, or it would turn into an interruption.
	if h.queuedBytes > room && !e.taken {
		return false
	}
	e.queued, h.queue, h.queuedBytes = true, append(h.queue, e), h.queuedBytes+e.cost()
	h.writer.Wake()
	return true
}

// Output implements [event.OutputSink].
func (h *History) Output(source event.Source, stream supervisor.Stream, lines []byte) {
	if source.Run == "" {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.active[source.Run]; e != nil {
		if e.tail == nil {
			e.tail = &recent.Tail{Limit: MaxOutput}
		}
		e.tail.Add(stream, lines)
	}
}

// Tail returns the end of the output of a run that is under way.
func (h *History) Tail(run string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.active[run]; e != nil && e.tail != nil {
		return e.tail.String()
	}
	return ""
}

// Close writes what is left.
func (h *History) Close() {
	if h.writer == nil || h.writer.Close() {
		h.file.Close()
	}
	lost := len(h.unwritten())
	h.mu.Lock()
	lost += h.dropped
	h.mu.Unlock()
	h.reportDropped(lost)
}
