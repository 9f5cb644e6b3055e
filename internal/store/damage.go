package store

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/scheduld/scheduld/internal/event"
)

var errDamaged = errors.New("it is damaged")

// damage reads the whole file from the disk, and returns nil unless it finds any.
func (f *File) damage() error {
	err := f.readApart(func(db *sql.DB) error {
		var verdict string
		if err := db.QueryRow(`PRAGMA quick_check(1)`).Scan(&verdict); err != nil || verdict == "ok" {
			return err
		}
		return errDamaged
	}, "mode=ro")
	if !isDamage(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", f.Path, err)
}

// Check notices a file that was deleted, replaced or overwritten, to which SQLite would go
// on writing unseen. It is then [File.Failing] until the next write, which opens it anew.
func (f *File) Check() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db == nil {
		return
	}
	var gone []string
	var touched bool
	for i, suffix := range suffixes {
		now, err := os.Stat(f.Path + suffix)
		switch was := f.opened[i]; {
		case was != nil && (errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(was, now)):
			gone = append(gone, suffix)
		case slices.Contains(gone, ""):
			_ = os.Remove(f.Path + suffix) // it would be taken for that of the new database
		case suffix == "" && err == nil:
			touched = !now.ModTime().Equal(f.written)
		}
	}
	if len(gone) > 0 {
		f.close()
		f.report(fmt.Errorf("%s%s was deleted or replaced", f.Path, gone[0]))
	} else if touched {
		f.noteWrite()
		if err := f.damage(); err != nil {
			f.setAside(err)
		}
	}
}

func isDamage(err error) bool {
	return codeOf(err) == sqlite3.SQLITE_CORRUPT || codeOf(err) == sqlite3.SQLITE_NOTADB || errors.Is(err, errDamaged)
}

// setAside keeps a damaged file under another name, so that the next use begins a new one.
func (f *File) setAside(cause error) {
	kept := f.Path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000Z")
	// Renaming comes first, so that closing cannot fold the log into the damaged file and delete it.
	err := os.Rename(f.Path, kept)
	for _, suffix := range suffixes[1:] {
		if err == nil {
			_ = os.Rename(f.Path+suffix, kept+suffix) // there may be none
		}
	}
	f.close()
	if err == nil {
		f.health.Store(broken)
		f.announce(event.Failure(event.StoreDamaged, fmt.Errorf("%w; it is kept as %s, and a new one is begun", cause, kept)))
	}
}
