package batch

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A Key holds the values of a row's key columns. Only the database knows their order.
type Key []pool.Value

// Equal reports whether two keys have the same bytes.
func (k Key) Equal(other Key) bool { return slices.EqualFunc(k, other, sameValue) }

// encode returns a string that can be a map key.
func (k Key) encode() string { return string(appendValues(nil, k)) }

func (k Key) isInteger() bool { return len(k) == 1 && k[0].Type == pool.Integer }

func sameValue(a, b pool.Value) bool { return a.Type == b.Type && bytes.Equal(a.Bytes, b.Bytes) }

func cloneKey(values []pool.Value) Key {
	key := make(Key, len(values))
	for i, v := range values {
		key[i] = pool.Value{Type: v.Type, Bytes: bytes.Clone(v.Bytes)}
	}
	return key
}

func (k Key) String() string {
	parts := make([]string, len(k))
	for i, v := range k {
		switch v.Type {
		case pool.Text:
			parts[i] = strconv.Quote(v.String())
		case pool.Binary:
			parts[i] = fmt.Sprintf("x'%x'", v.Bytes)
		default:
			parts[i] = v.String()
		}
	}
	return tuple(parts)
}

func tuple(parts []string) string {
	if len(parts) == 1 {
		return parts[0]
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// A Range is a stretch of keys.
type Range struct {
	// After is left out of it, and is nil at the start of a table. Through is part of it.
	After, Through Key
	// Single narrows it to Through alone.
	Single bool
}

// Describe writes the range for people, given the names of the key's columns.
func (r Range) Describe(columns []string) string {
	switch {
	case r.Single:
		return fmt.Sprintf("%s = %s", tuple(columns), r.Through)
	case r.After == nil:
		return fmt.Sprintf("%s <= %s", tuple(columns), r.Through)
	}
	return fmt.Sprintf("%s < %s <= %s", r.After, tuple(columns), r.Through)
}
