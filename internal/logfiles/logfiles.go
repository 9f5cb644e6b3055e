// Package logfiles sends the output of chosen jobs and processes to rotated files, in place of the log.
package logfiles

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/supervisor"
)

// Files says where one job's or process's output goes. An empty path means the log.
type Files struct {
	Stdout, Stderr string
	// User is the child's "user" or "user:group". The files are opened with its rights.
	User string
	Rotation
}

// Rotation renames a file at MaxSize bytes, and retains Keep backups.
// A MaxSize of 0 disables rotation, and a Keep of 0 retains all backups.
type Rotation struct {
	MaxSize uint64
	Keep    int
}

// A Router is the [event.ChunkSink] in front of the log.
type Router struct {
	event.OutputSink
	routes atomic.Pointer[map[string]Files]
	open   sync.Map // path to *file
}

// Configure takes the files of each name. It closes all that are open, as some may no longer be used.
func (r *Router) Configure(routes map[string]Files) {
	r.routes.Store(&routes)
	r.Close()
}

// Output implements [event.OutputSink].
func (r *Router) Output(source event.Source, stream supervisor.Stream, lines []byte) {
	r.WriteChunk(source, supervisor.Chunk{Stream: stream, Data: lines, Lines: lines})
}

// WriteChunk implements [event.ChunkSink]. Output that cannot be written to its file goes to the log.
func (r *Router) WriteChunk(source event.Source, chunk supervisor.Chunk) {
	var files Files
	if routes := r.routes.Load(); routes != nil {
		files = (*routes)[source.Name()]
	}
	path := files.Stdout
	if chunk.Stream == supervisor.Stderr {
		path = files.Stderr
	}
	lines := chunk.Lines
	if path != "" {
		path = strings.ReplaceAll(path, process.InstanceMark, strconv.Itoa(source.Instance))
		entry, _ := r.open.LoadOrStore(path, &file{path: path})
		var warning error
		lines, warning = entry.(*file).appendChunk(source, chunk, files)
		if warning != nil {
			r.Event(event.Event{Time: time.Now(), Source: source, Detail: event.Warning("log_file.failed", warning)})
		}
	}
	if len(lines) > 0 {
		r.OutputSink.Output(source, chunk.Stream, lines)
	}
}

// Close closes the files. Output opens them again.
func (r *Router) Close() {
	for _, entry := range r.open.Range {
		entry.(*file).close()
	}
}
