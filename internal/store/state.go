package store

import (
	"database/sql"
	"embed"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/event"
)

//go:embed migrations/*.sql
var migrations embed.FS

// A Kind is a sort of mark. Its text is stored.
type Kind string

// The values of [Kind].
const (
	LastSlot    Kind = "slot"
	Pause       Kind = "pause"
	LastSuccess Kind = "success"
	Trouble     Kind = "trouble"
	// SharedPause is the copy of one in the cluster's database.
	SharedPause Kind = "shared pause"
	// Lease is this host's last token in the cluster of that name.
	Lease Kind = "lease"
)

// A Mark is a time and a note. The zero value is no mark.
type Mark struct {
	At   time.Time
	Note string
}

type key struct {
	kind Kind
	name string
}

// State holds marks in memory, and writes them behind.
type State struct {
	file   File
	writer *Writer
	loaded bool // belongs to the writer

	mu      sync.Mutex
	marks   map[key]Mark
	dirty   map[key]Mark
	syncDue bool
}

// OpenState reads the marks in a state folder. If it cannot, it says so on the bus and starts with none.
func OpenState(dir string, bus *event.Bus) *State {
	files, _ := fs.Sub(migrations, "migrations") // that name is valid
	s := &State{file: File{Path: filepath.Join(dir, "state.db"), Migrations: files, Bus: bus}, marks: map[key]Mark{}, dirty: map[key]Mark{}}
	read := make(chan struct{})
	tried := sync.OnceFunc(func() { close(read) })
	s.writer = StartWriter(func() error { defer tried(); return s.flush() }, func(time.Duration) time.Duration { return 0 })
	if !Await(read, Patience) {
		s.file.ReportSlow()
	}
	return s
}

// News returns the last events about the file, for a sink that subscribes after it was opened.
func (s *State) News() []event.Event { return s.file.latestNews() }

// Get returns a mark, or the zero one.
func (s *State) Get(kind Kind, name string) Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.marks[key{kind, name}]
}

// All returns the marks of a kind, by name.
func (s *State) All(kind Kind) map[string]Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[string]Mark{}
	for k, mark := range s.marks {
		if k.kind == kind {
			all[k.name] = mark
		}
	}
	return all
}

// Set replaces a mark, or with the zero one removes it. It never blocks.
func (s *State) Set(kind Kind, name string, mark Mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(key{kind, name}, mark)
}

func (s *State) set(k key, mark Mark) {
	if s.marks[k], s.dirty[k] = mark, mark; mark.At.IsZero() {
		delete(s.marks, k)
	}
	s.writer.Wake()
}

// Save waits, for limit at most, until what has been set would survive a crash.
func (s *State) Save(limit time.Duration) error {
	if !s.file.Failing() && !s.writer.Flush(limit) {
		s.file.ReportSlow()
	}
	if s.file.Failing() {
		return errors.New(s.file.Path + " cannot be written")
	}
	return nil
}

// ForgetAfter is how long the marks and the runs of a name outlast its removal from the configuration.
const ForgetAfter = 30 * 24 * time.Hour

// Prune removes the old marks of names that are not defined.
func (s *State) Prune(defined func(name string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for k, mark := range s.marks {
		if time.Since(mark.At) > ForgetAfter && k.kind != Lease && !defined(k.name) {
			s.set(k, Mark{})
		}
	}
}

// Close writes what is left.
func (s *State) Close() {
	if s.writer.Close() {
		s.file.Close()
	}
}

func (s *State) flush() error {
	if !s.loaded {
		err := s.file.Read(s.load)
		if isDamage(err) {
			err = s.file.Read(s.load) // of a new file
		}
		if err != nil {
			s.file.report(err)
			return err
		}
	}
	s.file.Check()
	s.mu.Lock()
	batch := s.dirty
	if s.dirty = map[key]Mark{}; s.file.Failing() {
		maps.Copy(batch, s.marks) // the file may be a new one
	}
	s.mu.Unlock()
	if len(batch) == 0 && !s.file.Failing() {
		return nil
	}

	err := s.file.Write(func(tx *sql.Tx) error { return writeMarks(tx, batch) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		maps.Copy(batch, s.dirty)
		s.dirty = batch
	} else if !s.syncDue {
		s.syncDue = true
		time.AfterFunc(syncDelay, s.syncToDisk)
	}
	return err
}

// syncDelay keeps the wait for the disk away from runs that are due. A loss of power may lose that much.
const syncDelay = 300 * time.Millisecond

func (s *State) syncToDisk() {
	s.mu.Lock()
	s.syncDue = false
	s.mu.Unlock()
	// SQLite holds no lock on its log, so opening that here disturbs none.
	if log, err := os.Open(s.file.Path + "-wal"); err == nil {
		_, _ = log.Sync(), log.Close() // the next write meets any trouble
	}
}

func (s *State) load(db *sql.DB) error {
	rows, err := db.Query(`SELECT kind, name, at, note FROM marks`)
	if err != nil {
		return err
	}
	defer rows.Close()
	stored := map[key]Mark{}
	for rows.Next() {
		var k key
		var at int64
		var note string
		if err := rows.Scan(&k.kind, &k.name, &at, &note); err != nil {
			return err
		}
		stored[k] = Mark{time.Unix(0, at), note}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for k, mark := range stored {
		if _, newer := s.dirty[k]; !newer {
			s.marks[k] = mark
		}
	}
	s.loaded = rows.Err() == nil
	return rows.Err()
}

func writeMarks(tx *sql.Tx, batch map[key]Mark) error {
	replace, err := tx.Prepare(`REPLACE INTO marks VALUES (?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	for k, mark := range batch {
		if mark.At.IsZero() {
			_, err = tx.Exec(`DELETE FROM marks WHERE kind = ? AND name = ?`, k.kind, k.name)
		} else {
			_, err = replace.Exec(k.kind, k.name, mark.At.UnixNano(), mark.Note)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
