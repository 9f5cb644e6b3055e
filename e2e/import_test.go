package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// importProbe writes what it was started with to the file that its first argument names.
const importProbe = `#!/bin/sh
report="$(dirname "$0")/seen/$1"
{
	printf 'argument <%s>\n' "$@"
	echo "folder $(pwd -P)"
	echo "user $(id -u) $(id -g) $(id -G)"
	echo "umask $(umask)"
	[ -z "$READ_STDIN" ] || sed 's/^/stdin /'
	grep -zv ^BASH_FUNC_ /proc/$$/environ | tr '\0' '\n' | sort # any sh on the way drops the tester's functions
} >"$report~"
mv "$report~" "$report"
`

func newImportSite(t *testing.T) *daemontest.Site {
	s := daemontest.NewSite(t, "")
	s.Write("probe", importProbe)
	s.Write("seen/.keep", "")
	for path, mode := range map[string]os.FileMode{s.Dir: 0o755, s.Path("probe"): 0o755, s.Path("seen"): 0o777} {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// takeImportReport waits for a probe's lines, and makes room for the next of that name.
func takeImportReport(s *daemontest.Site, name string) []string {
	s.T.Helper()
	testkit.Eventually(s.T, "the probe "+name, func() bool { return s.Read("seen/"+name) != "" })
	defer os.Remove(s.Path("seen/" + name))
	return strings.Split(s.Read("seen/"+name), "\n")
}

func TestImportedProgramsSeeWhatTheyDoUnderSupervisord(t *testing.T) {
	t.Parallel()
	program := testkit.Program(t, "supervisord", "supervisor")
	s := newImportSite(t)
	s.Env = []string{"SECRET=p@ss $word `x`", "WORDS=one 'two three'", "EMPTY=", "OUTER=outer"}
	account := testkit.Must(user.Current()).Username
	if os.Getuid() == 0 {
		account = "nobody"
	}
	s.Write("work08/.keep", "")
	s.Write("work09/.keep", "")
	s.Write("supervisord.conf", `[DEFAULT]
startsecs=0
[supervisord]
nodaemon=true
umask=077
childlogdir=%(here)s
environment=SHARED="for all, 5%%%%",TOKEN="%(ENV_SECRET)s",OVERRIDDEN=no
[include]
files=conf.d/*.conf

[program:words]
command=%(here)s/probe words a;b "c  d" '' e\ f "\$x\"\\" $HOME * ~ #comment
    100%% >out && 'it'"'"'s' ; another
environment = OVERRIDDEN = yes, QUOTED='"x"', BRACES="${HOME}",
    URL=http://a/b
user=`+account+`
umask=027

[program:variables]
command=%(here)s/probe variables "%(ENV_SECRET)s" %(ENV_WORDS)s %(ENV_EMPTY)s %(ENV_OUTER)s "%(ENV_TOKEN)s" %(host_node_name)s
environment=OUTER="inner of %(ENV_OUTER)s",PRICE="$%(ENV_OUTER)s"
directory=/

[group:pool]
programs=numbered
`)
	s.Write("conf.d/numbered.conf", `[program:numbered]
command=%(here)s/../probe numbered%(process_num)d %(process_num)03d "%(process_num)3s" %(numprocs)d %(group_name)s %(ENV_ID)s
process_name=%(program_name)s_%(process_num)02d
numprocs=2
numprocs_start=8
directory=%(here)s/../work%(process_num)02d
environment=ID="%(program_name)s_%(process_num)02d",PORT="80%(process_num)02d"
`)
	names := []string{"words", "variables", "numbered8", "numbered9"}
	// Each supervisor has variables of its own. scheduld also sets those of a login, and PWD.
	own := regexp.MustCompile(`^(SUPERVISOR_\w+|SCHEDULD_\w+|HOME|USER|LOGNAME|PWD|OLDPWD|LC_CTYPE)=`)
	seen := func(name string) string {
		return strings.Join(slices.DeleteFunc(takeImportReport(s, name), own.MatchString), "\n")
	}

	reference := exec.Command(program, "-c", s.Path("supervisord.conf"))
	reference.Dir, reference.Env = s.Dir, s.Command().Env
	if err := reference.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = reference.Process.Signal(syscall.SIGTERM)
		_ = reference.Wait()
	})
	want := map[string]string{}
	for _, name := range names {
		want[name] = seen(name)
	}
	if account == "nobody" {
		// A child of another user does not inherit variables that the configuration gives to other children.
		withheld := regexp.MustCompile(`(?m)^(OUTER|SECRET)=.*\n`)
		want["words"] = withheld.ReplaceAllString(want["words"], "")
	}

	imported := s.Run("import", "supervisord", "supervisord.conf")
	if strings.Contains(imported, "p@ss") {
		t.Errorf("a secret was written out:\n%s", imported)
	}
	s.Write(daemontest.ConfigName, imported)
	s.Serve()
	for _, name := range names {
		if got := seen(name); got != want[name] {
			t.Errorf("%s saw %q, and under supervisord %q\n%s", name, importLinesOnlyIn(got, want[name]), importLinesOnlyIn(want[name], got), imported)
		}
	}
}

