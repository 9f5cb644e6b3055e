package importers

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/internal/config"
)

// A Report collects what the user has to be told.
type Report struct {
	notes, failures        remarks
	noteBytes, failedLines int
	stopped                bool
}

// Notef names something that does not carry over, and what to do about it.
func (r *Report) Notef(at Place, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if r.notes.add(at, message) {
		r.noteBytes += len(message)
	}
	if r.noteBytes > config.MaxFileSize {
		r.Stopf(at, "the notes outgrow %d MiB here: split the source, and import each part", config.MaxFileSize>>20)
	}
}

// Failf names something that prevents the import, and the way out.
func (r *Report) Failf(at Place, format string, args ...any) {
	if r.stopped {
		return
	}
	r.failures.add(at, fmt.Sprintf(format, args...))
	if r.failedLines++; r.failedLines == maxFailures {
		r.Stopf(at, "the import stopped here, after %d errors: mend those, and import again", maxFailures)
	}
}

// Stopf is [Report.Failf] for a limit that has been passed.
func (r *Report) Stopf(at Place, format string, args ...any) {
	if !r.stopped {
		r.failures.add(at, fmt.Sprintf(format, args...))
	}
	r.stopped = true
}

// Stopped reports whether the importer must give up.
func (r *Report) Stopped() bool { return r.stopped }

// remarks holds the lines that each remark is about, so that it is made once for a file.
type remarks map[remark][]int

type remark struct{ file, message string }

func (rs *remarks) add(at Place, message string) (isNew bool) {
	if *rs == nil {
		*rs = remarks{}
	}
	key := remark{at.File, message}
	(*rs)[key] = append((*rs)[key], at.Line)
	return len((*rs)[key]) == 1
}

func (rs remarks) sorted() (list config.Problems) {
	for remark, lines := range rs {
		slices.Sort(lines)
		lines = slices.Compact(lines)
		list = append(list, config.Problem{File: remark.file, Line: lines[0], Message: remark.message + alsoOn(lines[1:])})
	}
	return list.Sorted()
}

func alsoOn(lines []int) string {
	numbers := make([]string, len(lines))
	for i, line := range lines {
		numbers[i] = strconv.Itoa(line)
	}
	switch len(lines) {
	case 0:
		return ""
	case 1:
		return " (also line " + numbers[0] + ")"
	}
	return " (also lines " + strings.Join(numbers, ", ") + ")"
}
