package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A node is a value at its place in a document, and takes what is wrong with it.
// That of an absent key has no value, and the line of the table around it.
type node struct {
	element
	doc  *document
	path []string // an index is "[N]"
}

func (n node) present() bool       { return n.value != nil }
func (n node) has(key string) bool { return n.table()[key] != nil }

func (n node) table() entries {
	table, _ := n.value.(entries)
	return table
}

func (n node) at(key string) node {
	child := node{element{line: n.line}, n.doc, append(slices.Clip(n.path), key)}
	if e := n.table()[key]; e != nil {
		child.element = *e
	}
	return child
}

func (n node) item(i int) node {
	list, ok := n.value.(items)
	if !ok || i >= len(list) {
		return n // one value that stands for a list of it
	}
	return node{*list[i], n.doc, append(slices.Clip(n.path), "["+strconv.Itoa(i)+"]")}
}

// follow returns the node at a key such as "batch.tables[1].where".
func (n node) follow(key string) node {
	for part := range strings.FieldsFuncSeq(key, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		if i, err := strconv.Atoi(part); err == nil {
			n = n.item(i)
		} else {
			n = n.at(part)
		}
	}
	return n
}

func (n node) name() string { return n.path[len(n.path)-1] }
func (n node) key() string  { return strings.ReplaceAll(strings.Join(n.path, "."), ".[", "[") }

// shellExpansion would name a folder "~" or "$HOME", which nobody means.
var shellExpansion = regexp.MustCompile(`^(~|\$[^/]+)`)

// resolve starts a relative path from the folder of the file that holds it.
func (n node) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	if start := shellExpansion.FindString(path); start != "" {
		n.failf("%s is not expanded in a path: write the whole path", start)
	}
	return filepath.Join(filepath.Dir(n.doc.path), path)
}

func (n node) failf(format string, args ...any) { n.report(false, fmt.Sprintf(format, args...)) }

// lackf is failf for what the host lacks.
func (n node) lackf(format string, args ...any) { n.report(true, fmt.Sprintf(format, args...)) }

func (n node) report(lack bool, message string) {
	key := n.key()
	if n.value == unreadable || n.faulted() && n.table() == nil {
		return
	}
	n.doc.faulted[key] = true
	n.doc.add(Problem{File: n.doc.path, Line: n.line, Key: key, Message: message, lack: lack, table: n.owner()})
}

func (n node) faulted() bool {
	return n.value == unreadable || len(n.doc.faulted) > 0 && n.doc.faulted[n.key()]
}

// owner returns "job.NAME" and the like.
func (n node) owner() string { return strings.Join(n.path[:min(len(n.path), 2)], ".") }

// oneOf returns which of keys the table has, and reports any beyond the first.
func (n node) oneOf(what string, keys ...string) (found string) {
	for _, key := range keys {
		if !n.has(key) {
			continue
		}
		if found != "" {
			n.at(key).failf("%s is set too, and there can be only one %s: remove one of the two", found, what)
		} else {
			found = key
		}
	}
	return found
}

// only reports keys that would have no effect, as condition does not hold.
func (n node) only(holds bool, condition string, keys ...string) {
	for _, key := range keys {
		if !holds && n.has(key) {
			n.at(key).failf("applies only with %s: remove it, or add that", condition)
		}
	}
}
