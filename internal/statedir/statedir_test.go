package statedir_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/statedir"
	"github.com/scheduld/scheduld/internal/testkit"
)

const rivalVariable = "STATEDIR_TEST_RIVAL"

// TestMain also plays a second daemon, as a record lock keeps out only other processes.
func TestMain(m *testing.M) {
	if dir := os.Getenv(rivalVariable); dir == "" {
		m.Run()
	} else if _, err := statedir.Lock(dir); err != nil {
		fmt.Print(err)
	}
}

func rivalError(dir string) string {
	rival := exec.Command(testkit.Must(os.Executable()))
	rival.Env = append(os.Environ(), rivalVariable+"="+dir)
	return string(testkit.Must(rival.Output()))
}

func TestDefaultFollowsTheConfiguration(t *testing.T) {
	t.Setenv("HOME", "/home/app")
	for _, c := range []struct{ xdg, config, prefix string }{
		{"/state", "/etc/scheduld/scheduld.toml", "/var/lib/scheduld"},
		{"/state", "/srv/my app/jobs.toml", "/state/scheduld/srv-my-app-jobs.toml-"},
		{"", "/srv/jobs.toml", "/home/app/.local/state/scheduld/srv-jobs.toml-"},
		{"relative", "/.hidden/jobs.toml", "/home/app/.local/state/scheduld/hidden-jobs.toml-"},
	} {
		t.Setenv("XDG_STATE_HOME", c.xdg)
		if got := testkit.Must(statedir.Default(c.config)); !strings.HasPrefix(got, c.prefix) {
			t.Errorf("%s: got %s, want it to start with %s", c.config, got, c.prefix)
		}
	}
}

func TestDefaultIsAValidNameOfItsOwnForEveryPath(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	long := strings.Repeat("/folder", 100)
	for _, config := range []string{"/a/b.toml", "/a-b.toml", "/ä/b.toml", "/ö/b.toml", "/a" + long, "/b" + long} {
		dir := testkit.Must(statedir.Default(config))
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s shares the folder %s", config, dir)
		}
		testkit.Must(statedir.Lock(dir))()
	}
}

func TestLockKeepsOthersOutUntilItEnds(t *testing.T) {
	dir := t.TempDir()
	unlock := testkit.Must(statedir.Lock(dir))
	if got := rivalError(dir); !strings.Contains(got, fmt.Sprintf("in use by another scheduld, pid %d:", os.Getpid())) {
		t.Errorf("the rival got %q", got)
	}
	unlock()
	// The first of these exits without unlocking.
	if got := rivalError(dir) + rivalError(dir); got != "" {
		t.Errorf("after the unlock, the rivals got %q", got)
	}
}

func TestLockMakesOnlyAnEmptyFolderPrivate(t *testing.T) {
	for content, want := range map[string]os.FileMode{"": 0o700, "other": 0o755} {
		dir := filepath.Join(t.TempDir(), "state")
		if os.MkdirAll(filepath.Join(dir, content), 0o755) != nil || os.Chmod(dir, 0o755) != nil {
			t.Fatal("cannot make the folder")
		}
		testkit.Must(statedir.Lock(dir))()
		if got := testkit.Must(os.Stat(dir)).Mode().Perm(); got != want {
			t.Errorf("with %q in it, the mode is %v, want %v", content, got, want)
		}
	}
}

func TestLockRefusesAFolderThatItCannotUse(t *testing.T) {
	for says, spoil := range map[string]func(dir string) error{
		"cannot create": func(dir string) error { _ = os.Remove(dir); return os.WriteFile(dir, nil, 0o600) },
		"cannot use":    func(dir string) error { return os.Symlink("elsewhere", dir+"/lock") },
		"belongs to": func(dir string) error {
			testkit.Must(statedir.Lock(dir))()
			return os.Chown(dir+"/lock", os.Geteuid()+1, -1)
		},
	} {
		t.Run(says, func(t *testing.T) {
			dir := t.TempDir()
			if err := spoil(dir); err != nil {
				t.Skip(err)
			}
			if _, err := statedir.Lock(dir); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v", err)
			}
		})
	}
}
