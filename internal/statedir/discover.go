package statedir

import (
	"encoding/json"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// configLinkName is the file that says which configuration a state directory belongs to.
const configLinkName = "config.json"

type configLink struct {
	// Path is as the daemon was given it, and RealPath where that led when it was last loaded.
	Path     string `json:"path"`
	RealPath string `json:"real_path"`
}

// RecordConfig lets [Find] reach dir by any path of the configuration. The caller holds the lock.
func RecordConfig(dir, config string) error {
	realPath, _ := filepath.EvalSymlinks(config) // a pipe has none
	text, _ := json.Marshal(configLink{config, realPath})
	temporary := filepath.Join(dir, configLinkName+".new")
	if err := os.WriteFile(temporary, text, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, filepath.Join(dir, configLinkName))
}

// Find returns the state directory of the configuration at an absolute path. That is [Default],
// unless another directory is in use by a daemon that has loaded the same file.
// It must not be called while this process holds a [Lock], which opening the lock file would release.
func Find(config string) (string, error) {
	own, err := Default(config)
	if err != nil || isLocked(own) {
		return own, err
	}
	realPath, err := filepath.EvalSymlinks(config)
	if err != nil {
		return own, nil //nolint:nilerr // loading the file reports that
	}
	for _, dir := range listDefaultDirectories() {
		var link configLink
		if text, err := os.ReadFile(filepath.Join(dir, configLinkName)); err != nil || json.Unmarshal(text, &link) != nil {
			continue
		}
		currentTarget, _ := filepath.EvalSymlinks(link.Path)
		if (currentTarget == realPath || link.RealPath == realPath) && isLocked(dir) {
			return dir, nil
		}
	}
	return own, nil
}

// listDefaultDirectories returns all that [Default] has chosen for this user.
func listDefaultDirectories() []string {
	dirs := []string{systemDirectory}
	if base, err := getUserDirectory(); err == nil {
		entries, _ := os.ReadDir(base) // it may not exist yet
		for _, entry := range entries {
			dirs = append(dirs, filepath.Join(base, entry.Name()))
		}
	}
	inMemory, _ := filepath.Glob(memoryPrefix + "*") // the pattern is valid
	for _, dir := range inMemory {
		if isOursAlone(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func isLocked(dir string) bool {
	file, err := os.Open(filepath.Join(dir, lockName))
	if err != nil {
		return false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
