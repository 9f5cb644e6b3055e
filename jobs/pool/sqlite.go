package pool

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/scheduld/scheduld/internal/backoff"
)

const inMemory = ":memory:"

// SQLite's own wait for a lock polls ever more rarely, so it is short, and repeated.
const sqliteSettings = "_pragma=busy_timeout(200)"

func sqlitePath(address string) string {
	_, path, _ := strings.Cut(address, ":")
	return strings.TrimPrefix(strings.TrimPrefix(path, "file:"), "//")
}

func sqliteServer(c Config) (server, error) {
	path, options, _ := strings.Cut(sqlitePath(c.URL), "?")
	if path == "" || path == inMemory {
		return server{}, errors.New("needs a file that all its connections share, as in sqlite:data.db")
	}
	values, err := url.ParseQuery(options)
	if err != nil {
		return server{}, errMalformedOptions
	}
	for name := range values {
		if name != "_pragma" {
			return server{}, newOptionError(name, "SQLite takes only options of the form _pragma=foreign_keys(0)")
		}
	}
	hasPragma := func(name string) bool {
		return slices.ContainsFunc(values["_pragma"], func(pragma string) bool { return strings.Contains(strings.ToLower(pragma), name) })
	}
	if !hasPragma("foreign_keys") {
		options += "&_pragma=foreign_keys(1)"
	}
	path = filepath.Clean(path)
	name := "file:" + (&url.URL{Path: path}).EscapedPath() + "?" + sqliteSettings + "&" + options
	connect := func(ctx context.Context) (session, error) {
		s := &sqliteSession{patience: c.AcquireTimeout, isJournalModeSet: hasPragma("journal_mode")}
		err := s.whileBusy(ctx, func() error {
			conn, err := new(sqlite.Driver).Open(name)
			s.driverConn, _ = conn.(driverConn)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s.driverConn.(sqlite.HookRegisterer).RegisterCommitHook(func() int32 {
			s.hasCommitted = true
			return 0
		})
		return s, nil
	}
	return server{shown: "sqlite:", identity: "sqlite:" + path, connect: connect}, nil
}

type sqliteSession struct {
	driverConn
	// patience is the longest wait for the file's lock.
	patience time.Duration
	stop     atomic.Pointer[context.CancelFunc]
	// isJournalModeSet is false until the first write, unless the URL sets the mode.
	isJournalModeSet bool
	// hasCommitted reports whether the latest statement reached a commit.
	hasCommitted bool
}

// enableWAL precedes each write. The journal mode is stored in the file, so reading leaves it alone.
func (s *sqliteSession) enableWAL(ctx context.Context) error {
	if s.isJournalModeSet {
		return nil
	}
	err := s.execWhileBusy(ctx, "PRAGMA journal_mode = WAL")
	s.isJournalModeSet = err == nil
	return err
}

// explainPartialWrite covers the conflict resolution FAIL, which keeps the rows before the failing one.
func (s *sqliteSession) explainPartialWrite(_ context.Context, _ request, cause error) string {
	if s.hasCommitted && errors.Is(cause, ErrInvalidData) {
		return "OR FAIL, ON CONFLICT FAIL and RAISE(FAIL) keep the changes made before the error"
	}
	return ""
}

func (s *sqliteSession) sound(ctx context.Context) bool { return s.ResetSession(ctx) == nil }
func (s *sqliteSession) ping(ctx context.Context) error { return s.Ping(ctx) }

func (s *sqliteSession) interrupt(context.Context) error { //nolint:unparam // a server can refuse
	if stop := s.stop.Load(); stop != nil {
		(*stop)()
	}
	return nil
}

// begin takes the write lock at once. Taking it later could fail without waiting.
func (s *sqliteSession) begin(ctx context.Context, _ TxOptions) error {
	if err := s.enableWAL(ctx); err != nil {
		return err
	}
	return s.execWhileBusy(ctx, "BEGIN IMMEDIATE")
}

func (s *sqliteSession) execWhileBusy(ctx context.Context, sql string) error {
	return s.whileBusy(ctx, func() error {
		_, err := s.ExecContext(ctx, sql, nil)
		return err
	})
}

func (s *sqliteSession) whileBusy(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(s.patience); ; {
		err := sqliteFault(try())
		if faultOf(err) != conflict || time.Now().After(deadline) || !backoff.Sleep(ctx, time.Millisecond) {
			return err
		}
	}
}

func (s *sqliteSession) run(ctx context.Context, r request) (result Result, err error) {
	args, err := namedArgs(r.Args)
	if err != nil {
		return Result{}, err
	}
	for i, arg := range args {
		if n, ok := arg.Value.(uint64); ok {
			args[i].Value = strconv.FormatUint(n, 10) // SQLite has no such integers
		}
	}
	if r.Verb == ownVerb {
		ctx = context.WithoutCancel(ctx) // an interrupted COMMIT would not tell its outcome
	} else {
		var stop context.CancelFunc
		ctx, stop = context.WithCancel(ctx)
		defer stop()
		s.stop.Store(&stop)
	}
	if !r.IsQuery() && r.Verb != "PRAGMA" {
		if err := s.enableWAL(ctx); err != nil {
			return Result{}, err
		}
	}
	err = s.whileBusy(ctx, func() (err error) {
		s.hasCommitted = false
		if r.ChangesRows() && !r.Returning {
			result, err = execute(ctx, directly{s.driverConn, r.SQL}, args)
			return err
		}
		return s.query(ctx, r, args)
	})
	if result.Affected == 0 || r.Verb != "INSERT" && r.Verb != "REPLACE" {
		result.InsertID = 0 // it is that of an earlier statement
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = faultError{err, lost} // the driver says so even of a statement that has just completed
	}
	return result, err
}

func (s *sqliteSession) query(ctx context.Context, r request, args []driver.NamedValue) error {
	sql, columns := s.withoutTimes(r)
	rows, err := s.QueryContext(ctx, sql, args)
	if err != nil {
		return err
	}
	defer rows.Close()
	if columns == nil {
		columns = rows.Columns()
	}
	return readRows(rows, columns, func(int) Type { return Binary }, func(row Row) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.each(row)
	})
}

func sqliteFault(err error) error {
	if told, ok := errors.AsType[*sqlite.Error](err); ok {
		switch code := told.Code(); {
		case code&0xff == codes.SQLITE_BUSY:
			return faultError{err, conflict}
		case code == codes.SQLITE_CONSTRAINT_PRIMARYKEY, code == codes.SQLITE_CONSTRAINT_UNIQUE:
			return faultError{err, duplicate}
		case code&0xff == codes.SQLITE_CONSTRAINT, code == codes.SQLITE_MISMATCH, code == codes.SQLITE_TOOBIG:
			return faultError{err, invalidData}
		}
	}
	return err
}
