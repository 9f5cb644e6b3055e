// A program outside the project: at a tick, it runs a batch.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/scheduler"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	db := must(pool.Open(pool.Config{Name: "db", URL: "sqlite:data.db"}))
	defer db.Close()
	must(db.Query(ctx, pool.Statement{SQL: "CREATE TABLE t (id INTEGER PRIMARY KEY)"}, nil))
	must(db.Query(ctx, pool.Statement{SQL: "INSERT INTO t VALUES (1), (2), (3)"}, nil))
	ledger := must(batch.OpenLedger(ctx, "ledger.db"))
	defer ledger.Close()

	timers := must(scheduler.New(scheduler.Options{}))
	defer timers.Close()
	due := make(chan struct{})
	timers.After(time.Millisecond, func(scheduler.Fire) { close(due) })
	<-due

	purge := batch.Batch{
		Name: "purge", Ledger: ledger, Source: db,
		Spec: batch.Spec{Tables: []batch.Table{{Name: "t"}}, SQL: []string{"DELETE FROM {table} WHERE {chunk}"}},
	}
	fmt.Println(must(purge.Run(ctx, batch.Once)).Rows, "rows")
}
