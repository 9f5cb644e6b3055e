package main

import (
	"reflect"
	"testing"
)

func TestAListingKeepsWithinTheTerminal(t *testing.T) {
	const note = "no route\nto the \x1b[2Jhost"
	for width, want := range map[int]listed{
		0:  {cells: []string{"sync", "every 10 minutes"}, note: `no route to the \x1b[2Jhost`},
		51: {cells: []string{"sync", "every 10 minutes"}, note: `no route to the \x1b[2Jhost`},
		50: {cells: []string{"sync", "every 10 minutes"}, below: []string{`    no route to the \x1b[2Jhost`}},
		20: {cells: []string{"sync"}, below: []string{"    no route to the…"}},
	} {
		l := newListing("JOB", "SCHEDULE")
		l.spare = "SCHEDULE"
		l.row("", note, "sync", "every 10 minutes")
		if l.fit(width); !reflect.DeepEqual(l.rows[1], want) {
			t.Errorf("at %d columns: got %q, want %q", width, l.rows[1], want)
		}
	}
}
