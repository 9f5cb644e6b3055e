package e2e

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// docsExamples lists every code block of the manual, with the test that runs it
// or the reason why none does. A block is picked by its language and a part of
// its text. TOML needs no entry, as package config loads all of it.
var docsExamples = []struct {
	page   string
	blocks []string
	run    func(t *testing.T, blocks []string)
	reason string
}{
	{page: "README.md", blocks: []string{"toml [job.purge]"}, run: docsFirstFile},
	{page: "docs/alerts.md", blocks: []string{"toml [job.mail]", "toml [job.chat]", "toml [job.alive]"}, run: docsAlerts},
	{page: "docs/batches.md", blocks: []string{"toml [job.purge]"}, run: runPurgeExample},
	{page: "docs/archiving.md", blocks: []string{"toml [job.archive]"}, run: runArchiveExample},
	{page: "docs/clients.md", blocks: []string{"toml shout", "php onTask", "python on_task", "js onTask", "go OnTask"}, run: docsWorkers},
	{page: "docs/clients.md", blocks: []string{"php startQuery", "python start_task"}, run: docsCallsAtOnce},
	{page: "docs/configuration.md", blocks: []string{"sh PLAIN="}, run: docsEnvFile},
	{page: "docs/django.md", blocks: []string{"toml gunicorn", "sh scheduld restart"}, run: docsDjango},
	{page: "docs/from-cron.md", blocks: []string{"sh crontab -l", "crontab report", "toml report"}, run: docsCrontab},
	{page: "docs/from-supervisord.md", blocks: []string{"sh import", "ini queue", "toml queue"}, run: docsSupervisord},
	{page: "docs/from-swoole.md", blocks: []string{"toml images", "php resize"}, run: docsSwoole},
	{page: "docs/history.md", blocks: []string{" scheduld why"}, run: docsWhy},
	{page: "docs/laravel.md", blocks: []string{"toml queue:work", "sh scheduld restart"}, run: docsLaravel},
	{page: "docs/log.md", blocks: []string{" job.finished", "toml log_file"}, run: docsLog},
	{page: "docs/pools.md", blocks: []string{"toml [job.expire]", `json "op":"query"`}, run: docsPools},
	{page: "docs/web.md", blocks: []string{"toml [web]", "nginx proxy_pass", "promql scheduld_"}, run: docsWeb},
	{page: "docs/workers.md", blocks: []string{"toml heartbeat", "sh scheduld send"}, run: docsWorkerCommands},

	{page: "README.md", blocks: []string{"sh go test"}, reason: "It runs this suite. TestExampleConfigurationRunsAsItIs serves its file."},
	{page: "docs/code.md", blocks: []string{" timerfd →"}, reason: "It is a drawing."},
	{page: "docs/code.md", blocks: []string{"sh -fault-rounds", "sh -move-rounds", "sh -fuzztime"}, reason: "They are long runs of tests."},
	{page: "docs/install.md", blocks: []string{"sh packaging/build.sh", "sh apt install"}, reason: "The test in packaging/ builds and installs the packages."},
	{page: "docs/install.md", blocks: []string{"sh systemctl --user"}, reason: "It would change the user's own services."},
	{page: "docs/install.md", blocks: []string{"dockerfile ENTRYPOINT"}, reason: "It needs a container engine. container_test.go runs the binary in a bare root."},
	{page: "examples/README.md", blocks: []string{"sh go install"}, reason: "It would install the binary. The tests in examples/ serve each folder."},
}

var (
	docsFence   = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	docsLink    = regexp.MustCompile(`\]\(([^)#]*)(?:#([^)]*))?\)`)
	docsHeading = regexp.MustCompile(`(?m)^#+ (.*)`)
	// docsCommand is a call of scheduld in running text.
	docsCommand = regexp.MustCompile("`(?:[^`\n]*\\| )?scheduld ((?:import )?[a-z]+)([^`\n]*)`")
)

// docsPages returns the text of each page, by its path in the repository.
func docsPages() map[string]string {
	pages := map[string]string{}
	for _, path := range append(testkit.Must(filepath.Glob("../docs/*.md")), "../README.md", "../CHANGELOG.md", "../examples/README.md") {
		pages[strings.TrimPrefix(path, "../")] = string(testkit.Must(os.ReadFile(path)))
	}
	return pages
}

