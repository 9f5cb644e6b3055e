// Package sqlitefile opens the SQLite files in which the program keeps its own state.
package sqlitefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

// ErrNewer says that a later version of the program has changed the file's schema.
var ErrNewer = errors.New("it was written by a newer version of scheduld: use that version, or another state folder")

// A commit survives a crash of the program. One that must survive a loss of
// power too needs PRAGMA synchronous = FULL.
const settings = "_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)" +
	"&_pragma=synchronous(NORMAL)&_pragma=foreign_keys(ON)"

// Open opens or creates the file, which only its owner may read, and applies the
// goose migrations at the root of migrations. The result has one connection, so
// callers take turns instead of polling for SQLite's lock.
func Open(ctx context.Context, path string, migrations fs.FS) (*sql.DB, error) {
	db, err := open(ctx, path, migrations)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func open(ctx context.Context, path string, migrations fs.FS) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := create(path); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: settings}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if err := migrate(ctx, db, migrations); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// create sets the mode, which SQLite copies to the files beside this one. It must
// not open an existing file: closing that would drop this process's locks on it.
func create(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return errors.Unwrap(err)
	}
	return file.Close()
}

func migrate(ctx context.Context, db *sql.DB, migrations fs.FS) error {
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, migrations, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case current > known:
		return ErrNewer
	}
	_, err = provider.Up(ctx)
	return err
}
