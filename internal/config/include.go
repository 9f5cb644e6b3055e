package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

type fileID struct{ device, inode uint64 }

// include reads a file unless it has been read, under whatever name, which also ends a loop.
func (l *loader) include(path string) error {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) == nil {
		id := fileID{stat.Dev, stat.Ino}
		if l.included[id] {
			return nil
		}
		l.included[id] = true
	}
	file, err := l.read(path, MaxFileSize)
	if err != nil || !l.spendValues(file.text) {
		return err
	}
	doc := &document{tally: &l.tally, path: path, faulted: map[string]bool{}}
	root, ok := doc.parse(file.text)
	if !ok {
		l.incomplete = true
		return nil
	}
	keys := decodeTable[fileKeys](root)
	if path == l.config.Path {
		l.settings(root, &keys.settingKeys)
	} else {
		for _, key := range shapeOf(reflect.TypeFor[settingKeys]()).keys {
			if root.has(key) {
				root.at(key).failf("applies to the whole daemon: move it to %s", l.config.Path)
			}
		}
	}
	l.jobs.add(keys.Job, &l.processes)
	l.processes.add(keys.Process, &l.jobs)
	l.pools.add(keys.Pool, nil)

	for i, pattern := range keys.Include {
		l.includeAll(root.at("include").item(i), pattern)
	}
	return nil
}

func (l *loader) includeAll(n node, pattern string) {
	if !l.spendInclude() {
		return
	}
	for _, path := range matches(n, pattern) {
		if !l.spendInclude() {
			return
		}
		if err := l.include(path); err != nil {
			l.incomplete = true
			n.failf("cannot read %s: %v", path, err)
		}
	}
}

var globEscapes = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// matches returns the files of a pattern. A plain path stands for itself, even if it is not there.
func matches(n node, pattern string) []string {
	path := n.resolve(pattern)
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{path}
	}
	// Glob hides errors, and a folder that we may not read is not an empty one.
	if _, err := os.ReadDir(filepath.Dir(path)); errors.Is(err, fs.ErrPermission) {
		n.failf("%v", err)
	}
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(globEscapes.Replace(filepath.Dir(n.doc.path)), pattern)
	}
	paths, err := Glob(pattern)
	if err != nil {
		n.failf("is not a valid pattern: close its [brackets]")
	}
	return paths
}

// Glob is [filepath.Glob], but its wildcards pass over hidden files as a shell's do.
// Editors keep their locks and backups in those.
func Glob(pattern string) ([]string, error) {
	isHidden := func(path string) bool { return filepath.Base(path)[0] == '.' }
	paths, err := filepath.Glob(pattern)
	if isHidden(pattern) {
		return paths, err
	}
	return slices.DeleteFunc(paths, isHidden), err
}
