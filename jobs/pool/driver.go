package pool

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// A driverConn is a connection of the MySQL or the SQLite driver.
type driverConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
}

// A sender sends one statement, directly or as a prepared one.
type sender interface {
	driver.StmtExecContext
	driver.StmtQueryContext
}

type directly struct {
	conn driverConn
	sql  string
}

func (d directly) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return d.conn.ExecContext(ctx, d.sql, args)
}

func (d directly) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return d.conn.QueryContext(ctx, d.sql, args)
}

// plainArg reduces an argument to one of the few types that every session takes.
func plainArg(position int, arg any) (driver.Value, error) {
	switch arg.(type) {
	case nil, int64, uint64, float64, string, []byte:
		return arg, nil
	}
	value, err := driver.DefaultParameterConverter.ConvertValue(arg)
	if err != nil {
		return nil, fmt.Errorf("argument %d: %w", position+1, err)
	}
	return value, nil
}

func namedArgs(args []any) ([]driver.NamedValue, error) {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		value, err := plainArg(i, arg)
		if err != nil {
			return nil, err
		}
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: value}
	}
	return named, nil
}

// execute is for a statement that changes rows. The drivers give either its counts or its rows.
func execute(ctx context.Context, s sender, args []driver.NamedValue) (Result, error) {
	done, err := s.ExecContext(ctx, args)
	if err != nil {
		return Result{}, err
	}
	affected, _ := done.RowsAffected() // neither driver fails here
	id, _ := done.LastInsertId()
	return Result{Affected: affected, InsertID: uint64(id)}, nil
}

// readRows passes on one result set. bytesAre says what a column's []byte values hold.
func readRows(rows driver.Rows, columns []string, bytesAre func(column int) Type, each RowFunc) error {
	var (
		row       = Row{Columns: columns, Values: make([]Value, len(columns))}
		raw       = make([]driver.Value, len(columns))
		byteTypes = make([]Type, len(columns))
		scratch   = make([][]byte, len(columns))
	)
	for i := range columns {
		byteTypes[i] = bytesAre(i)
	}
	for {
		if err := rows.Next(raw); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i, value := range raw {
			if bytes, ok := value.([]byte); ok {
				row.Values[i] = Value{byteTypes[i], bytes}
			} else {
				row.Values[i] = formatValue(scratch[i][:0], value)
				scratch[i] = row.Values[i].Bytes
			}
		}
		if err := each(row); err != nil {
			return err
		}
	}
}

func formatValue(buffer []byte, value driver.Value) Value {
	switch v := value.(type) {
	case nil:
		return Value{Null, buffer}
	case int64:
		return Value{Integer, strconv.AppendInt(buffer, v, 10)}
	case uint64:
		return Value{Integer, strconv.AppendUint(buffer, v, 10)}
	case float32:
		return Value{Float, strconv.AppendFloat(buffer, float64(v), 'g', -1, 32)}
	case float64:
		return Value{Float, strconv.AppendFloat(buffer, v, 'g', -1, 64)}
	case bool:
		return Value{Bool, append(buffer, strconv.FormatBool(v)[0])}
	case string:
		return Value{Text, append(buffer, v...)}
	case []byte:
		return Value{Binary, append(buffer, v...)}
	case time.Time:
		return Value{Text, v.AppendFormat(buffer, time.RFC3339Nano)}
	}
	return Value{Text, fmt.Append(buffer, value)}
}
