// Package importertest holds what the importers' tests share.
package importertest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/importers"
)

// Sources returns the texts as files named a, b and so on, in a folder that does not exist.
func Sources(texts ...string) (sources []importers.Source, err error) {
	for i, text := range texts {
		name := string(rune('a' + i))
		source, err := importers.ReadFrom(strings.NewReader(text), name, "/nonexistent/"+name)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// Load returns what scheduld makes of an import's result, which must be valid.
func Load(t *testing.T, dir string, result importers.Result) *config.Config {
	t.Helper()
	path := filepath.Join(dir, "scheduld.toml")
	if err := os.WriteFile(path, result.TOML, 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(path)
	if err != nil {
		t.Fatalf("%v\n%s", err, result.TOML)
	}
	return c
}

// ExpectRemarks compares notes or errors with what each must start with, such as "a:3: MAILTO".
func ExpectRemarks(t *testing.T, got config.Problems, want ...string) {
	t.Helper()
	matches := len(got) == len(want)
	for i := 0; matches && i < len(want); i++ {
		matches = strings.HasPrefix(got[i].String(), want[i])
	}
	if !matches {
		t.Errorf("got:\n%v\nwant lines that start with:\n%s", got, strings.Join(want, "\n"))
	}
}
