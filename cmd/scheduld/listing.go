package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/printable"
)

// A listing is a table that keeps within the terminal. Each row ends in a
// note, which moves to a line of its own where it does not fit.
type listing struct {
	rows []listed
	// spare is the heading of a column that gives way on a narrow terminal.
	spare string
	// whole keeps long notes uncut.
	whole bool
}

type listed struct {
	tone  tone
	cells []string
	note  string
	below []string
}

func newListing(headings ...string) *listing {
	return &listing{rows: []listed{{tone: heading, cells: headings}}}
}

func (l *listing) row(tone tone, note string, cells ...string) {
	l.rows = append(l.rows, listed{tone: tone, cells: cells, note: strings.Join(strings.Fields(printable.String(strings.ReplaceAll(note, "\n", " "))), " ")})
}

// quote puts output under the last row.
func (l *listing) quote(output string) {
	l.rows[len(l.rows)-1].below = quoted(strings.Split(strings.TrimSuffix(output, "\n"), "\n"))
}

// noteColumn returns where the notes begin.
func (l *listing) noteColumn() (at int) {
	for column := range l.rows[0].cells {
		widest := 0
		for _, row := range l.rows {
			widest = max(widest, utf8.RuneCountInString(row.cells[column]))
		}
		at += widest + 2
	}
	return at
}

func (l *listing) fit(width int) {
	const indent, longNote = "    ", 120
	if i := slices.Index(l.rows[0].cells, l.spare); i >= 0 && width > 0 && l.noteColumn() > width {
		for r := range l.rows {
			l.rows[r].cells = slices.Delete(l.rows[r].cells, i, i+1)
		}
	}
	room := width - l.noteColumn()
	for i := range l.rows {
		row := &l.rows[i]
		if !l.whole {
			row.note = control.Brief(row.note, longNote)
		}
		if width > 0 && utf8.RuneCountInString(row.note) > max(room, 0) {
			line := indent + row.note
			if !l.whole {
				line = control.Brief(line, width)
			}
			row.note, row.below = "", slices.Insert(row.below, 0, line)
		}
	}
}

func (l *listing) print() error {
	width, _, _ := term.GetSize(int(os.Stdout.Fd())) // a pipe has none
	l.fit(width)
	var aligned strings.Builder
	t := newTable(append(l.rows[0].cells, "")...)
	t.out.Reset(&aligned)
	for _, row := range l.rows[1:] {
		t.row(row.tone, append(row.cells, row.note)...)
	}
	if err := t.print(); err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	for i, line := range strings.Split(strings.TrimSuffix(aligned.String(), "\n"), "\n") {
		fmt.Fprintln(out, strings.TrimRight(line, " "))
		for _, below := range l.rows[i].below {
			fmt.Fprintln(out, below)
		}
	}
	return out.Flush()
}
