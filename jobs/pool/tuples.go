package pool

import (
	"bytes"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// Tuples is an argument for MySQL whose one ? stands for whole rows, as they follow
// VALUES. That costs far less than an argument for each value.
type Tuples [][]Value

// spelledOut replaces each [Tuples] by its values. If inline, it writes those that need
// no escaping into the text, as the driver would.
func (s Statement) spelledOut(inline bool) Statement {
	if !slices.ContainsFunc(s.Args, func(arg any) bool { _, ok := arg.(Tuples); return ok }) {
		return s
	}
	var (
		text strings.Builder
		args []any
	)
	for token := range sqltext.MySQL.Tokens(s.SQL) {
		if token.Class != sqltext.Parameter || len(s.Args) == 0 {
			text.WriteString(token.Text)
			continue
		}
		if rows, ok := s.Args[0].(Tuples); ok {
			args = rows.write(&text, args, inline)
		} else {
			text.WriteByte('?')
			args = append(args, s.Args[0])
		}
		s.Args = s.Args[1:]
	}
	return Statement{text.String(), append(args, s.Args...)}
}

// write adds to args the values that it leaves to the driver.
func (t Tuples) write(text *strings.Builder, args []any, inline bool) []any {
	size := 0
	for _, row := range t {
		size += Size(row) + len(row)*len("NULL,")
	}
	text.Grow(size)
	for i, row := range t {
		if i > 0 {
			text.WriteByte(',')
		}
		text.WriteByte('(')
		for j, v := range row {
			if j > 0 {
				text.WriteByte(',')
			}
			if !inline || !writePlain(text, v) {
				text.WriteByte('?')
				args = append(args, v.Arg())
			}
		}
		text.WriteByte(')')
	}
	return args
}

// needEscaping has the carriage return too, which a replayed binary log would lose.
var needEscaping = []byte{'\'', '\\', 0, '\r'}

// writePlain takes only a value that reads the same in every sql_mode.
func writePlain(text *strings.Builder, v Value) bool {
	switch {
	case v.Type == Null:
		text.WriteString("NULL")
	case v.Type == Integer && len(v.Bytes) > 0 && !slices.ContainsFunc(v.Bytes, func(c byte) bool { return c < '0' || c > '9' }):
		text.Write(v.Bytes)
	case v.Type == Text && !slices.ContainsFunc(needEscaping, func(c byte) bool { return bytes.IndexByte(v.Bytes, c) >= 0 }):
		text.WriteByte('\'')
		text.Write(v.Bytes)
		text.WriteByte('\'')
	default:
		return false
	}
	return true
}
