package batch

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"iter"
	"sync"
	"time"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

func migrations() fs.FS {
	files, _ := fs.Sub(migrationFiles, "migrations") // the name is valid
	return files
}

// A durability says when a transaction must be on disk. Each survives a crash of the program.
type durability int

const (
	readOnly   durability = iota
	eventually            // losing it with the power does no harm
	soon                  // it shares a sync with the others of the same syncInterval
	durably
)

const syncInterval = 100 * time.Millisecond

// A store runs the transactions of a [LocalLedger], one at a time.
type store struct {
	db *sql.DB

	mu       sync.Mutex
	prepared map[string]*sql.Stmt
	lastSync time.Time
}

func newStore(db *sql.DB) *store { return &store{db: db, prepared: map[string]*sql.Stmt{}} }

// A storeTx keeps its first error, and does nothing after that. It uses the store's
// one connection without a [sql.Tx], which would prepare each statement anew.
type storeTx struct {
	*store
	err error
}

func (s *store) transact(ctx context.Context, mode durability, fn func(*storeTx)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := &storeTx{store: s}
	if mode == durably || mode == soon && time.Since(s.lastSync) >= syncInterval {
		// A pragma takes effect when it is prepared, so it cannot be kept.
		_, tx.err = s.db.Exec("PRAGMA synchronous = FULL")
		defer s.db.Exec("PRAGMA synchronous = NORMAL") //nolint:errcheck // staying FULL is only slower
		s.lastSync = time.Now()
	}
	if mode == readOnly {
		tx.exec("BEGIN")
	} else {
		tx.exec("BEGIN IMMEDIATE")
	}
	fn(tx)
	if tx.exec("COMMIT"); tx.err != nil {
		_, _ = s.db.Exec("ROLLBACK") // some errors have rolled back already
		return fmt.Errorf("the ledger of batches: %w", tx.err)
	}
	return nil
}

func (tx *storeTx) fail(err error) { tx.err = cmp.Or(tx.err, err) }

func (tx *storeTx) prepare(query string) *sql.Stmt {
	if tx.err == nil && tx.prepared[query] == nil {
		tx.prepared[query], tx.err = tx.db.Prepare(query)
	}
	return tx.prepared[query]
}

func (tx *storeTx) exec(query string, args ...any) {
	if statement := tx.prepare(query); tx.err == nil {
		_, tx.err = statement.Exec(args...)
	}
}

// each scans one row after the other into dest.
func (tx *storeTx) each(query string, args []any, dest ...any) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		statement := tx.prepare(query)
		if tx.err != nil {
			return
		}
		rows, err := statement.Query(args...)
		if err != nil {
			tx.err = err
			return
		}
		defer rows.Close()
		for rows.Next() {
			if tx.err = rows.Scan(dest...); tx.err != nil || !yield(struct{}{}) {
				return
			}
		}
		tx.err = rows.Err()
	}
}

// get is for a query of at most one row.
func (tx *storeTx) get(query string, args []any, dest ...any) (found bool) {
	for range tx.each(query, args, dest...) {
		found = true
	}
	return found
}

// asJSON writes a value to a column, or reads one into a pointer.
type asJSON struct{ value any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}

func (j asJSON) Scan(column any) error {
	text, _ := column.(string)
	return json.Unmarshal([]byte(text), j.value)
}
