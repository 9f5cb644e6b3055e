package pool_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/scheduld/scheduld/jobs/pool"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	shop, err := pool.Open(pool.Config{Name: "shop", URL: "sqlite:shop.db"}.InDir(dir))
	if err != nil {
		log.Print(err)
		return
	}
	defer shop.Close()

	err = shop.Transact(context.Background(), pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
		if _, err := tx.Query(ctx, pool.Statement{SQL: "CREATE TABLE goods (id INTEGER PRIMARY KEY, name TEXT)"}, nil); err != nil {
			return err
		}
		insert := pool.Statement{SQL: "INSERT INTO goods (name) VALUES (?) RETURNING *", Args: []any{"tea"}}
		_, err := tx.Query(ctx, insert, func(row pool.Row) error {
			fmt.Printf("%s\n", pool.NewRowEncoder(row.Columns).Append(nil, row.Values))
			return nil
		})
		return err
	})
	fmt.Println(err)
	// Output:
	// {"id":1,"name":"tea"}
	// <nil>
}
