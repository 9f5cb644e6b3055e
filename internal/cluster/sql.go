package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/jobs/pool"
)

// Statements are written once, with ? for parameters and these words for what the two products spell differently.
var dialects = map[pool.Kind]*strings.Replacer{
	pool.MySQL: strings.NewReplacer(
		// UNIX_TIMESTAMP(NOW()) would repeat an hour each autumn.
		"{now}", "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
		"{insert new}", "INSERT IGNORE", "{if new}", "",
		"{name}", "VARBINARY(128)", "{text}", "LONGTEXT CHARACTER SET utf8mb4", "{engine}", "ENGINE = InnoDB"),
	pool.Postgres: strings.NewReplacer(
		"{now}", "(extract(epoch FROM clock_timestamp()) * 1e6)::bigint",
		"{insert new}", "INSERT", "{if new}", "ON CONFLICT DO NOTHING",
		"{name}", `text COLLATE "C"`, "{text}", "text", "{engine}", ""),
}

// A db runs statements on the cluster's pool, or in one transaction of it. It keeps
// its first error, and does nothing after that. Times are microseconds since the
// Unix epoch, and slots nanoseconds.
type db struct {
	ctx  context.Context
	on   pool.Querier
	kind pool.Kind
	err  error
}

// use calls fn with statements that each commit alone, so that a frozen host holds no lock.
func (c *Cluster) use(ctx context.Context, fn func(*db)) error {
	p, release, err := c.opts.Pools.Use(c.opts.Pool)
	if err != nil {
		return err
	}
	defer release()
	d := &db{ctx: pool.WithBorrower(ctx, "the cluster"), on: p, kind: p.Kind()}
	fn(d)
	return d.err
}

// transact calls fn in a transaction, which the server ends if this host freezes for a lease.
func (c *Cluster) transact(ctx context.Context, fn func(*db)) error {
	return c.use(pool.WithIdleLimit(ctx, c.opts.Lease), func(outer *db) {
		outer.err = outer.on.(*pool.Pool).Transact(outer.ctx, pool.TxOptions{LockWait: time.Second}, func(ctx context.Context, tx *pool.Tx) error {
			d := &db{ctx: ctx, on: tx, kind: outer.kind}
			fn(d)
			return d.err
		})
	})
}

// answerLimit is how long a short statement may take before its connection counts as dead.
const answerLimit = 5 * time.Second

var errNoAnswer = errors.New("it does not answer")

// promptly is for work that does not queue behind claims.
func promptly(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(pool.Urgently(ctx), limit, errNoAnswer)
}

// probe is like use, for short work that is safe to repeat.
func (c *Cluster) probe(ctx context.Context, fn func(*db)) error {
	ctx, cancel := promptly(ctx, answerLimit)
	defer cancel()
	return persist(ctx, func() error { return c.use(ctx, fn) })
}

// ask is for someone who waits for the answer, and so fails soon if there will be none.
func (c *Cluster) ask(ctx context.Context, fn func(*db)) error {
	if _, err := c.needLease(ctx); err != nil {
		return err
	}
	if err := c.probe(ctx, fn); err != nil {
		return unreachable(err)
	}
	return nil
}

var briefly = backoff.Retry{Times: 6, Delay: 5 * time.Millisecond} // 0.3 s

// persist repeats work that is safe to repeat, after a deadlock or a lost connection.
func persist(ctx context.Context, try func() error) error {
	return briefly.Do(ctx, func(int) error { return try() }, func(err error, _ time.Duration) bool { return mayPass(err) })
}

func mayPass(err error) bool {
	return pool.Transient(err) || errors.Is(err, pool.ErrUnknownOutcome) || errors.Is(err, errNoAnswer)
}

func (d *db) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *db) run(sql string, args []any, each pool.RowFunc) (result pool.Result) {
	if d.err != nil {
		return result
	}
	if sql = dialects[d.kind].Replace(sql); d.kind == pool.Postgres {
		parts := strings.Split(sql, "?")
		for i := 1; i < len(parts); i++ {
			parts[i] = strconv.Itoa(i) + parts[i]
		}
		sql = strings.Join(parts, "$")
	}
	result, d.err = d.on.Query(d.ctx, pool.Statement{SQL: sql, Args: args}, each)
	return result
}

// exec reports whether a row changed.
func (d *db) exec(sql string, args ...any) bool { return d.run(sql, args, nil).Affected > 0 }

// query returns all rows, each of which is read from left to right.
func (d *db) query(sql string, args ...any) (rows []*row) {
	d.run(sql, args, func(r pool.Row) error {
		columns := make([]string, len(r.Values))
		for i, value := range r.Values {
			columns[i] = string(value.Bytes)
		}
		rows = append(rows, &row{d, columns})
		return nil
	})
	return rows
}

// upsert writes rows of values. Those whose key is taken get the assignments, in which {new NAME} is the value offered.
func (d *db) upsert(table, key, columns, assignments string, values []any) {
	const maxRows = 100 // with their output, they fit in a MySQL packet
	width := strings.Count(columns, ",") + 1
	clause, offered := "ON CONFLICT ("+key+") DO UPDATE SET ", "excluded.$1"
	if d.kind == pool.MySQL {
		clause, offered = "ON DUPLICATE KEY UPDATE ", "VALUES($1)"
	}
	for part := range slices.Chunk(values, maxRows*width) {
		tuples := strings.Repeat(", (?"+strings.Repeat(", ?", width-1)+")", len(part)/width)[2:]
		d.exec("INSERT INTO "+table+" ("+columns+") VALUES "+tuples+" "+clause+newValue.ReplaceAllString(assignments, offered), part...)
	}
}

var newValue = regexp.MustCompile(`\{new (\w+)\}`)

type row struct {
	db      *db
	columns []string
}

func (r *row) text() (text string) {
	text, r.columns = r.columns[0], r.columns[1:]
	return text
}

// number reads NULL as 0.
func (r *row) number() int64 {
	n, _ := strconv.ParseInt(r.text(), 10, 64)
	return n
}

func (r *row) time() time.Time { return time.UnixMicro(r.number()) }

func (r *row) json(into any) {
	if text := r.text(); text != "" {
		r.db.fail(json.Unmarshal([]byte(text), into))
	}
}

// AsJSON writes only ASCII, which a text column takes whatever the database's encoding is.
func AsJSON(value any) string {
	text, _ := json.Marshal(value) // only plain data comes here
	ascii := make([]byte, 0, len(text))
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit < utf8.RuneSelf {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return string(ascii)
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}
