package pool

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"math"
	"strconv"
	"unicode/utf8"
)

// A Type says how to read the bytes of a [Value]. Its numbers are stored in ledgers.
type Type uint8

// The values of [Type].
const (
	Null    Type = iota
	Integer      // in decimal digits
	Float        // in decimal digits, or a word such as NaN
	Bool         // "t" or "f"
	Text         // also decimals, times and all else that the database prints
	Binary
)

// A Value is one column of one row, exactly as the database gave it.
type Value struct {
	Type  Type
	Bytes []byte
}

// A Row is one row of a result.
type Row struct {
	Columns []string
	Values  []Value
}

// A RowFunc takes a row, which is its own only until it returns. An error ends the statement.
type RowFunc func(Row) error

// IntegerValue returns n as a value.
func IntegerValue(n int64) Value { return Value{Integer, strconv.AppendInt(nil, n, 10)} }

// Size returns the sum of the values' bytes.
func Size(values []Value) (n int) {
	for _, v := range values {
		n += len(v.Bytes)
	}
	return n
}

func (v Value) String() string { return string(v.Bytes) }

// Int returns the value as a number, or 0 if it is none.
func (v Value) Int() int64 {
	n, _ := strconv.ParseInt(string(v.Bytes), 10, 64)
	return n
}

// Arg returns the argument that gives a statement this same value.
func (v Value) Arg() any {
	switch v.Type {
	case Null:
		return nil
	case Integer:
		if n, err := strconv.ParseInt(string(v.Bytes), 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(string(v.Bytes), 10, 64); err == nil {
			return n
		}
	case Float:
		if f, err := strconv.ParseFloat(string(v.Bytes), 64); err == nil {
			return f
		}
	case Bool:
		return string(v.Bytes) == "t"
	case Binary:
		return append([]byte{}, v.Bytes...) // nil would mean NULL
	case Text:
	}
	return string(v.Bytes)
}

// AppendJSON writes the value so that no language's decoder rounds it. Integers
// beyond ±2^53 are strings. Binary, and text that is not UTF-8, is {"base64": …}.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Type {
	case Null:
		return append(dst, "null"...)
	case Bool:
		return strconv.AppendBool(dst, string(v.Bytes) == "t")
	case Integer:
		const safeDigits, safe = 15, 1 << 53
		if len(v.Bytes) <= safeDigits || -safe <= v.Int() && v.Int() <= safe {
			return append(dst, v.Bytes...)
		}
	case Float:
		if f, err := strconv.ParseFloat(string(v.Bytes), 64); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
			return append(dst, v.Bytes...)
		}
	case Text, Binary:
	}
	if v.Type == Binary || !utf8.Valid(v.Bytes) {
		return append(base64.StdEncoding.AppendEncode(append(dst, `{"base64":"`...), v.Bytes), `"}`...)
	}
	dst, _ = jsontext.AppendQuote(dst, v.Bytes) // it is valid
	return dst
}

// A RowEncoder writes rows with the same columns as JSON objects.
type RowEncoder struct{ names [][]byte }

// NewRowEncoder returns an encoder for rows that start with these columns.
func NewRowEncoder(columns []string) RowEncoder {
	names := make([][]byte, len(columns))
	for i, column := range columns {
		if i > 0 {
			names[i] = []byte{','}
		}
		names[i], _ = jsontext.AppendQuote(names[i], column) // bad UTF-8 is replaced
		names[i] = append(names[i], ':')
	}
	return RowEncoder{names}
}

// Append writes one row.
func (e RowEncoder) Append(dst []byte, values []Value) []byte {
	dst = append(dst, '{')
	for i, name := range e.names {
		dst = values[i].AppendJSON(append(dst, name...))
	}
	return append(dst, '}')
}
