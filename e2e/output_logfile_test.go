package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// runSiteScript runs a shell script in the directory of site, with the environment of its commands.
func runSiteScript(site *daemontest.Site, script string) (exitCode int, output string) {
	cmd := site.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", script}
	combined, _ := cmd.CombinedOutput() // exitCode reports a failure
	return cmd.ProcessState.ExitCode(), string(combined)
}

func requireSiteScript(site *daemontest.Site, script string) {
	site.T.Helper()
	if exitCode, output := runSiteScript(site, script); exitCode != 0 {
		site.T.Fatalf("%q exited with %d: %s", script, exitCode, output)
	}
}

func TestLogFileAppendsToTheFileAtItsPath(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.j = { command = "echo ours", log_file = "log/j.log", log_max_size = "1MB" }`)
	d.Run("run", "j")
	for _, step := range []struct{ script, expected string }{
		{"yes | head -c 1048576 >>log/j.log", "ours\n"}, // causes a rotation
		{"echo theirs >>log/j.log", "ours\ntheirs\nours\n"},
		{": >log/j.log", "ours\n"},
		{"echo theirs >>log/j.log; rm log/j.log", "ours\n"},
		{"mv log/j.log log/moved", "ours\n"},
		{"echo replacement >new; mv new log/j.log", "replacement\nours\n"},
		{"mv log old", "ours\n"},
		{"rm -r log", "ours\n"},
	} {
		requireSiteScript(d.Site, step.script)
		d.Run("run", "j")
		if content := d.Read("log/j.log"); content != step.expected {
			t.Errorf("after %q the file contains %.100q, expected %q", step.script, content, step.expected)
		}
	}
	d.ExpectNone("log_file.failed")
}

func TestLogFileRetentionCountsExistingBackups(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, `job.j = { command = "echo ours", log_file = "log/j.log", log_max_size = "1MB", log_keep = 2 }`)
	for _, name := range []string{"j-2020-01-01T00-00-00.000.log", "j-2021-01-01T00-00-00.000.log.gz", "j-2999-01-01T00-00-00.000.log", "j-other.log"} {
		site.Write("log/"+name, "old\n")
	}
	requireSiteScript(site, "yes | head -c 1048576 >log/j.log; chmod 604 log/j.log")
	site.Run("run", "j")
	var names []string
	for _, entry := range testkit.Must(os.ReadDir(site.Path("log"))) {
		names = append(names, entry.Name())
	}
	if expected := []string{"j-2999-01-01T00-00-00.000.log", "j-2999-01-01T00-00-00.001.log", "j-other.log", "j.log"}; !slices.Equal(names, expected) {
		t.Errorf("files are %q, expected %q", names, expected)
	}
	if mode := testkit.Must(os.Stat(site.Path("log/j.log"))).Mode(); mode != 0o604 {
		t.Errorf("mode after rotation is %v", mode)
	}
}

// checkUnterminatedOutput expects dots in the log_file of a job or process that continues to print them.
func checkUnterminatedOutput(t *testing.T, table string) {
	d := daemontest.Serve(t, table+`
log_file = "dots.log"
command = 'printf .; : >printed; until [ -e go ]; do printf .; sleep 0.05; done; printf end; sleep 0.6; echo; printf last'
[job.other]
log_file = "dots.log"
command = "echo other"`)
	testkit.Eventually(t, "the first dot", func() bool { return strings.HasPrefix(d.Read("dots.log"), ".") })
	testkit.Eventually(t, "the marker file", func() bool { _, err := os.Stat(d.Path("printed")); return err == nil })
	printedAt := testkit.Must(os.Stat(d.Path("printed"))).ModTime()
	// The limit is one second; the remainder is tolerance for a loaded machine.
	if delay := testkit.Must(os.Stat(d.Path("dots.log"))).ModTime().Sub(printedAt); delay > 3*time.Second {
		t.Errorf("the first dot arrived after %v", delay)
	}
	d.Run("run", "other")
	d.Write("go", "")
	testkit.Eventually(t, "the last line", func() bool { return strings.HasSuffix(d.Read("dots.log"), "last\n") })
	if content := d.Read("dots.log"); strings.ReplaceAll(content, ".", "") != "\nother\nend\nlast\n" {
		t.Errorf("the file contains %q", content)
	}
}

func TestLogFileReceivesUnterminatedOutputOfJob(t *testing.T) {
	t.Parallel()
	checkUnterminatedOutput(t, "[job.dots]\nafter = '0s'")
}

func TestLogFileDoesNotSplitLongLines(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, `job.j = { log_file = "j.log", command = '''head -c 200000 /dev/zero; printf '\r\n\377' ''' }`)
	site.Run("run", "j")
	if content := site.Read("j.log"); content != strings.Repeat("\x00", 200000)+"\r\n\xff\n" {
		t.Errorf("the file has %d bytes in %d lines", len(content), strings.Count(content, "\n"))
	}
}

func TestLogFileUsesThePermissionsOfTheChild(t *testing.T) {
	t.Parallel()
	procNeedRoot(t)
	const uid = 54321
	var config strings.Builder
	for name, path := range map[string]string{
		"own": "log/new/own.log", "link": "log/link", "dangling": "log/dangling", "directory": "log/directory/new/x.log",
		"group": "log/group", "descriptor": "log/descriptor", "fixed": "readonly/fixed.log",
	} {
		fmt.Fprintf(&config, "job.%s = { user = '%d:%[2]d', command = 'echo %[1]s', log_file = %[3]q, log_max_size = '1MB', log_keep = 1 }\n", name, uid, path)
	}
	fmt.Fprintf(&config, "job.read = { user = '%d:%[1]d', command = 'cat log/new/own.log' }\n", uid)
	config.WriteString("job.root = { command = 'id -u; id -g', log_file = 'private/root.log' }\n")
	site := daemontest.NewSite(t, config.String())
	requireSiteScript(site, fmt.Sprintf(`set -e; chmod 755 .; mkdir -m 755 log readonly; mkdir -m 700 private
echo secret >secret; chmod 600 secret; echo secret >group; chmod 660 group
echo secret >private/open; chmod 666 private/open
ln -s ../secret log/link; ln -s ../created log/dangling; ln -s ../private log/directory; ln -s ../group log/group
ln -s /proc/self/fd/7 log/descriptor
yes | head -c 1048576 >readonly/fixed.log; touch readonly/fixed-2020-01-01T00-00-00.000.log readonly/fixed-2021-01-01T00-00-00.000.log
chown %d log readonly/fixed.log`, uid))
	d := site.Launch(procWrapped(site, "sh", "-c", `exec "$@" 7<private/open`, "sh"))
	d.Await("daemon.ready")

	for _, name := range []string{"link", "dangling", "directory", "group", "descriptor"} {
		d.Run("run", name)
		d.Await("log_file.failed", "job="+name, "error~as user")
		d.Await("output", "line="+name)
	}
	for name, expected := range map[string]string{"secret": "secret\n", "group": "secret\n", "private/open": "secret\n", "created": "", "private/new/x.log": ""} {
		if content := d.Read(name); content != expected {
			t.Errorf("%s contains %q", name, content)
		}
	}

	d.Run("run", "fixed")
	d.Await("log_file.failed", "job=fixed", "error~cannot rotate")
	if names := testkit.Must(filepath.Glob(d.Path("readonly/*"))); len(names) != 3 || !strings.HasSuffix(d.Read("readonly/fixed.log"), "y\nfixed\n") {
		t.Errorf("a read-only directory contains %q, or the line is missing", names)
	}

	d.Run("run", "own")
	requireSiteScript(site, "yes | head -c 1048576 >>log/new/own.log")
	d.Run("run", "own")
	if content := d.Run("run", "read"); content != "own\n" {
		t.Errorf("the user read %.100q from its rotated log", content)
	}
	d.Run("run", "root")
	for name, expected := range map[string]uint32{"log/new": uid, "log/new/own.log": uid, "private/root.log": 0} {
		if stat := testkit.Must(os.Stat(d.Path(name))).Sys().(*syscall.Stat_t); stat.Uid != expected || stat.Gid != expected {
			t.Errorf("%s belongs to %d:%d, expected %d", name, stat.Uid, stat.Gid, expected)
		}
	}
}

func TestLogFileReceivesUnterminatedOutputOfProcess(t *testing.T) {
	t.Parallel()
	checkUnterminatedOutput(t, "[process.dots]\nrestart = 'never'")
}
