package config

import (
	"reflect"
	"slices"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A Diff holds sorted names. That of a pool starts with "pool.".
type Diff struct{ Added, Changed, Removed []string }

// Diff says what differs from old.
func (c *Config) Diff(old *Config) Diff {
	d := Diff{Added: []string{}, Changed: []string{}, Removed: []string{}}
	compare(&d, old.Jobs, c.Jobs, func(j *Job) string { return j.Name }, (*Job).Equal)
	compare(&d, old.Processes, c.Processes, func(p *Process) string { return p.Name }, func(a, b *Process) bool { return reflect.DeepEqual(a, b) })
	compare(&d, old.Pools, c.Pools, func(p pool.Config) string { return "pool." + p.Name }, func(a, b pool.Config) bool { return a == b })
	for _, names := range [][]string{d.Added, d.Changed, d.Removed} {
		slices.Sort(names)
	}
	return d
}

func compare[T any](d *Diff, before, after []T, name func(T) string, equal func(a, b T) bool) {
	left := make(map[string]T, len(before))
	for _, item := range before {
		left[name(item)] = item
	}
	for _, item := range after {
		if old, existed := left[name(item)]; !existed {
			d.Added = append(d.Added, name(item))
		} else if !equal(old, item) {
			d.Changed = append(d.Changed, name(item))
		}
		delete(left, name(item))
	}
	for gone := range left {
		d.Removed = append(d.Removed, gone)
	}
}

// Equal reports whether a reload can leave the job alone.
func (j *Job) Equal(other *Job) bool {
	a, b := *j, *other
	a.When, b.When = When{Text: a.When.Text}, When{Text: b.When.Text}
	return reflect.DeepEqual(a, b)
}
