// Package store keeps in the state folder what must survive a restart. Nothing
// that happens to its files may stop the daemon's work.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/sqlitefile"
)

// A File is a SQLite file that is opened when it is needed, and again after trouble.
type File struct {
	Path       string
	Migrations fs.FS
	// Bus hears when writes begin to fail and work again. A File with none is
	// only being looked at, and leaves a damaged file where it is.
	Bus *event.Bus

	health atomic.Int32
	mu     sync.Mutex
	db     *sql.DB
	// Check compares the disk with these: the files as they were opened, and the time of our last write.
	opened  [len(suffixes)]fs.FileInfo
	written time.Time

	newsMu sync.Mutex
	news   []event.Event
}

// suffixes name the database, its log, and the index that SQLite shares between connections.
var suffixes = [...]string{"", "-wal", "-shm"}

// Use calls fn with the database. If that proves damaged, it is set aside, and the next call starts a new one.
func (f *File) Use(fn func(*sql.DB) error) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db == nil {
		err = f.open()
	}
	if err == nil {
		if err = fn(f.db); err != nil {
			err = fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	switch code := codeOf(err); {
	case isDamage(err) && f.Bus != nil:
		f.setAside(err)
	case code == sqlite3.SQLITE_READONLY, code == sqlite3.SQLITE_IOERR, code == sqlite3.SQLITE_ERROR:
		f.close() // only a new connection gains the right to write, or makes anew what was emptied
	}
	return err
}

func (f *File) open() (err error) {
	f.db, err = sqlitefile.Open(context.Background(), f.Path, f.Migrations)
	for i, suffix := range suffixes {
		f.opened[i], _ = os.Stat(f.Path + suffix)
	}
	f.noteWrite()
	if codeOf(err) == sqlite3.SQLITE_ERROR { // migrating hides the cause
		return cmp.Or(f.damage(), err)
	}
	return err
}

// noteWrite tells our own changes to the file from those of others.
func (f *File) noteWrite() {
	if info, err := os.Stat(f.Path); err == nil {
		f.written = info.ModTime()
	}
}

// Read is like [File.Use]. It also works while a write waits for a lock, and on a disk too full for the shared index.
func (f *File) Read(fn func(*sql.DB) error) error {
	if f.Failing() {
		// The writer may hold the whole file for a moment, as it begins a new one.
		if err := f.readApart(fn, "mode=ro&_pragma=busy_timeout(1000)"); err == nil {
			return nil
		} else if codeOf(err) == sqlite3.SQLITE_BUSY {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	err := f.Use(fn)
	if code := codeOf(err); code != sqlite3.SQLITE_IOERR && code != sqlite3.SQLITE_FULL {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.close()
	if f.readApart(fn, "mode=rw&_pragma=locking_mode(EXCLUSIVE)") == nil {
		return nil
	}
	return err
}

// readApart uses a connection of its own, and so waits for no call under way.
func (f *File) readApart(fn func(*sql.DB) error, settings string) error {
	db, _ := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: f.Path, RawQuery: settings}).String())
	defer db.Close()
	return fn(db)
}

// Write calls fn in a transaction, and reports the first failure in a row.
func (f *File) Write(fn func(*sql.Tx) error) error {
	defer time.AfterFunc(Patience, f.ReportSlow).Stop()
	err := f.Use(func(db *sql.DB) error {
		defer f.noteWrite()
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		if err := fn(tx); err != nil {
			_ = tx.Rollback() // SQLite may have done so already
			return err
		}
		return tx.Commit()
	})
	f.report(err)
	return err
}

// codeOf returns SQLite's primary result code, or 0 for any other error.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

// Close waits for the call under way.
func (f *File) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.close()
}

func (f *File) close() {
	if f.db != nil {
		_ = f.db.Close() // what was committed is in the log, whatever this says
		f.db = nil
	}
}