// importLinesOnlyIn keeps the rest of the test's environment out of a failure's message.
func importLinesOnlyIn(text, other string) []string {
	others := strings.Split(other, "\n")
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return slices.Contains(others, line) })
}

func TestImportedJobsSeeWhatCronGivesThem(t *testing.T) {
	t.Parallel()
	s, me := newImportSite(t), testkit.Must(user.Current())
	s.Write("crontab", strings.NewReplacer("PROBE", s.Path("probe"), "SITE", s.Dir).Replace(`READ_STDIN=1
@reboot PROBE first 100\% "$LATER" 'a\\b'%one%two \% three
LATER = "two  words"
LITERAL=$HOME/${LATER}
HOME=SITE
PATH=/bin:/usr/bin:/opt
SHELL=`+testkit.Program(t, "bash", "bash")+`
@reboot PROBE second "$LATER" {a,b} ~ # no argument
`))
	s.Write(daemontest.ConfigName, s.Run("import", "crontab", "crontab"))
	s.Serve()
	for name, want := range map[string][]string{
		"first": {
			"argument <100%>", "argument <>", `argument <a\b>`, "stdin one", "stdin two % three", "folder " + testkit.Must(filepath.EvalSymlinks(me.HomeDir)),
			"HOME=" + me.HomeDir, "LOGNAME=" + me.Username, "PATH=/usr/bin:/bin", "SHELL=/bin/sh",
		},
		"second": {
			"argument <two  words>", "argument <a>", "argument <b>", "argument <" + s.Dir + ">", "folder " + s.Dir,
			"HOME=" + s.Dir, "LITERAL=$HOME/${LATER}", "PATH=/bin:/usr/bin:/opt",
		},
	} {
		if missing := importLinesOnlyIn(strings.Join(want, "\n"), strings.Join(takeImportReport(s, name), "\n")); len(missing) > 0 {
			t.Errorf("%s did not see %q", name, missing)
		}
	}
}

func TestImportedPrioritiesOrderTheStartAndTheShutdown(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, "")
	s.Write("in.conf", "[program:a]\ncommand=sleep 300\n[program:b]\ncommand=sleep 300\npriority=1\n[program:c]\ncommand=sleep 300\npriority=2\n")
	s.Write(daemontest.ConfigName, s.Run("import", "supervisord", "in.conf"))
	d := s.Serve()
	d.AwaitOrder("process.started, process=b", "process.started, process=c", "process.started, process=a")
	d.Stop()
	d.AwaitOrder("process.exited, process=a", "process.stopping, process=c", "process.exited, process=c", "process.stopping, process=b")
}

