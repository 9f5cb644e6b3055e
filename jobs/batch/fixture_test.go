package batch_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/batch/ledgertest"
)

func TestMain(m *testing.M) {
	defer dbtest.CloseShared()
	m.Run()
}

func openLedger(t *testing.T) batch.Ledger {
	ledger := testkit.Must(batch.OpenLedger(t.Context(), filepath.Join(t.TempDir(), "ledger.db")))
	t.Cleanup(func() { ledger.Close() })
	return ledger
}

func TestLocalLedger(t *testing.T) {
	ledgertest.Exercise(t, openLedger)
	ledger := openLedger(t)
	defer testkit.Must(ledger.Join(t.Context(), "job"))()
	if _, err := ledger.Join(t.Context(), "job"); !errors.Is(err, batch.ErrBusy) {
		t.Errorf("a second run got %v", err)
	}
}

// newBatch walks the table t.
func newBatch(t *testing.T, db *dbtest.DB, where string, sql ...string) batch.Batch {
	return batch.Batch{Name: "job", Source: db.Pool, Ledger: openLedger(t), Control: &batch.Control{},
		Tables: []batch.Table{{Name: "t", Where: where}}, SQL: sql}
}

const increment = "UPDATE {table} SET n = n + 1 WHERE {chunk}"

func fill(db *dbtest.DB, rows int) {
	db.Exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (id BIGINT PRIMARY KEY, n INT NOT NULL)", "INSERT INTO t SELECT i, 0 FROM "+dbtest.Series(rows))
}

const histogram = "SELECT n, COUNT(*) FROM t GROUP BY n ORDER BY n"

func expect(t *testing.T, db *dbtest.DB, sql, want string) {
	t.Helper()
	if got := db.Text(sql); got != want {
		t.Errorf("%s: got %.300s, want %.300s", sql, got, want)
	}
}

func mustRun(t *testing.T, b batch.Batch, rows int64) {
	t.Helper()
	if report, err := b.Run(t.Context(), batch.Once); err != nil || report.Rows != rows {
		t.Fatalf("got %+v, %v; want %d rows", report, err, rows)
	}
}

// start runs b beside the test.
func start(ctx context.Context, b batch.Batch) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := b.Run(ctx, batch.Once)
		ended <- err
	}()
	return ended
}

// A collector is a cell that keeps its rows, as [dbtest.DB.Rows] writes them.
type collector struct {
	mu    sync.Mutex
	lines []string
	calls int
}

func (*collector) Definition() string { return "collector" }

func (c *collector) Process(_ context.Context, rows batch.Rows) ([]batch.RowError, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls++
	for i := range rows.Len() {
		var values []string
		for _, v := range rows.Values(i) {
			values = append(values, v.String())
		}
		c.lines = append(c.lines, strings.Join(values, " "))
	}
	return nil, nil
}

func sameLines(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// A crashingLedger ends the run in place of recording a chunk, as kill -9 would.
type crashingLedger struct {
	batch.Ledger
	crash func() bool
}

var errCrash = errors.New("crashed")

func (l crashingLedger) Finish(ctx context.Context, c batch.Chunk, o batch.Outcome) error {
	if l.crash() {
		return errCrash
	}
	return l.Ledger.Finish(ctx, c, o)
}
