package logfiles

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/supervisor"
)

// MinSize is the smallest size at which a file can be rotated, and the step of larger ones.
const MinSize = 1 << 20

// backupTimeLayout is part of the stored format: web.log becomes web-TIME.log, in UTC.
const backupTimeLayout = "2006-01-02T15-04-05.000"

// needsRotation reports whether a write of writeSize bytes would exceed the maximum size.
func (h *handle) needsRotation(rotation Rotation, writeSize int, continuesLine bool) bool {
	maxSize := (rotation.MaxSize + MinSize - 1) / MinSize * MinSize
	if continuesLine {
		maxSize += supervisor.MaxLine // keeps the line in one file
	}
	if rotation.MaxSize == 0 || h.info.Size() == 0 || uint64(h.info.Size())+uint64(writeSize) <= maxSize {
		return false
	}
	// A device, or a link such as /dev/stdout, must never be renamed.
	info, err := os.Lstat(h.path)
	return err == nil && info.Mode().IsRegular()
}

// rotate renames the file and creates its successor. If the rename fails, the file remains open.
func (h *handle) rotate(rotation Rotation) error {
	timestamps, err := listBackups(h.path)
	if err != nil {
		return err
	}
	// The name must be unique and sort last, even within one millisecond or after a clock step.
	timestamp := time.Now().UTC().Truncate(time.Millisecond)
	if count := len(timestamps); count > 0 && !timestamp.After(timestamps[count-1]) {
		timestamp = timestamps[count-1].Add(time.Millisecond)
	}
	if err := os.Rename(h.path, formatBackupPath(h.path, timestamp)); err != nil {
		return err
	}
	previous := h.info
	h.close()
	switch err = h.open(os.O_EXCL); {
	case err == nil:
		// Best effort: the user may not be permitted to assign the previous owner.
		owner := previous.Sys().(*syscall.Stat_t)
		_ = h.file.Chown(int(owner.Uid), int(owner.Gid))
		_ = h.file.Chmod(previous.Mode().Perm())
	case errors.Is(err, fs.ErrExist): // another appender created it first
		err = h.open(0)
	}
	if err != nil {
		return err
	}
	return pruneBackups(h.path, rotation.Keep)
}

func formatBackupPath(path string, timestamp time.Time) string {
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + "-" + timestamp.Format(backupTimeLayout) + extension
}

// listBackups returns the timestamps of the backups of path, oldest first, including those compressed with gzip.
func listBackups(path string) ([]time.Time, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	extension := filepath.Ext(path)
	prefix := strings.TrimSuffix(filepath.Base(path), extension) + "-"
	var timestamps []time.Time
	for _, entry := range entries {
		suffix, found := strings.CutPrefix(entry.Name(), prefix)
		if !found || entry.IsDir() || len(suffix) < len(backupTimeLayout) {
			continue
		}
		timestamp, err := time.Parse(backupTimeLayout, suffix[:len(backupTimeLayout)])
		if suffix = suffix[len(backupTimeLayout):]; err == nil && (suffix == extension || suffix == extension+".gz") {
			timestamps = append(timestamps, timestamp)
		}
	}
	return slices.CompactFunc(timestamps, time.Time.Equal), nil // ReadDir sorts by name
}

// pruneBackups deletes all but the newest keepCount backups of path. A keepCount of 0 retains all.
func pruneBackups(path string, keepCount int) error {
	if keepCount == 0 {
		return nil
	}
	timestamps, err := listBackups(path)
	for _, timestamp := range timestamps[:max(0, len(timestamps)-keepCount)] {
		for _, suffix := range []string{"", ".gz"} {
			if removeErr := os.Remove(formatBackupPath(path, timestamp) + suffix); !errors.Is(removeErr, fs.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
	}
	return err
}
