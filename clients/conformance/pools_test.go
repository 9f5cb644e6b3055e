package conformance

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func (c client) serveWithPool(url string) site {
	return c.serveConfig(1, c.config(1)+fmt.Sprintf("pools = [\"db\"]\n[pool.db]\nurl = %q\n", url))
}

func query(sql string, args ...any) step { return step{Do: "query", To: "db", SQL: sql, Args: args} }
func redis(args ...any) step             { return step{Do: "redis", To: "db", Args: args} }

func transaction(statements ...step) step {
	return step{Do: "transaction", To: "db", Steps: statements}
}

func within(seconds float64, call step) step {
	call.Seconds = seconds
	return call
}

type result struct {
	Rows     json.RawMessage
	Affected int
	InsertID int `json:"insert_id"`
}

func (s site) expectRows(call step, want string) {
	s.T.Helper()
	s.expectJSON(string(decode[result](s.ask("w", call)).Rows), want)
}

func TestQueries(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveWithPool("sqlite:shop.db")
		s.ask("w", query("CREATE TABLE goods (id INTEGER PRIMARY KEY, name TEXT UNIQUE, price REAL, code INTEGER, image BLOB)"))
		insert := query("INSERT INTO goods VALUES (?, ?, ?, ?, ?)", nil, "té", 2.5, 1<<53+1, map[string][]byte{"base64": {0, 255}})
		if got := decode[result](s.ask("w", insert)); got.Affected != 1 || got.InsertID != 1 {
			c.Errorf("got %+v, want one row with the id 1", got)
		}
		s.expectRows(query("SELECT * FROM goods"), `[{"id": 1, "name": "té", "price": 2.5, "code": "9007199254740993", "image": {"base64": "AP8="}}]`)
		s.expectRows(query("SELECT * FROM goods WHERE id = ?", 2), `[]`)

		s.expect("w", do("catch", insert), `"duplicate"`)
		s.expect("w", do("catch", step{Do: "query", To: "other", SQL: "SELECT 1"}), `"forbidden"`)
		endless := query("SELECT count(*) FROM (WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n) SELECT i FROM n)")
		s.expect("w", do("catch", within(0.05, endless)), `"timeout"`)
		s.expectFailure("w", query("SELECT * FROM absent"), "no such table")
	})
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveWithPool("sqlite:shop.db")
		add := func(id int) step { return query("INSERT INTO goods VALUES (?)", id) }
		results := decode[[]result](s.ask("w", transaction(query("CREATE TABLE goods (id INTEGER PRIMARY KEY)"), add(7), query("SELECT id FROM goods"))))
		if len(results) != 3 || results[1].InsertID != 7 {
			c.Fatalf("got %+v", results)
		}
		s.expectJSON(string(results[2].Rows), `[{"id": 7}]`)
		s.expect("w", do("catch", transaction(add(8), add(7))), `"duplicate"`)
		s.expectRows(query("SELECT id FROM goods"), `[{"id": 7}]`)
	})
}

func TestParallelQueriesGetTheirOwnResults(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveWithPool("sqlite:shop.db")
		// The first is the slowest, so the replies tend to come in another order.
		const count = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?) SELECT count(*) AS n FROM n"
		sizes := []int{100_000, 10_000, 1000, 100, 10}
		var queries []step
		for _, size := range sizes {
			queries = append(queries, query(count, size))
		}
		results := decode[[]result](s.ask("w", atOnce(queries...)))
		for i, size := range sizes {
			s.expectJSON(string(results[i].Rows), fmt.Sprintf(`[{"n": %d}]`, size))
		}
	})
}

func TestRedis(t *testing.T) {
	forEachClient(t, func(c client) {
		s := c.serveWithPool(dbtest.New(c.T, dbtest.Redis).URL("0"))
		s.expect("w", inTurn(redis("GET", "k"), redis("SET", "k", 41), redis("INCR", "k"), redis("MGET", "k", "none")), `[null, "OK", 42, ["42", null]]`)
		s.expect("w", step{Do: "redis", To: "db", Steps: []step{redis("MULTI"), redis("INCR", "k"), redis("EXEC")}}, `["OK", "QUEUED", [43]]`)
		s.expectFailure("w", redis("LPUSH", "k", 1), "WRONGTYPE")

		// Each waits for the last, so they end only if all are in flight at once.
		pop := redis("BLPOP", "list", testkit.Patience.Seconds())
		const popped = `["list", "x"], `
		s.expect("w", atOnce(pop, pop, pop, pop, redis("RPUSH", "list", "x", "x", "x", "x")), "["+popped+popped+popped+popped+"4]")
	})
}
