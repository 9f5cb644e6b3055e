package importers

import (
	"strings"

	"github.com/scheduld/scheduld/internal/config"
)

// The limits keep the time and the memory of an import bounded. The pages on
// moving from cron and from supervisord state them.
const (
	// MaxLineLength is in bytes, and holds for a value that goes on over several lines too.
	MaxLineLength = 64 << 10
	// MaxVariables is the most for one job or process.
	MaxVariables = 1000
	// MaxFiles is the most in one import.
	MaxFiles = 10_000

	maxLines    = 200_000
	maxFailures = 200
)

// A Quota counts the sources of one import. Its zero value is ready for use.
type Quota struct{ files, lines, bytes int }

// Take counts a source. Its error, once there is too much, is [config.Problems].
func (q *Quota) Take(source Source) error {
	q.files++
	q.lines += strings.Count(source.Text, "\n")
	q.bytes += len(source.Text)
	if q.files > MaxFiles || q.lines > maxLines || q.bytes > config.MaxFileSize {
		return refusal(Place{File: source.Name}, "with this file, the import is over %d files, %d lines or %d MiB: import it in parts", MaxFiles, maxLines, config.MaxFileSize>>20)
	}
	return nil
}
