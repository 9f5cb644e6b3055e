package importers

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/printable"
)

// A Draft is a configuration being written from top to bottom. Its zero value is ready for use.
type Draft struct {
	Report
	text bytes.Buffer
	// apart says that an empty line is due before the next one.
	apart bool
	// lastNumber holds each name that is taken, with the last number that was put after it.
	lastNumber map[string]int
}

// A Result is a finished import.
type Result struct {
	TOML []byte
	// Notes name what did not carry over.
	Notes []config.Problem
}

// Finish returns the result, or [config.Problems] if anything has failed.
func (d *Draft) Finish() (Result, error) {
	if len(d.failures) > 0 {
		return Result{}, d.failures.sorted()
	}
	return Result{TOML: d.text.Bytes(), Notes: d.notes.sorted()}, nil
}

// Comment adds lines that each start with "#". An empty one starts a new paragraph.
func (d *Draft) Comment(lines ...string) {
	for _, line := range lines {
		if line == "" {
			d.apart = true
		} else {
			d.writeLine(printable.String(line))
		}
	}
}

// Add adds a table, right below the last comment.
func (d *Draft) Add(t *Table) {
	if d.Stopped() {
		return
	}
	for _, line := range t.render() {
		d.writeLine(line)
	}
	d.apart = true
	if t.garbled != "" {
		d.Failf(t.at, "%s holds bytes that are not UTF-8, which TOML cannot: convert the source, with iconv for one", t.garbled)
	}
	if d.text.Len() > config.MaxFileSize {
		d.Stopf(t.at, "the configuration outgrows %d MiB here: split the source, and import each part", config.MaxFileSize>>20)
	}
}

func (d *Draft) writeLine(line string) {
	if d.apart && d.text.Len() > 0 {
		d.text.WriteByte('\n')
	}
	d.apart = false
	d.text.WriteString(line)
	d.text.WriteByte('\n')
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// NewTable starts a "job" or a "process", with a free name that is as close to wish as can be.
func (d *Draft) NewTable(at Place, kind, wish string) *Table {
	const maxLength = 100
	stem := notInName.ReplaceAllString(wish, "-")
	stem = cmp.Or(strings.Trim(stem[:min(len(stem), maxLength)], "-"), kind)
	if d.lastNumber == nil {
		d.lastNumber = map[string]int{}
	}
	name := stem
	for d.lastNumber[name] > 0 {
		d.lastNumber[stem]++
		name = stem + "-" + strconv.Itoa(d.lastNumber[stem])
	}
	d.lastNumber[name] = 1
	return &Table{Name: name, kind: kind, at: at}
}
