package sqlitefile_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/scheduld/scheduld/internal/sqlitefile"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestOpenMigratesForwardOnly(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	first := &fstest.MapFile{Data: []byte("-- +goose Up\nCREATE TABLE t (a); INSERT INTO t VALUES (1);")}
	second := &fstest.MapFile{Data: []byte("-- +goose Up\nALTER TABLE t ADD b DEFAULT 2;")}
	older, newer := fstest.MapFS{"1_a.sql": first}, fstest.MapFS{"1_a.sql": first, "2_b.sql": second}

	testkit.Must(sqlitefile.Open(t.Context(), path, older)).Close()
	db := testkit.Must(sqlitefile.Open(t.Context(), path, newer))
	defer db.Close()
	var sum int
	if err := db.QueryRow("SELECT sum(a + b) FROM t").Scan(&sum); err != nil || sum != 3 {
		t.Errorf("after both migrations: %d, %v", sum, err)
	}
	for _, file := range []string{path, path + "-wal"} {
		if mode := testkit.Must(os.Stat(file)).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", file, mode)
		}
	}
	if _, err := sqlitefile.Open(t.Context(), path, older); !errors.Is(err, sqlitefile.ErrNewer) {
		t.Errorf("an older version got %v", err)
	}
}
