package config

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A document is one TOML file.
type document struct {
	*tally
	path    string
	faulted map[string]bool // keys that have a problem; a second would only follow from the first
}

// unreadable stands for a value whose syntax error has been reported.
const unreadable = "\x00unreadable"

var (
	assignment   = regexp.MustCompile(`^\s*([\w."'-]+)\s*=`)
	quotedText   = regexp.MustCompile(`:? ?("[^"]*"|U\+[0-9A-F]+( '.*')?|'.')`)
	noBreakSpace = []byte("\u00a0")
)

// parse reads past a bad value or a repeated key, so that all errors come at
// once. After any other syntax error it reports false.
func (d *document) parse(text []byte) (node, bool) {
	// Each repair means parsing anew, so a huge file gets fewer.
	maxRepairs := min(20, MaxFileSize/(len(text)+1))
	for repairs := 0; ; repairs++ {
		root, err := parseTree(text)
		if err == nil {
			return node{element: *root, doc: d}, true
		}
		start := bytes.LastIndexByte(text[:err.offset], '\n') + 1
		line, _, _ := bytes.Cut(text[start:], []byte("\n"))
		problem, repaired := explain(err, line)
		problem.File, problem.Line = d.path, 1+bytes.Count(text[:start], []byte("\n"))
		// What follows a repair and cannot be repaired may be that repair's doing.
		if repaired != nil || repairs == 0 {
			d.add(problem)
		}
		if repaired == nil || repairs == maxRepairs {
			return node{}, false
		}
		text = slices.Concat(text[:start], repaired, text[start+len(line):])
	}
}

// explain returns the problem, and the line to parse in its place, if there is one.
func explain(err *syntaxError, line []byte) (problem Problem, repaired []byte) {
	// The parser's quotes of the text may be part of a password.
	problem.Message = quotedText.ReplaceAllString(err.message, "")
	match := assignment.FindSubmatch(line)
	if match != nil {
		problem.Key = string(match[1])
	}
	fix := "write [table] headers and key = value lines, and start comments with #"
	switch value := bytes.TrimSpace(line[len(assignment.Find(line)):]); {
	case err.message == tooDeep || strings.Contains(err.message, " are nested "): // the parser has a limit too
		problem.Message = "is " + tooDeep + ": flatten it"
		return problem, nil
	case strings.Contains(problem.Message, "already"):
		if fix = "keep one of the two"; match != nil {
			repaired = []byte("#")
		}
	case !utf8.Valid(line):
		fix = "save the file as UTF-8"
	case bytes.Contains(line, noBreakSpace):
		fix, repaired = "replace the no-break spaces, which come with text from a web page, by plain ones", bytes.ReplaceAll(line, noBreakSpace, []byte(" "))
	case match == nil:
	case bytes.HasPrefix(value, []byte(`"`)) && bytes.Contains(value, []byte(`\`)):
		fix, repaired = `double each backslash, or put the text in 'single quotes'`, placeholder(match[0])
	default:
		fix, repaired = `put text, durations and sizes in straight "quotes", and close each quote and bracket`, placeholder(match[0])
	}
	if bytes.Equal(repaired, line) {
		repaired = nil
	}
	problem.Message = "not valid TOML (" + problem.Message + "): " + fix
	return problem, repaired
}

func placeholder(assignment []byte) []byte {
	return slices.Concat(assignment, []byte(`"\u0000`+unreadable[1:]+`"`))
}
