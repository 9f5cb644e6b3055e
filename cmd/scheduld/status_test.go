package main

import (
	"testing"

	"github.com/scheduld/scheduld/internal/control"
)

func TestABatchsNoteNamesItsHostInACluster(t *testing.T) {
	for host, want := range map[string]string{"": "begins a pass; held", "web-2": "on web-2: begins a pass; held"} {
		job := control.JobStatus{
			Running: []control.ActiveRun{{Run: "r", Host: host}},
			Batch:   &control.BatchStatus{Running: true, Course: "begins a pass", Hold: "held"},
		}
		if got := jobNote(job); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
