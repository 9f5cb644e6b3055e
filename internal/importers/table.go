package importers

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/scheduld/scheduld/internal/printable"
)

// A Table is one job or process. Its keys stay in the order in which they were set.
type Table struct {
	Name string
	// Env is in the configuration's syntax: see [Literal].
	Env Env

	kind string
	at   Place
	rows []row
	// garbled is a key whose value TOML cannot hold.
	garbled string
}

// A row without a key is a comment.
type row struct{ key, text string }

// Set takes a string, a number, a boolean, or a slice of strings or numbers.
func (t *Table) Set(key string, value any) {
	t.rows = append(t.rows, row{key, t.encode(key, value)})
}

// Comment adds lines that each start with "#", above the next key. It leaves out empty ones.
func (t *Table) Comment(lines ...string) {
	for _, line := range lines {
		if line != "" {
			t.rows = append(t.rows, row{text: printable.String(line)})
		}
	}
}

func (t *Table) encode(key string, value any) string {
	switch v := value.(type) {
	case string:
		if !utf8.ValidString(v) {
			t.garbled = key
		}
		return quote(v)
	case []string:
		return encodeList(t, key, v)
	case []int:
		return encodeList(t, key, v)
	}
	return fmt.Sprint(value)
}

func encodeList[T any](t *Table, key string, items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = t.encode(key, item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// quote uses double quotes where they need no escapes, as people do. The library never does.
func quote(text string) string {
	if strconv.CanBackquote(text) && !strings.ContainsAny(text, `"\`) {
		return `"` + text + `"`
	}
	line, _ := toml.Marshal(map[string]string{"v": text}) // it takes any string
	return string(line[len("v = ") : len(line)-1])
}

// render aligns the equals signs, and gives a long env a table of its own.
func (t *Table) render() []string {
	const maxInline = 90
	env, pairs := make([]row, len(t.Env)), make([]string, len(t.Env))
	for i, v := range t.Env {
		env[i] = row{v.Name, t.encode("the variable "+v.Name, v.Value)}
		if notInName.MatchString(v.Name) {
			env[i].key = t.encode("the name of a variable", v.Name)
		}
		pairs[i] = env[i].key + " = " + env[i].text
	}
	header := t.kind + "." + t.Name
	switch inline := "{ " + strings.Join(pairs, ", ") + " }"; {
	case len(env) == 0:
		return align(header, t.rows)
	case len(inline) <= maxInline:
		return align(header, append(t.rows, row{"env", inline}))
	}
	return append(align(header, t.rows), align(header+".env", env)...)
}

func align(header string, rows []row) []string {
	const maxWidth = 30
	width := 0
	for _, r := range rows {
		width = max(width, min(len(r.key), maxWidth))
	}
	lines := append(make([]string, 0, 1+len(rows)), "["+header+"]")
	for _, r := range rows {
		if r.key != "" {
			r.text = fmt.Sprintf("%-*s = %s", width, r.key, r.text)
		}
		lines = append(lines, r.text)
	}
	return lines
}
