package config

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// An element is a value of a TOML file, with its line.
type element struct {
	// value is entries, items, or what the TOML library makes of a single value.
	value any
	line  int
	// literal is a number as it was written.
	literal string
	origin  origin
}

type (
	entries = map[string]*element // a table
	items   = []*element          // an array
)

// An origin is what made an element, which decides what may add to it later.
type origin uint8

const (
	assigned     origin = iota // the b of b = …, to which nothing adds
	dottedKey                  // the a of a.b = …
	header                     // the b of [a.b]
	headerPrefix               // the a of [a.b], which may yet get a header of its own
	arrayHeader                // the a of [[a]]
)

// plain returns the value as the TOML library would, in maps and slices of any.
func plain(value any) any {
	switch v := value.(type) {
	case entries:
		table := make(map[string]any, len(v))
		for key, e := range v {
			table[key] = plain(e.value)
		}
		return table
	case items:
		array := make([]any, len(v))
		for i, e := range v {
			array[i] = plain(e.value)
		}
		return array
	}
	return value
}

// A syntaxError is why a text is not TOML, and where.
type syntaxError struct {
	offset  int
	message string
}

// parseTree reads TOML with the library's parser, but not with its decoder,
// which keeps no lines and takes time by the square of a table's size.
func parseTree(text []byte) (*element, *syntaxError) {
	b := treeBuilder{text: text, line: 1}
	root := &element{value: entries{}}
	table, depth := root, 0

	var parser unstable.Parser
	for parser.Reset(text); b.err == nil && parser.NextExpression(); {
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			b.assign(table, depth, expression)
		} else {
			table, depth = b.open(root, expression)
		}
	}
	if wrong, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		return nil, &syntaxError{int(parser.Range(wrong.Highlight).Offset), wrong.Message}
	}
	return root, b.err
}

// parseValue reads what may follow "key =". It returns nil if that is not TOML.
func parseValue(text string) any {
	root, err := parseTree([]byte("value = " + text))
	if err != nil || len(root.value.(entries)) > 1 {
		return nil
	}
	return root.value.(entries)["value"].value
}

// A treeBuilder goes through the text once, from top to bottom, until its first error.
type treeBuilder struct {
	text         []byte
	offset, line int
	err          *syntaxError
}

func (b *treeBuilder) failf(format string, args ...any) {
	if b.err == nil {
		b.err = &syntaxError{b.offset, fmt.Sprintf(format, args...)}
	}
}

// moveTo notes where the builder is, and reports whether it may go on.
func (b *treeBuilder) moveTo(n *unstable.Node, depth int) bool {
	if offset := int(n.Raw.Offset); offset > b.offset {
		b.offset, b.line = offset, b.line+bytes.Count(b.text[b.offset:offset], []byte("\n"))
	}
	if depth > maxDepth {
		b.failf("%s", tooDeep)
	}
	return b.err == nil
}

var tooDeep = fmt.Sprintf("nested over %d deep", maxDepth)

// open returns the table that a [header] or an [[array header]] starts.
func (b *treeBuilder) open(root *element, expression *unstable.Node) (table *element, depth int) {
	table = root
	for parts := expression.Key(); parts.Next() && b.moveTo(parts.Node(), depth+1); depth++ {
		name, siblings := string(parts.Node().Data), table.value.(entries)
		wanted := headerPrefix
		if parts.IsLast() {
			if wanted = header; expression.Kind == unstable.ArrayTable {
				wanted = arrayHeader
			}
		}

		switch table = siblings[name]; {
		case table == nil:
			table = &element{value: entries{}, line: b.line, origin: wanted}
			siblings[name] = table
		case wanted == header && table.origin == headerPrefix:
			table.origin, table.line = header, b.line
		case wanted == arrayHeader && table.origin == arrayHeader:
		case wanted != headerPrefix || table.origin == assigned:
			b.failf("%s is already defined", name)
		}

		array, isArray := table.value.(items)
		if wanted == arrayHeader {
			array, isArray = append(array, &element{value: entries{}, line: b.line}), true
			table.value = array
		}
		if isArray && b.err == nil {
			table = array[len(array)-1]
		}
	}
	return table, depth
}

// assign adds a key = value to a table.
func (b *treeBuilder) assign(table *element, depth int, expression *unstable.Node) {
	for parts := expression.Key(); parts.Next() && b.moveTo(parts.Node(), depth+1); depth++ {
		name, siblings := string(parts.Node().Data), table.value.(entries)
		switch table = siblings[name]; {
		case table == nil && parts.IsLast():
			siblings[name] = b.element(expression.Value(), depth+1)
		case table == nil:
			table = &element{value: entries{}, line: b.line, origin: dottedKey}
			siblings[name] = table
		case parts.IsLast() || table.origin != dottedKey:
			b.failf("key %s is already defined", name)
		}
	}
}

func (b *treeBuilder) element(n *unstable.Node, depth int) *element {
	e := &element{line: b.line}
	switch children := n.Children(); n.Kind {
	case unstable.String:
		e.value = string(n.Data)
	case unstable.InlineTable:
		for e.value = (entries{}); children.Next(); {
			b.assign(e, depth, children.Node())
		}
	case unstable.Array:
		var array items
		for children.Next() && b.moveTo(children.Node(), depth+1) {
			array = append(array, b.element(children.Node(), depth+1))
		}
		e.value = array
	default:
		// Numbers and times have many rules, and the decoder knows them.
		var decoded struct{ Value any }
		e.literal = string(n.Data)
		if err := toml.Unmarshal([]byte("Value = "+e.literal), &decoded); err != nil {
			b.failf("%s", strings.TrimPrefix(err.Error(), "toml: "))
		}
		e.value = decoded.Value
	}
	return e
}
