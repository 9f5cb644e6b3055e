package testkit

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program from that Debian package. Without it
// the test is skipped, or fails if SCHEDULD_TEST_REQUIRE is set.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		SkipMissing(t, name, debianPackage)
	}
	return path
}

// SkipMissing skips the test for lack of that Debian package, or fails it if SCHEDULD_TEST_REQUIRE is set.
func SkipMissing(t testing.TB, name, debianPackage string) {
	t.Helper()
	stop := t.Skipf
	if os.Getenv("SCHEDULD_TEST_REQUIRE") != "" {
		stop = t.Fatalf
	}
	stop("%s is not installed: apt-get install %s", name, debianPackage)
}

// ShortTempDir is like t.TempDir, but its path leaves room for a socket's name.
func ShortTempDir(t testing.TB) string {
	t.Helper()
	dir := Must(os.MkdirTemp("", "t")) //nolint:usetesting // t.TempDir holds the test's whole name
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
