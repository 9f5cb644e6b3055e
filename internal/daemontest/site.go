package daemontest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/testkit"
)

// ConfigName is that of a site's main file.
const ConfigName = "scheduld.toml"

// A Site is a folder with a configuration and a state folder of its own.
type Site struct {
	T   testing.TB
	Dir string
	// Env is added to the environment of each command.
	Env []string
}

// NewSite writes the configuration. It starts nothing.
func NewSite(t testing.TB, config string) *Site {
	s := &Site{T: t, Dir: testkit.ShortTempDir(t)}
	s.Write(ConfigName, config)
	return s
}

// Path returns that of a file in the site.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// StateDir returns the state folder.
func (s *Site) StateDir() string { return s.Path("state") }

// Write replaces a file in one step.
func (s *Site) Write(name, text string) {
	s.T.Helper()
	path := s.Path(name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+"~", []byte(text), 0o644), os.Rename(path+"~", path)); err != nil {
		s.T.Fatal(err)
	}
}

// Read returns a file's text, or nothing if there is no such file.
func (s *Site) Read(name string) string {
	text, _ := os.ReadFile(s.Path(name))
	return string(text)
}

// Command returns scheduld with those arguments, ready to start in the site.
func (s *Site) Command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithCancel(context.Background())
	s.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, Binary, args...)
	cmd.Dir = s.Dir
	cmd.Env = append(append(os.Environ(), "SCHEDULD_CONFIG="+s.Path(ConfigName), "SCHEDULD_STATE_DIR="+s.StateDir()), s.Env...)
	return cmd
}

// A Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Try runs scheduld to its end.
func (s *Site) Try(args ...string) Result {
	s.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	defer time.AfterFunc(4*testkit.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // the code tells
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Expect runs scheduld, which must exit with that code.
func (s *Site) Expect(code int, args ...string) Result {
	s.T.Helper()
	r := s.Try(args...)
	if r.Code != code {
		s.T.Fatalf("scheduld %q exited %d, want %d\n%s%s", args, r.Code, code, r.Stdout, r.Stderr)
	}
	return r
}

// Run runs scheduld, which must succeed, and returns its stdout.
func (s *Site) Run(args ...string) string {
	s.T.Helper()
	return s.Expect(0, args...).Stdout
}

// RunJSON runs scheduld with --json, and decodes what it prints.
func (s *Site) RunJSON(into any, args ...string) {
	s.T.Helper()
	if out := s.Run(append(args, "--json")...); json.Unmarshal([]byte(out), into) != nil {
		s.T.Fatalf("scheduld %q printed %q", args, out)
	}
}

// Status asks the daemon.
func (s *Site) Status(names ...string) (status control.StatusReply) {
	s.T.Helper()
	s.RunJSON(&status, append([]string{"status"}, names...)...)
	return status
}
