package config

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/pelletier/go-toml/v2"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/scheduler"
	"github.com/scheduld/scheduld/supervisor"
)

// A section is the tables of one kind, each with a name. They are decoded once all files are read.
type section[T any] []node

func (s *section[T]) decode(n node, _ reflect.StructTag) {
	tables, _ := expect[entries](n, "tables headed ["+n.name()+".NAME]")
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if table := n.at(name); table.table() == nil {
			table.failf("must be a table: start it with a line [%s.NAME]", n.name())
		} else if checkName(table, name) {
			*s = append(*s, table)
		}
	}
}

// oneOrMore is a string, or an array of them.
type oneOrMore []string

func (o *oneOrMore) decode(n node, tag reflect.StructTag) {
	if _, isList := n.value.(items); isList {
		decode(n, reflect.ValueOf((*[]string)(o)).Elem(), tag)
	} else if text := decodeString(n, tag); !n.faulted() {
		*o = oneOrMore{text}
	}
}

// A commandLine is a script for a shell, or arguments.
type commandLine struct {
	words    oneOrMore
	isScript bool
}

func (c *commandLine) decode(n node, tag reflect.StructTag) {
	_, c.isScript = n.value.(string)
	c.words.decode(n, tag)
	if len(c.words) == 0 || strings.TrimSpace(c.words[0]) == "" && !n.item(0).faulted() {
		n.failf("is empty: name a program")
	}
}

func (c commandLine) args(shell string) []string {
	if c.isScript && len(c.words) == 1 {
		return supervisor.ShellArgs(c.words[0], shell)
	}
	return c.words
}

// A scalar is a string, or a number or boolean as it was written.
type scalar string

func (s *scalar) decode(n node, tag reflect.StructTag) {
	switch v := n.value.(type) {
	case int64, float64:
		*s = scalar(n.literal)
	case bool:
		*s = scalar(strconv.FormatBool(v))
	default:
		*s = scalar(decodeString(n, tag))
	}
}

type span time.Duration

func (s *span) decode(n node, tag reflect.StructTag) {
	text, ok := expect[string](n, `a duration with a unit, such as "30s"`)
	if !ok {
		return
	}
	d, err := duration.Parse(text)
	if err != nil {
		n.failf("%v", err)
		return
	}
	checkBounds(n, d, tag, duration.Parse)
	*s = span(d)
}

// A size is in bytes. Its units are powers of 1024, as they are in supervisord, systemd and PHP.
type size uint64

var sizeSyntax = regexp.MustCompile(`(?i)^\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])i?b?|b)\s*$`)

// parseSize returns 0 for what is not a size.
func parseSize(text string) uint64 {
	match := sizeSyntax.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	count, prefix := match[1], match[2]
	if prefix != "" {
		prefix += "i"
	}
	bytes, _ := humanize.ParseBytes(count + prefix + "B")
	return bytes
}

func (s *size) decode(n node, _ reflect.StructTag) {
	const what = `a size with a unit, such as "512MB"`
	text, _ := expect[string](n, what)
	if *s = size(parseSize(text)); *s == 0 {
		n.failf("must be %s", what)
	} else if *s > maxSize {
		n.failf(`is too large: use "%dTB" or less`, maxSize>>40)
	}
}

type signal syscall.Signal

func (s *signal) decode(n node, tag reflect.StructTag) {
	var name scalar
	name.decode(n, tag)
	sig, err := supervisor.ParseSignal(string(name))
	*s = signal(sig)
	if err != nil {
		n.failf("%v", err)
	}
}

type umask struct{ mask *int }

func (u *umask) decode(n node, tag reflect.StructTag) {
	var text scalar
	text.decode(n, tag)
	mask, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0o"), 8, 9)
	u.mask = new(int(mask))
	if err != nil {
		n.failf(`must be three octal digits, such as "027"`)
	}
}

// An instant is a time with an offset, or one that is read in the job's zone.
type instant struct {
	exact time.Time
	local *toml.LocalDateTime
}

func (t *instant) decode(n node, _ reflect.StructTag) {
	value := n.value
	if text, quoted := value.(string); quoted {
		value = parseValue(text)
	}
	switch v := value.(type) {
	case time.Time:
		t.exact = v
	case toml.LocalDateTime:
		t.local = &v
	default:
		n.failf("must be a date and a time, such as 2030-01-31T09:00:00 or 2030-01-31T08:00:00Z")
	}
}

func (t instant) in(zone *time.Location) time.Time {
	if t.local == nil {
		return t.exact
	}
	// Around a clock change, time.Date may be an hour off in either direction. cron has a rule for it.
	reading := t.local.AsTime(time.UTC)
	yearly, err := scheduler.ParseCron(reading.Format("5 4 15 2 1 *"), zone)
	if err != nil {
		panic("config: a date is not a cron expression: " + err.Error())
	}
	return yearly.Next(reading.AddDate(0, 0, -2)).Add(time.Duration(reading.Nanosecond()))
}

type jsonValue json.RawMessage

func (j *jsonValue) decode(n node, _ reflect.StructTag) {
	encoded, err := json.Marshal(plain(n.value))
	*j = encoded
	switch {
	case err != nil:
		n.failf("holds nan or inf, which JSON cannot: write it as a string")
	case len(encoded) > ipc.MaxData:
		n.failf("does not fit in a message of 16 MiB: pass a file's name")
	}
}

// A number is whole, or a fraction.
type number float64

func (f *number) decode(n node, _ reflect.StructTag) {
	if whole, ok := n.value.(int64); ok {
		*f = number(whole)
	} else if fraction, _ := expect[float64](n, "a number, without quotes"); !math.IsInf(fraction, 1) {
		*f = number(fraction)
	}
}

// redisCommands are one command, or a list of them.
type redisCommands [][]any

func (r *redisCommands) decode(n node, tag reflect.StructTag) {
	list, _ := expect[items](n, `an array such as ["DEL", "key"]`)
	commands := []node{n}
	if _, several := n.item(0).value.(items); several && len(list) > 0 {
		commands = commands[:0]
		for i := range list {
			commands = append(commands, n.item(i))
		}
	}
	for _, command := range commands {
		var words []scalar
		decode(command, reflect.ValueOf(&words).Elem(), tag)
		args := make([]any, len(words))
		for i, word := range words {
			args[i] = string(word)
		}
		*r = append(*r, args)
	}
}
