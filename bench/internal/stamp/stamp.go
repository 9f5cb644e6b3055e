// Package stamp is a program's own note of when it began its work: a line
// "UNIX_NANOSECONDS PID SLOT" in the file that $STAMP_FILE names.
package stamp

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// FileVariable is the environment variable that names the file.
const FileVariable = "STAMP_FILE"

// A Stamp is one line.
type Stamp struct {
	At   time.Time
	PID  int
	Slot string
}

// Append notes that the work for a slot began at that time.
func Append(at time.Time, slot string) error {
	file, err := os.OpenFile(os.Getenv(FileVariable), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, at.UnixNano(), os.Getpid(), slot)
	return errors.Join(err, file.Close())
}

// Parse reads a line.
func Parse(line []byte) (s Stamp, err error) {
	var nanos int64
	_, err = fmt.Sscan(string(line), &nanos, &s.PID, &s.Slot)
	s.At = time.Unix(0, nanos)
	return s, err
}
