// Package daemontest runs the real binary for tests.
package daemontest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// Binary is the path of scheduld, once [Main] has built it. Its folder is first in PATH.
var Binary string

// Main builds the binary, with the race detector if the tests have it, and runs the tests. Call it from TestMain.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "scheduld-bin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	_ = os.Chmod(dir, 0o755) // for children that run as another user
	Binary = filepath.Join(dir, "scheduld")

	build := exec.Command("go", "build", "-o", Binary)
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build.Args = append(build.Args, "-race")
	}
	build.Args = append(build.Args, "github.com/scheduld/scheduld/cmd/scheduld")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	_ = os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	m.Run()
}
