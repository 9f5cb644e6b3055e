package logfiles_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/logfiles"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/supervisor"
)

// A log is what stands behind the router.
type log struct {
	lines    strings.Builder
	warnings int
}

func (l *log) Event(event.Event) { l.warnings++ }

func (l *log) Output(_ event.Source, _ supervisor.Stream, lines []byte) { l.lines.Write(lines) }

var web1 = event.Source{Process: "web", Instance: 1}

// route runs the test in a folder of its own.
func route(t *testing.T, files logfiles.Files) (*logfiles.Router, *log) {
	t.Chdir(t.TempDir())
	behind := &log{}
	router := &logfiles.Router{OutputSink: behind}
	router.Configure(map[string]logfiles.Files{"web": files})
	t.Cleanup(router.Close)
	return router, behind
}

func read(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyRoutedStreamsLeaveTheLog(t *testing.T) {
	router, behind := route(t, logfiles.Files{Stdout: "new/web-{instance}.log"})
	router.Output(web1, supervisor.Stdout, []byte("one\n"))
	router.Output(web1, supervisor.Stderr, []byte("error\n"))
	router.Output(event.Source{Job: "other"}, supervisor.Stdout, []byte("other\n"))
	router.Close()
	router.Output(web1, supervisor.Stdout, []byte("two\n"))
	if file := read("new/web-1.log"); file != "one\ntwo\n" || behind.lines.String() != "error\nother\n" {
		t.Errorf("the file has %q, and the log %q", file, behind.lines.String())
	}
}

var (
	line        = strings.Repeat("x", 1023) + "\n"
	overHalfAMB = strings.Repeat(line, 513)
	smallest    = logfiles.Rotation{MaxSize: logfiles.MinSize, Keep: 1}
)

func TestRotationKeepsEveryLineWhole(t *testing.T) {
	router, _ := route(t, logfiles.Files{Stdout: "web.log", Rotation: smallest})
	router.Output(web1, supervisor.Stdout, []byte(overHalfAMB))
	router.Output(web1, supervisor.Stdout, []byte(overHalfAMB))
	files := testkit.Must(filepath.Glob("web*.log"))
	if len(files) != 2 || read(files[0]) != overHalfAMB || read(files[1]) != overHalfAMB {
		t.Errorf("the files are %v, want two with one write each", files)
	}
}

func TestLinkIsNeverSetAside(t *testing.T) {
	router, _ := route(t, logfiles.Files{Stdout: "link", Rotation: smallest})
	must(t, os.Symlink("target", "link"))
	router.Output(web1, supervisor.Stdout, []byte(overHalfAMB))
	router.Output(web1, supervisor.Stdout, []byte(overHalfAMB))
	if got := len(read("target")); got != 2*len(overHalfAMB) {
		t.Errorf("the target has %d bytes", got)
	}
}

func TestOutputGoesToTheLogWhileItsFileFails(t *testing.T) {
	router, behind := route(t, logfiles.Files{Stdout: "logs/web.log", Rotation: smallest})
	must(t, os.WriteFile("logs", nil, 0o600))
	router.Output(web1, supervisor.Stdout, []byte("one\n"))
	router.Output(web1, supervisor.Stdout, []byte("two\n"))
	must(t, os.Remove("logs"))
	router.Output(web1, supervisor.Stdout, []byte("three\n"))
	if file := read("logs/web.log"); file != "three\n" || behind.lines.String() != "one\ntwo\n" || behind.warnings != 1 {
		t.Errorf("the file has %q, and the log %q with %d warnings", file, behind.lines.String(), behind.warnings)
	}
}

func TestStalledPipeHoldsUpNothingAndLosesNoLine(t *testing.T) {
	router, behind := route(t, logfiles.Files{Stdout: "pipe"})
	must(t, syscall.Mkfifo("pipe", 0o600))
	reader := testkit.Must(os.OpenFile("pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0))
	defer reader.Close()
	lines, done := strings.Repeat(overHalfAMB, 4), make(chan struct{})
	go func() {
		defer close(done)
		router.Output(web1, supervisor.Stdout, []byte(lines))
		router.Close()
	}()
	testkit.Receive(t, done)
	if piped := string(testkit.Must(io.ReadAll(reader))); piped+behind.lines.String() != lines || behind.warnings != 1 {
		t.Errorf("of %d bytes the pipe got %d, and the log %d with %d warnings", len(lines), len(piped), behind.lines.Len(), behind.warnings)
	}
}
