package batch_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	shop, _ := pool.Open(pool.Config{Name: "shop", URL: "sqlite:shop.db"}.InDir(dir))
	defer shop.Close()
	_, _ = shop.Query(ctx, pool.Statement{SQL: "CREATE TABLE events (id INTEGER PRIMARY KEY, age INT)"}, nil)
	_, _ = shop.Query(ctx, pool.Statement{SQL: "INSERT INTO events (age) VALUES (3), (100), (200)"}, nil)

	ledger, err := batch.OpenLedger(ctx, filepath.Join(dir, "batches.db"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer ledger.Close()
	purge := batch.Batch{Name: "purge", Source: shop, Ledger: ledger,
		Tables: []batch.Table{{Name: "events", Where: "age > 90"}},
		SQL:    []string{"DELETE FROM {table} WHERE {chunk}"}}
	for range 2 {
		report, err := purge.Run(ctx, batch.Once)
		fmt.Println(report.Rows, report.Note, err)
	}
	// Output:
	// 2 starts a new pass <nil>
	// 0 nothing to do: its pass has already completed; --fresh starts a new one <nil>
}
