package batch

import (
	"context"
	"iter"
	"slices"
	"strconv"

	"github.com/scheduld/scheduld/jobs/pool"
)

// maxPiece bounds the memory of the rows that a cell gets at once, unless one row
// alone is larger. JSON can make it six times as long, which fits a worker's line.
const maxPiece = 2 << 20

// Rows are rows of one table, in the order of their keys.
type Rows struct {
	table  *table
	values []pool.Value // len(table.columns) for each row
}

// Table returns the name of the table.
func (r Rows) Table() string { return r.table.Name }

// Columns returns the names of a row's values.
func (r Rows) Columns() []string { return namesOf(r.table.columns[:r.table.shown]) }

// Len returns the number of rows.
func (r Rows) Len() int { return len(r.values) / len(r.table.columns) }

// Values returns one row.
func (r Rows) Values(i int) []pool.Value { return r.whole(i)[:r.table.shown:r.table.shown] }

// AppendJSON writes each row as an object, with the separator in between.
func (r Rows) AppendJSON(dst []byte, separator byte) []byte {
	encoder := pool.NewRowEncoder(r.Columns())
	for i := range r.Len() {
		if i > 0 {
			dst = append(dst, separator)
		}
		dst = encoder.Append(dst, r.whole(i))
	}
	return dst
}

// Size returns about how many bytes the rows take as JSON.
func (r Rows) Size() int { return r.Len()*r.table.rowOverhead() + pool.Size(r.values) }

func (r Rows) whole(i int) []pool.Value { return r.slice(i, i+1).values }

func (r Rows) slice(from, to int) Rows {
	width := len(r.table.columns)
	return Rows{r.table, r.values[from*width : to*width]}
}

func (r Rows) key(i int) Key {
	row, key := r.whole(i), make(Key, len(r.table.keyAt))
	for j, at := range r.table.keyAt {
		key[j] = row[at]
	}
	return key
}

// filter returns the rows for which keep is true. It calls keep once for each, in order.
func (r Rows) filter(keep func(i int) bool) Rows {
	kept, copied := r.slice(0, 0), false
	for i := range r.Len() {
		switch {
		case !keep(i):
			if !copied {
				kept.values, copied = slices.Clone(kept.values), true
			}
		case copied:
			kept.values = append(kept.values, r.whole(i)...)
		default:
			kept = r.slice(0, i+1)
		}
	}
	return kept
}

func (r Rows) excludeFailed(failed []FailedRow) Rows {
	if len(failed) == 0 {
		return r
	}
	failedKeys := map[string]bool{}
	for _, row := range failed {
		failedKeys[row.Key.encode()] = true
	}
	return r.filter(func(i int) bool { return !failedKeys[r.key(i).encode()] })
}

// parts cuts the rows into stretches that fit in one statement.
func (r Rows) parts(maxRows int) iter.Seq[Rows] {
	const maxBytes = 1 << 20 // escaped, it is within the smallest default of max_allowed_packet
	return func(yield func(Rows) bool) {
		from, size := 0, 0
		for i := range r.Len() {
			next := pool.Size(r.whole(i))
			if i > from && (i-from == maxRows || size+next > maxBytes) {
				if !yield(r.slice(from, i)) {
					return
				}
				from, size = i, 0
			}
			size += next
		}
		if from < r.Len() {
			yield(r.slice(from, r.Len()))
		}
	}
}

func (t *table) blankRow() Rows { return Rows{t, make([]pool.Value, len(t.columns))} }

func (t *table) rowOverhead() (n int) {
	for _, c := range t.columns {
		n += len(c.name) + len(`"":"",`)
	}
	return n
}

// A reader reads the matching rows of a chunk. That takes one piece, unless the rows
// have turned out wider than those before them.
type reader struct {
	table *table
	left  Range
	// lock keeps the rows from changing until the transaction ends.
	lock bool
	// expected is about how many rows the next piece has.
	expected int
	// limit keeps the pieces after the first from being sent the whole rest.
	limit int
	done  bool
	// size is the sum of the pieces' sizes.
	size int
	// prefetched has been read, and not yet used.
	prefetched *Rows
}

func newReader(t *table, chunk Chunk, lock bool) *reader {
	return &reader{table: t, left: chunk.Range, expected: int(chunk.Rows), lock: lock}
}

func (r *reader) statement() pool.Statement {
	q := r.table.selectIn(r.table.columns, r.left)
	if r.limit > 0 {
		q.write(" LIMIT ", strconv.Itoa(r.limit))
	}
	if r.lock {
		q.forUpdate()
	}
	return q.statement()
}

func (r *reader) next(ctx context.Context, db pool.Querier) (Rows, error) {
	var (
		t        = r.table
		overhead = t.rowOverhead()
		rows     = Rows{t, make([]pool.Value, 0, min(r.expected, maxPiece/overhead)*len(t.columns))}
		space    []byte
		size     int
		full     bool
	)
	_, err := db.Query(ctx, r.statement(), func(row pool.Row) error {
		length := pool.Size(row.Values)
		if full = full || size > 0 && size+overhead+length > maxPiece; full {
			return nil
		}
		if size += overhead + length; cap(space)-len(space) < length {
			space = make([]byte, 0, max(length, min(length*r.expected, 64<<10)))
		}
		for _, v := range row.Values {
			space = append(space, v.Bytes...)
			rows.values = append(rows.values, pool.Value{Type: v.Type, Bytes: space[len(space)-len(v.Bytes) : len(space) : len(space)]})
		}
		return nil
	})
	if err != nil {
		return rows, err
	}
	r.size += size
	if r.done = !full && (r.limit == 0 || rows.Len() < r.limit); !r.done {
		r.left.After, r.limit, r.expected = cloneKey(rows.key(rows.Len()-1)), 2*rows.Len(), rows.Len()
	}
	return rows, nil
}

// prefetch reads the first piece, which is nearly always the only one, before a connection of the target is taken.
func (r *reader) prefetch(ctx context.Context, db pool.Querier) error {
	rows, err := r.next(ctx, db)
	r.prefetched = &rows
	return err
}

// each calls use with every piece that is left, unless it is empty.
func (r *reader) each(ctx context.Context, db pool.Querier, use func(Rows) error) error {
	for r.prefetched != nil || !r.done {
		if r.prefetched == nil {
			if err := r.prefetch(ctx, db); err != nil {
				return err
			}
		}
		rows := *r.prefetched
		r.prefetched = nil
		if rows.Len() == 0 {
			continue
		}
		if err := use(rows); err != nil {
			return err
		}
	}
	return nil
}
