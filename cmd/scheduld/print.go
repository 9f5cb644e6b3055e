package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/internal/printable"
)

// stdout is the destination of results. main fails the command if a write to it failed.
var stdout = &checkedStdout{}

// A checkedStdout writes to os.Stdout, and records the first error.
type checkedStdout struct{ err error }

func (c *checkedStdout) Write(data []byte) (int, error) {
	n, err := os.Stdout.Write(data)
	if c.err == nil {
		c.err = err
	}
	return n, err
}

// close returns the first error. A network file system may report one only on close.
func (c *checkedStdout) close() error { return cmp.Or(c.err, os.Stdout.Close()) }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func wantsColour() bool { return isTerminal(os.Stdout) && os.Getenv("NO_COLOR") == "" }

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func printJSON(v any) error {
	var text bytes.Buffer
	encoder, onTerminal := json.NewEncoder(&text), isTerminal(os.Stdout)
	if encoder.SetEscapeHTML(false); onTerminal {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(v); err != nil {
		return err
	}
	out := text.Bytes()
	if onTerminal {
		out = printable.Lines(out) // JSON leaves some characters that a terminal obeys, such as U+009B
	}
	_, err := os.Stdout.Write(out)
	return err
}

// printIndentedJSON is printJSON on a terminal, for an encoded value of any size.
func printIndentedJSON(value io.Reader) error {
	var text bytes.Buffer
	decoder := jsontext.NewDecoder(value, jsontext.AllowDuplicateNames(true))
	encoder := jsontext.NewEncoder(&text, jsontext.AllowDuplicateNames(true), jsontext.WithIndent("  "))
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			_, err = stdout.Write(printable.Lines(text.Bytes()))
			return err
		}
		if err == nil {
			err = encoder.WriteToken(token)
		}
		if err == nil && text.Len() > 64<<10 {
			_, err = stdout.Write(printable.Lines(text.Next(bytes.LastIndexByte(text.Bytes(), '\n') + 1)))
		}
		if err != nil {
			return err
		}
	}
}

// say writes a remark for people, apart from the command's output.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, printable.String(fmt.Sprintf(format, args...)))
}

// A tone is the colour of a row. All are equally long, so columns stay aligned.
type tone string

const (
	plain   tone = "\x1b[39m"
	heading tone = "\x1b[01m"
	unusual tone = "\x1b[33m"
	bad     tone = "\x1b[31m"
)

var tones = map[control.Tone]tone{control.Bad: bad, control.Unusual: unusual, control.Good: plain}

type table struct {
	out    *bufio.Writer
	cells  *tabwriter.Writer
	colour bool
}

func newTable(headings ...string) *table {
	out := bufio.NewWriter(os.Stdout)
	t := &table{out: out, cells: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), colour: wantsColour()}
	t.row(heading, headings...)
	return t
}

func (t *table) row(tone tone, cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(printable.String(cell), "\t", " ")
	}
	line := strings.Join(cells, "\t")
	if t.colour {
		line = string(tone) + line + "\x1b[0m"
	}
	fmt.Fprintln(t.cells, line)
}

func (t *table) print() error {
	if err := t.cells.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

// relative says "in 5m" or "2s ago".
func relative(t time.Time) string {
	if ahead := time.Until(t); ahead > 0 {
		return "in " + duration.Rough(ahead)
	}
	return duration.Rough(time.Since(t)) + " ago"
}

func calendar(t time.Time) string { return t.Format("Mon 2006-01-02 15:04:05.999 MST") }

// quoted marks lines as a child's output.
func quoted(lines []string) (shown []string) {
	for _, line := range lines {
		if len(lines) > 1 || line != "" {
			shown = append(shown, "    | "+printable.String(strings.TrimSuffix(line, "\r")))
		}
	}
	return shown
}

func printQuoted(lines []string) {
	for _, line := range quoted(lines) {
		fmt.Fprintln(stdout, line)
	}
}

// section prints a table after a blank line, unless it has no rows.
func section[T any](rows []T, printRows func([]T) error) error {
	if len(rows) == 0 {
		return nil
	}
	fmt.Fprintln(stdout)
	return printRows(rows)
}
