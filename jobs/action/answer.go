package action

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs/pool"
)

// An answer is a statement, and then its result with the rows as JSON.
type answer struct {
	pool.Statement
	// room is how many more bytes of rows are wanted. Answers may share it.
	room *int
	// truncate leaves out the rows beyond that, instead of failing.
	truncate bool
	// writeRows, if set, receives all rows, separated by commas. room then does not apply.
	writeRows func(data []byte) error

	result    pool.Result
	rows      []byte
	truncated bool
}

var errResultTooLarge = ipc.Errorf(ipc.CodeTooLarge, "the result does not fit in a line of 16 MiB: ask for less at a time")

func (a *answer) fill(ctx context.Context, db pool.Querier) (err error) {
	var (
		encoder pool.RowEncoder
		columns *string // tells one result set from the next
		buffer  []byte  // for writeRows: the separator, if any
	)
	a.result, err = db.Query(ctx, a.Statement, func(row pool.Row) error {
		if a.truncated || len(row.Columns) == 0 {
			return nil
		}
		if columns != &row.Columns[0] {
			encoder, columns = pool.NewRowEncoder(row.Columns), &row.Columns[0]
		}
		if a.writeRows != nil {
			buffer = encoder.Append(buffer, row.Values)
			err := a.writeRows(buffer)
			buffer = append(buffer[:0], ',')
			return err
		}
		before, least := len(a.rows), pool.Size(row.Values)
		if least <= *a.room { // a huge row is not encoded only to be refused
			a.rows = append(encoder.Append(a.rows, row.Values), ',')
		}
		if *a.room -= max(least, len(a.rows)-before); *a.room < 0 {
			if a.rows, a.truncated = a.rows[:before], true; !a.truncate {
				return errResultTooLarge
			}
		}
		return nil
	})
	return err
}

// ask fills one answer, or any number in a transaction.
func ask(ctx context.Context, p *pool.Pool, answers []answer, transaction bool) error {
	if !transaction {
		return answers[0].fill(ctx, p)
	}
	return p.Transact(ctx, pool.TxOptions{}, func(ctx context.Context, tx *pool.Tx) error {
		for i := range answers {
			if err := answers[i].fill(ctx, tx); err != nil {
				return fmt.Errorf("statement %d: %w", i+1, err)
			}
		}
		return nil
	})
}

// answerOverhead is more than an answer takes besides its rows.
const answerOverhead = 128

// answerPrefix precedes the rows of an answer.
const answerPrefix = `{"rows":[`

// appendSuffix appends the JSON that follows the rows.
func (a *answer) appendSuffix(data []byte) []byte {
	data = fmt.Appendf(data, `],"affected":%d,"insert_id":`, a.result.Affected)
	data = pool.Value{Type: pool.Integer, Bytes: fmt.Append(nil, a.result.InsertID)}.AppendJSON(data)
	if a.truncated {
		data = append(data, `,"truncated":true`...)
	}
	return append(data, '}')
}

func encodeAnswers(answers []answer, asList bool) json.RawMessage {
	data := []byte{'['}
	for _, a := range answers {
		data = append(append(data, answerPrefix...), a.rows[:max(0, len(a.rows)-1)]...)
		data = append(a.appendSuffix(data), ',')
	}
	if data[len(data)-1] = ']'; asList {
		return data
	}
	return data[1 : len(data)-1]
}
