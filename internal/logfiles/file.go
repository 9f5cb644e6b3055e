package logfiles

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/supervisor"
)

// A file serializes the writes of all children to one path, and keeps their lines apart.
type file struct {
	path string

	mu      sync.Mutex
	handles map[string]*handle // by Files.User
	// unterminated reports that the file ends inside a line, which lastWriter may continue.
	unterminated bool
	lastWriter   writerID
}

type writerID struct {
	source event.Source
	stream supervisor.Stream
}

// appendChunk returns the lines that it could not write. warning is set for the first of consecutive failures.
func (f *file) appendChunk(source event.Source, chunk supervisor.Chunk, files Files) (unwritten []byte, warning error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	writer := writerID{source, chunk.Stream}
	continuesLine := f.unterminated && f.lastWriter == writer
	data := chunk.Data
	if len(data) == 0 && !continuesLine {
		return nil, nil
	}
	if chunk.Final {
		data = terminateLine(data)
	}

	h := f.getHandle(files.User)
	var writtenCount int
	var rotationErr error
	err := h.runAsUser(func() (err error) {
		if err := h.reopenIfReplaced(files.Rotation); err != nil {
			return err
		}
		if h.needsRotation(files.Rotation, len(data), continuesLine) {
			rotationErr = h.rotate(files.Rotation)
			if h.file == nil {
				return rotationErr
			}
		}
		if f.unterminated && !continuesLine && !h.isEmpty() {
			if _, err := h.write([]byte{'\n'}); err != nil {
				return err
			}
			f.unterminated = false
		}
		writtenCount, err = h.write(data)
		return err
	})
	if writtenCount > 0 {
		f.unterminated, f.lastWriter = data[writtenCount-1] != '\n', writer
	}
	if rotationErr != nil && !h.rotationFailing {
		warning = fmt.Errorf("cannot rotate %s: %w", f.path, rotationErr)
	}
	if err != nil && !h.failing {
		warning = fmt.Errorf("%w; output goes to the daemon's log until the file is writable", err)
	}
	h.failing, h.rotationFailing = err != nil, rotationErr != nil
	if err == nil {
		return nil, warning
	}
	f.lastWriter = writerID{} // the log receives the remainder of the line
	return terminateLine(data[bytes.LastIndexByte(data[:writtenCount], '\n')+1:]), warning
}

// terminateLine returns data with a final newline, without modifying its array.
func terminateLine(data []byte) []byte {
	if bytes.HasSuffix(data, []byte{'\n'}) {
		return data
	}
	return append(slices.Clip(data), '\n')
}

func (f *file) getHandle(user string) *handle {
	if f.path == "/dev/stdout" || f.path == "/dev/stderr" {
		user = "" // these name the daemon's own descriptors, and no child can redirect them
	}
	if f.handles == nil {
		f.handles = map[string]*handle{}
	}
	if f.handles[user] == nil {
		f.handles[user] = &handle{path: f.path, user: user}
	}
	return f.handles[user]
}

func (f *file) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range f.handles {
		h.close()
	}
	f.handles = nil
}
