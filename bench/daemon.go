package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// A site is a configuration with a state folder of its own.
type site struct {
	rig    *rig
	config string
}

func (r *rig) newSite(config string) site { return site{r, r.tempFile("scheduld.toml", config)} }

func (s site) path(name string) string { return filepath.Join(filepath.Dir(s.config), name) }

func (s site) args(args ...string) []string {
	return append([]string{"-c", s.config, "--state-dir", s.path("state")}, args...)
}

// run runs one of scheduld's commands to its end.
func (s site) run(args ...string) []byte { return s.rig.output(s.rig.scheduld, s.args(args...)...) }

// bareStart is the floor of a command: the binary starts, and does next to nothing.
func (r *rig) bareStart(metric string) contender {
	return contender{"`version`", func() sample { return sample{metric: timed(func() { r.output(r.scheduld, "version") })} }}
}

// daemon returns the command that serves the site, with its log in a file.
func (s site) daemon() *exec.Cmd {
	log := must(os.Create(s.path("log")))
	s.rig.cleanup(func() { _ = log.Close() })
	cmd := exec.Command(s.rig.scheduld, s.args("serve")...)
	cmd.Stdout = log
	return cmd
}

// serve starts the daemon, and waits until it is ready.
func (s site) serve() *process {
	p := s.rig.start(s.daemon())
	s.awaitEvents("daemon.ready", 1)
	return p
}

// An event holds the fields of a log line that cases look at.
type event struct {
	Time    time.Time `json:"time"`
	Slot    time.Time `json:"slot"`
	Status  string    `json:"status"`
	Jobs    int       `json:"jobs"`
	Changed []string  `json:"changed"`
}

// awaitEvents returns all the events of a kind, once the log has at least n.
func (s site) awaitEvents(kind string, n int) (events []event) {
	mark := []byte(`"event":"` + kind + `"`)
	s.rig.await(kind, func() bool {
		events = nil
		for _, line := range wholeLines(s.path("log")) {
			if bytes.Contains(line, mark) {
				events = append(events, decode[event](line))
			}
		}
		return len(events) >= n
	})
	return events
}

// wholeLines leaves out a last line that is still being written.
func wholeLines(path string) [][]byte {
	lines := bytes.Split(must(os.ReadFile(path)), []byte("\n"))
	return lines[:len(lines)-1]
}

func decode[T any](text []byte) (value T) {
	check(json.Unmarshal(text, &value))
	return value
}

// tomlArray relies on JSON's arrays of strings being TOML too.
func tomlArray(items ...string) string { return string(must(json.Marshal(items))) }
