// Package importers holds what the importers of other tools' files share:
// reading a source, writing tidy TOML, and telling what did not carry over.
package importers

import (
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/scheduld/scheduld/internal/config"
)

// A Source is a file to import.
type Source struct {
	// Name is what messages call it.
	Name string
	// Path is absolute. Standard input counts as a file in the current folder.
	Path string
	Text string
}

// A Place is a line of a source, or with line 0 the whole of it.
type Place struct {
	File string
	Line int
}

// ReadAll reads the files of one import, for as long as they stay within its limits.
func ReadAll(names []string) ([]Source, error) {
	var sources []Source
	var quota Quota
	for _, name := range names {
		source, err := Read(name)
		if err == nil {
			err = quota.Take(source)
		}
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// Read reads the file with that name, or standard input for "-". Its error is [config.Problems].
func Read(name string) (Source, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return Source{}, unreadable(name, err)
	}
	if name == "-" {
		return ReadFrom(os.Stdin, "stdin", path)
	}
	file, err := os.Open(name)
	if err != nil {
		return Source{}, unreadable(name, err)
	}
	defer file.Close()
	return ReadFrom(file, name, path)
}

// ReadFrom is [Read] for what is open already.
func ReadFrom(r io.Reader, name, path string) (Source, error) {
	text, err := config.ReadText(r, config.MaxFileSize)
	if err != nil {
		return Source{}, unreadable(name, err)
	}
	source := Source{Name: name, Path: path, Text: string(text)}
	for at, line := range source.Lines() {
		if strings.Contains(line, "\x00") {
			return Source{}, refusal(at, "holds a NUL character: name a text file, saved as UTF-8")
		}
		if len(line) > MaxLineLength {
			return Source{}, refusal(at, "is longer than %d KiB: move its command to a script", MaxLineLength>>10)
		}
	}
	return source, nil
}

func unreadable(name string, err error) error {
	return refusal(Place{File: name}, "cannot read it: %v", config.WithoutPath(err))
}

func refusal(at Place, format string, args ...any) error {
	return config.Problems{{File: at.File, Line: at.Line, Message: fmt.Sprintf(format, args...)}}
}

// Lines yields each line, without its end.
func (s Source) Lines() iter.Seq2[Place, string] {
	return func(yield func(Place, string) bool) {
		at := Place{File: s.Name}
		for line := range strings.Lines(s.Text) {
			if at.Line++; !yield(at, strings.TrimSuffix(line, "\n")) {
				return
			}
		}
	}
}
