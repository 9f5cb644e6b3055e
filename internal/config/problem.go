package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A Problem is one thing that is wrong. Its message holds the fix, and no secret.
type Problem struct {
	File    string
	Line    int
	Key     string
	Message string

	// lack marks something that the file rightly asks for and this host or user
	// does not have, such as a variable. table is the [kind.NAME] that asks.
	lack  bool
	table string
}

func (p Problem) String() string {
	where := p.File
	if p.Line > 0 {
		where += fmt.Sprintf(":%d", p.Line)
	}
	if p.Key != "" {
		where += ": " + p.Key
	}
	return where + ": " + p.Message
}

// Problems is the error of a configuration: all that is wrong, a line each.
type Problems []Problem //nolint:errname // it is a list first

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Sorted orders them by file and line, and drops repeats.
func (ps Problems) Sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, strings.Compare(a.Key, b.Key), strings.Compare(a.Message, b.Message))
	})
	// Many tables may name the same faulty env file.
	return slices.CompactFunc(ps, func(a, b Problem) bool { return a.String() == b.String() })
}

func (ps Problems) orNil() error {
	if len(ps) == 0 {
		return nil
	}
	return ps.Sorted()
}

func (ps Problems) withoutLacks() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.lack })
}

// Suggest ends a sentence about a name that is not among known.
func Suggest(name string, known []string) string {
	const maxCompared, maxListed = 1000, 12
	name = strings.ToLower(name[:min(len(name), maxNameLength)])
	best, bestDistance := "", max(2, len(name)/3)+1
	for _, candidate := range known[:min(len(known), maxCompared)] {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); d < bestDistance && 2*d <= len(candidate) {
			best, bestDistance = candidate, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf(": did you mean %s?", best)
	case len(known) > 0 && len(known) <= maxListed:
		return ": use one of " + strings.Join(known, ", ")
	}
	return ""
}