func TestImportReadsStdinAndSeveralFiles(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, "")
	s.Write("first", "MAILTO=ops\nHOME=/\n@daily date +\\%Y\n")
	var notes strings.Builder
	cmd := s.Command("import", "crontab", "first", "-")
	cmd.Stdin, cmd.Stderr = strings.NewReader("HOME=/\n@reboot date\n"), &notes
	s.Write(daemontest.ConfigName, string(testkit.Must(cmd.Output())))
	if checked := s.Run("check"); !strings.Contains(checked, "date-2") || !regexp.MustCompile(`^first:1: MAILTO.*\nstdin:2: @reboot.*\n$`).MatchString(notes.String()) {
		t.Errorf("got\n%s%s", checked, &notes)
	}
}

func TestImportOfBadInputPrintsOnlyTheWayOut(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, "")
	s.Write("system", "@daily root /bin/true\n")
	s.Write("programs", "[program:x]\ncommand=%(ENV_NOT_SET)s\n")
	for args, want := range map[string]string{
		"crontab system":                   "system:1: .* add --system",
		"crontab programs":                 "programs:1: .*import supervisord",
		"supervisord system":               "system:1: .*import crontab",
		"supervisord programs":             "programs:2: .*NOT_SET=VALUE",
		"crontab absent":                   "absent: cannot read it",
		"crontab .":                        "is a directory",
		"crontab":                          "Usage",
		"crontab --system --user x system": "leave out",
		"systemd":                          "unknown command",
		"":                                 "say what to import",
	} {
		if r := s.Expect(2, strings.Fields("import "+args)...); r.Stdout != "" || !regexp.MustCompile(want).MatchString(r.Stderr) {
			t.Errorf("import %s printed %q and %q", args, r.Stdout, r.Stderr)
		}
	}
}

// These files are other people's: they are checked, and never run.
func TestImportOfRealFiles(t *testing.T) {
	t.Parallel()
	data := os.Getenv("SCHEDULD_TEST_DATA")
	if data == "" {
		t.Skip("SCHEDULD_TEST_DATA names no folder with real files")
	}
	s := daemontest.NewSite(t, "")
	s.Env = []string{
		"ROOT=/srv/app", "USER=www-data", "WITH_HORIZON=true", "WITH_REVERB=false", "WITH_SCHEDULER=true",
		"SUPERVISOR_PHP_COMMAND=php artisan serve", "SUPERVISOR_PHP_USER=www-data", "MAX_WORKER_NUM=4",
	}
	index := strings.TrimSpace(string(testkit.Must(os.ReadFile(filepath.Join(data, "real", "FILES.tsv")))))
	for _, row := range strings.Split(index, "\n")[1:] {
		cells := strings.Split(row, "\t")
		args := []string{"import", "supervisord", testkit.Must(filepath.Abs(filepath.Join(data, "real", cells[0])))}
		if strings.HasSuffix(cells[0], ".crontab") {
			args[1] = "crontab"
			args = append(args, "--system="+strconv.FormatBool(strings.Contains(cells[0], "system")))
		}
		s.Write(daemontest.ConfigName, s.Run(args...))
		var report struct{ Jobs, Processes []any }
		if s.RunJSON(&report, "check"); strconv.Itoa(len(report.Jobs)+len(report.Processes)) != cells[1] {
			t.Errorf("%s has %d jobs and %d processes, want %s", cells[0], len(report.Jobs), len(report.Processes), cells[1])
		}
	}
}

func TestImportRedirectStderrPreservesLineOrder(t *testing.T) {
	t.Parallel()
	const pairCount = 500
	s := daemontest.NewSite(t, "")
	s.Write("supervisord.conf", `[program:p]
command=/bin/sh -c 'for i in $(seq `+strconv.Itoa(pairCount)+`); do echo out $i; echo err $i >&2; done'
startsecs=0
redirect_stderr=true
stdout_logfile=%(here)s/p.log
`)
	s.Write(daemontest.ConfigName, s.Run("import", "supervisord", "supervisord.conf"))
	s.Serve().AwaitStates("p", "finished")
	var expected strings.Builder
	for i := range pairCount {
		fmt.Fprintf(&expected, "out %d\nerr %[1]d\n", i+1)
	}
	if content := s.Read("p.log"); content != expected.String() {
		t.Errorf("log_file contains %.200q", content)
	}
}
