package logs

import (
	"os"

	"github.com/coreos/go-systemd/v22/journal"
	"golang.org/x/term"
)

// JournalMaxLine is where a child's lines are split for journald, so that even
// escaped they stay under the 48 KiB at which it would split them.
const JournalMaxLine = 8000

// StdoutIsJournal reports whether journald reads our standard output.
func StdoutIsJournal() bool {
	is, _ := journal.StdoutIsJournalStream()
	return is
}

// FormatFor returns the format with that name for file. Any name but "json"
// and "text" picks text for people and JSON for programs.
func FormatFor(file *os.File, name string) Format {
	isTerminal := term.IsTerminal(int(file.Fd()))
	switch {
	case name == "json":
		return JSON()
	case file == os.Stdout && StdoutIsJournal():
		return Journal()
	case name == "text" || isTerminal:
		return Text(isTerminal && os.Getenv("NO_COLOR") == "")
	}
	return JSON()
}
