package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// ErrChanged says that a pass cannot be resumed, because the batch is no longer the same.
var ErrChanged = errors.New("its last pass is unfinished, and the batch has changed since")

// An Occasion is why a batch is run. It decides what follows a pass that has ended.
type Occasion int

// The values of [Occasion].
const (
	// Once retries what failed, and otherwise does nothing.
	Once Occasion = iota
	// Again retries what failed, and otherwise starts a new pass.
	Again
	// Due starts a new pass.
	Due
	// Fresh starts a new pass, even if the last has not ended.
	Fresh
	// Assist works on a pass that another run leads, and otherwise does nothing.
	Assist
)

// A Course is what a run does.
type Course int

// The values of [Course].
const (
	NewPass Course = iota
	Resume
	RetryFailed
	Nothing
	Help
)

// decide chooses a run's course, and says why. last may be nil.
func decide(last *Pass, definition map[string]string, occasion Occasion) (Course, string, error) {
	if occasion == Assist && (last == nil || last.Ended) {
		return Nothing, "nothing to do: no pass is under way", nil
	} else if last == nil || occasion == Fresh {
		return NewPass, "starts a new pass", nil
	}
	changed := listChanges(last, definition)
	chunks, rows := last.failed()
	complete := last.Ended && chunks+rows == 0
	switch {
	case last.Ended && occasion == Due, complete && occasion == Again:
		return NewPass, "starts a new pass", nil
	case complete && changed != nil:
		return Nothing, "nothing to do: its pass completed, though the batch has changed since; --fresh starts a new one", nil
	case complete:
		return Nothing, "nothing to do: its pass has already completed; --fresh starts a new one", nil
	case changed != nil:
		return Nothing, "", fmt.Errorf("%w (%s): undo that to resume, or start over with --fresh", ErrChanged, strings.Join(changed, ", "))
	case occasion == Assist:
		return Help, "works on the pass that another host leads", nil
	case last.Ended:
		return RetryFailed, "retries what failed: " + describeFailed(chunks, rows), nil
	}
	return Resume, "resumes its interrupted pass", nil
}

func describeFailed(chunks, rows int64) string {
	switch {
	case rows == 0:
		return counted(chunks, "chunk")
	case chunks == 0:
		return counted(rows, "row")
	}
	return counted(chunks, "chunk") + " and " + counted(rows, "row")
}

func counted(n int64, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// listChanges returns the settings in which last differs from definition.
func listChanges(last *Pass, definition map[string]string) (changed []string) {
	for _, setting := range slices.Sorted(maps.Keys(definition)) {
		if last != nil && definition[setting] != last.Definition[setting] {
			changed = append(changed, setting)
		}
	}
	return changed
}

// The annotations of a pass. They are stored in its Definition, as JSON.
const (
	annotationRecord = "record"          // a recordLink
	annotationSource = "source database" // a databaseIdentity
)

func getAnnotation[T any](p *Pass, name string) (value T, found bool) {
	found = p != nil && json.Unmarshal([]byte(p.Definition[name]), &value) == nil
	return value, found
}

func setAnnotation(p *Pass, name string, value any) {
	text, _ := json.Marshal(value) // it is plain data
	p.Definition[name] = string(text)
}