// docsBlocks returns the blocks of a page that the picks name.
func docsBlocks(t *testing.T, page string, picks []string) (blocks []string) {
	t.Helper()
	for _, pick := range picks {
		language, part, _ := strings.Cut(pick, " ")
		found := slices.DeleteFunc(docsFence.FindAllStringSubmatch(page, -1), func(block []string) bool {
			return block[1] != language || !strings.Contains(block[2], part)
		})
		if len(found) != 1 {
			t.Fatalf("%d blocks match %q", len(found), pick)
		}
		blocks = append(blocks, found[0][2])
	}
	return blocks
}

func TestExamplesInTheDocsRun(t *testing.T) {
	t.Parallel()
	pages := docsPages()
	for _, example := range docsExamples {
		if example.run != nil {
			t.Run(filepath.Base(example.page), func(t *testing.T) {
				t.Parallel()
				example.run(t, docsBlocks(t, pages[example.page], example.blocks))
			})
		}
	}
}

func TestEveryBlockInTheDocsIsRunOrHasAReason(t *testing.T) {
	t.Parallel()
	for path, page := range docsPages() {
		var listed []string
		for _, example := range docsExamples {
			if example.page == path && (example.run != nil || example.reason != "") {
				listed = append(listed, docsBlocks(t, page, example.blocks)...)
			}
		}
		for _, block := range docsFence.FindAllStringSubmatch(page, -1) {
			if block[1] != "toml" && !slices.Contains(listed, block[2]) {
				t.Errorf("%s: add this block to docsExamples:\n%s", path, block[0])
			}
		}
	}
}

func TestLinksInTheDocsResolve(t *testing.T) {
	t.Parallel()
	pages, notInAnchor := docsPages(), regexp.MustCompile(`[^\w -]`)
	hasAnchor := func(page, anchor string) bool {
		return slices.ContainsFunc(docsHeading.FindAllStringSubmatch(docsFence.ReplaceAllString(page, ""), -1), func(heading []string) bool {
			return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor
		})
	}
	unlinked := maps.Clone(pages)
	for path, page := range pages {
		for _, link := range docsLink.FindAllStringSubmatch(docsFence.ReplaceAllString(page, ""), -1) {
			target, anchor := path, link[2]
			if strings.Contains(link[1], "://") {
				continue
			} else if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat("../" + target); err != nil || anchor != "" && !hasAnchor(pages[target], anchor) {
				t.Errorf("%s: the link %s leads nowhere", path, link[0][1:])
			}
			if path == "README.md" {
				delete(unlinked, target)
			}
		}
	}
	for path := range unlinked {
		if strings.HasPrefix(path, "docs/") {
			t.Errorf("the README does not link to %s", path)
		}
	}
}

func TestCommandsAndFlagsInTheDocsExist(t *testing.T) {
	t.Parallel()
	s, helps, flags := daemontest.NewSite(t, ""), map[string]string{}, regexp.MustCompile(` --?[a-z][a-z-]*`)
	for path, page := range docsPages() {
		for _, call := range docsCommand.FindAllStringSubmatch(page, -1) {
			command := call[1]
			if helps[command] == "" {
				helps[command] = s.Try(append(strings.Fields(command), "--help")...).Stdout
			}
			for _, part := range append(flags.FindAllString(call[2], -1), " scheduld "+command) {
				if !regexp.MustCompile(part + `[ ,\n[]`).MatchString(helps[command]) {
					t.Errorf("%s: %s: the help has no%s", path, call[0], part)
				}
			}
		}
	}
}

// docsShell returns a shell that runs a script in the site, and stops at its first error.
func docsShell(s *daemontest.Site, script string) *exec.Cmd {
	cmd := s.Command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-ec", script}
	return cmd
}

// docsRun expects a script to succeed, and to print a text.
func docsRun(s *daemontest.Site, script, want string) {
	s.T.Helper()
	if out, err := docsShell(s, script).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
		s.T.Fatalf("%s\n%v, want %q in:\n%s", script, err, want, out)
	}
}

// docsAdapt points an example at the test's own servers and folders. It takes
// pairs of old and new, and fails on a miss, lest the example reach the real thing.
func docsAdapt(t *testing.T, text string, pairs ...string) string {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("there is no %q in:\n%s", pair[0], text)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// docsStandIn writes a script in place of a program that an example names, and puts its folder first in PATH.
func docsStandIn(s *daemontest.Site, path, script string) {
	s.T.Helper()
	s.Write(path, "#!/bin/sh\n"+script+"\n")
	s.Env = append(s.Env, "PATH="+filepath.Dir(s.Path(path))+":"+os.Getenv("PATH"))
	// A file that this process has just written may still be open in a fork, and could then not be run.
	docsRun(s, "install "+path+" "+path+".new; mv "+path+".new "+path, "")
}
