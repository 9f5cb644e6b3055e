package config

import (
	"bytes"
	"fmt"
	"time"
)

// The limits keep the time and the memory of a load bounded, whatever the
// files hold. docs/configuration.md states them.
const (
	// MaxFileSize is the most bytes in a TOML file, or in one to import.
	MaxFileSize = 16 << 20
	// MaxProcesses is the most [process.NAME] tables.
	MaxProcesses = 10_000
	// MaxInstances is the most of all processes together.
	MaxInstances = 100_000

	maxJobs       = 200_000
	maxPools      = 1_000
	maxNameLength = 128
	maxItems      = 10_000 // in an array, or in a table such as env
	maxDepth      = 64
	maxSize       = 1 << 50 // as in max_memory

	maxIncludes = 50_000    // patterns, and the files that they match
	maxValues   = 2_000_000 // in all files together
	maxText     = 128 << 20 // all files, and the variables of all jobs and processes
	maxEnvSize  = 1 << 20   // an env file, or one value once it is expanded
	maxPipeWait = 5 * time.Second

	maxFaults = 200
	maxLacks  = 500_000 // far more, as some commands go on without secrets
)

// countValues returns a number that the values of a TOML text cannot exceed.
// It comes before the parser, which holds the whole of an array before it shows any of it.
func countValues(text []byte) (count int) {
	for _, mark := range []byte("=,.[") {
		count += bytes.Count(text, []byte{mark})
	}
	return count
}

// A tally is what a load has used and found so far.
type tally struct {
	mainFile string
	problems Problems
	// stopped says that a limit has been passed, and that the load must end.
	stopped bool

	faults, lacks, includes, values, text int
}

func (t *tally) add(p Problem) {
	if t.stopped {
		return
	}
	t.problems = append(t.problems, p)
	if p.lack {
		t.lacks++
	} else {
		t.faults++
	}
	if t.faults >= maxFaults || t.lacks >= maxLacks {
		t.stopf("the check stopped after %d errors: mend those, and check again", len(t.problems))
	}
}

func (t *tally) stopf(format string, args ...any) {
	if !t.stopped {
		t.problems, t.stopped = append(t.problems, Problem{File: t.mainFile, Message: fmt.Sprintf(format, args...)}), true
	}
}

// These count, and report whether the load may go on.

func (t *tally) spendInclude() bool {
	if t.includes++; t.includes > maxIncludes {
		t.stopf("it includes over %d files and patterns: narrow the patterns, or join files", maxIncludes)
	}
	return !t.stopped
}

func (t *tally) spendValues(text []byte) bool {
	if t.values += countValues(text); t.values > maxValues {
		t.stopf("with its includes it has over %d values, counting each = , . and [ as one: move data to files that the jobs read", maxValues)
	}
	return !t.stopped
}

func (t *tally) spendText(size int) bool {
	if t.text += size; t.text > maxText {
		t.stopf("its files and variables come to over %d MiB, counting an env_file each time that it is named: set shared variables in the daemon's environment", maxText>>20)
	}
	return !t.stopped
}
