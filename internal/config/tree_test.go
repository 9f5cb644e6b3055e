package config

import (
	"fmt"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func FuzzTreeAgreesWithTheLibrarysDecoder(f *testing.F) {
	f.Add(sample)
	f.Add(faulty)
	f.Add("a = [1, 0x1f, 1_000, -1.5e3, nan, true, 2030-01-31, 09:00:00, 2030-01-31 09:00:00, 2030-01-31T09:00:00+01:00, [], {}, 'x']")
	for _, bad := range []string{"a = 2030-02-30", "a = 9223372036854775808", "a = {b = 1, b = 2}", "a = [{b.c = 1, b = 2}]", "a = ", "a = '", "[", "a = [\n"} {
		f.Add(bad)
	}
	// What may follow what is the part of TOML that the tree decides by itself.
	lines := []string{"[a]", "[a.b]", "[[a]]", "[[a.b]]", "a = 1", "a = []", "a = {}", "a.b = 1", "a.b.c = 1", "b.c = 1"}
	for _, first := range lines {
		for _, second := range lines {
			f.Add(first + "\n" + second)
			f.Add(first + "\n" + second + "\n[a]\nb.d = 1\n[a.b.e]")
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := map[string]any{}
		wantErr := toml.Unmarshal([]byte(text), &want)
		root, err := parseTree([]byte(text))
		switch {
		case err != nil && (err.offset < 0 || err.offset > len(text)):
			t.Errorf("the error is at %d", err.offset)
		case err != nil && err.message == tooDeep:
		case (err == nil) != (wantErr == nil):
			t.Errorf("%q: got %v, want %v", text, err, wantErr)
		case err == nil && fmt.Sprintf("%#v", plain(root.value)) != fmt.Sprintf("%#v", want):
			t.Errorf("%q: got %v, want %v", text, plain(root.value), want)
		case err == nil && countElements(root)-1 > countValues([]byte(text)):
			t.Errorf("%q has more values than were counted", text)
		}
	})
}

func countElements(e *element) int {
	count := 1
	table, _ := e.value.(entries)
	for _, child := range table {
		count += countElements(child)
	}
	array, _ := e.value.(items)
	for _, child := range array {
		count += countElements(child)
	}
	return count
}
