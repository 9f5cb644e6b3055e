package supervisord_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/internal/importers/importertest"
	"github.com/scheduld/scheduld/internal/importers/supervisord"
	"github.com/scheduld/scheduld/internal/testkit"
)

func convert(texts ...string) (importers.Result, error) {
	sources, err := importertest.Sources(texts...)
	if err != nil {
		return importers.Result{}, err
	}
	return supervisord.Import(sources)
}

func load(t *testing.T, texts ...string) (*config.Config, importers.Result) {
	t.Helper()
	result, err := convert(texts...)
	if err != nil {
		t.Fatal(err)
	}
	return importertest.Load(t, t.TempDir(), result), result
}

func TestOutputIsTidy(t *testing.T) {
	const source = `; Workers

[program:queue]
command = php artisan queue:work
	--tries=3 ; then it fails
# Two for each core.
numprocs = 4
process_name = %(program_name)s_%(process_num)02d
directory = /srv
autostart = true ; always
autorestart = true
stopwaitsecs = 3600
environment = A="1, 2",B=x
; The end
`
	const want = `# Workers

[process.queue]
# then it fails
command      = "php artisan queue:work --tries=3"
dir          = "/srv"
# Two for each core.
count        = 4
stop_timeout = "1h"
stop_target  = "main"
# autostart: always
env          = { A = "1, 2", B = "x" }

# The end
`
	for form, text := range map[string]string{
		"plain": source, "CRLF": strings.ReplaceAll(source, "\n", "\r\n"), "BOM": "\ufeff" + source,
		"no last newline": strings.TrimSpace(source), "tabs": strings.ReplaceAll(source, " = ", "\t=\t"),
	} {
		if _, result := load(t, text); string(result.TOML) != want || len(result.Notes) > 0 {
			t.Errorf("%s: got\n%s%v", form, result.TOML, result.Notes)
		}
	}
}

func TestOptions(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	t.Setenv("WORDS", "a b")
	t.Setenv("HOME", "/home/app")
	const plain = "[program:x]\ncommand=x\nautorestart=true\nstopasgroup=true\n"
	for _, c := range []struct{ options, want, note string }{
		{"autostart=off\numask=27\nuser=33", `user = "33" umask = "027" autostart = false`, ""},
		{"exitcodes=0, 2\nstartsecs=0\nstopsignal=sigquit", `ok_exit_codes = [0, 2] start_time = "0s" stop_signal = "QUIT"`, ""},
		{"startretries=9\nstartsecs=0", `start_time = "0s"`, "startretries is left out"},
		{"startretries=9", ``, "startretries is left out"},
		{"killasgroup=false", ``, "killasgroup is left out"},
		{"priority=5", `priority = 5`, ""},
		{"process_name=y", ``, "process_name is left out"},
		{"stopwaitsec=5", ``, "stopwaitsec is left out"},
		{"user=a\nuser=b", `user = "b"`, "user is left out"},
		{"directory=~app", `dir = "./~app"`, "directory was relative"},
		{"user=%(ENV_WORDS)s", `user = "a b"`, "the present value of WORDS"},
		{`environment=A="%(ENV_SECRET)s %(ENV_WORDS)s",B="${C} 5%%"`, `env = { A = "${SECRET} ${WORDS}", B = "$${C} 5%" }`, ""},

		{"stdout_logfile=/dev/stdout\nstderr_logfile=/proc/1/fd/2\nstdout_logfile_maxbytes=0", ``, ""},
		{"stdout_logfile=/l", `log_file = "/l" error_log_file = ""`, ""},
		{"stdout_logfile=NONE\nstderr_logfile=/e\nstderr_logfile_maxbytes=0", `log_file = "/dev/null" error_log_file = "/e" log_rotate = false`, ""},
		{"stdout_logfile=/l\nredirect_stderr=true\nstdout_logfile_maxbytes=1GB\nstdout_logfile_backups=3", `redirect_stderr = true log_file = "/l" log_max_size = "1024MB" log_keep = 3`, ""},
		{"redirect_stderr=yes", `redirect_stderr = true`, ""},
		{"redirect_stderr=true\nstdout_logfile=/l\nstderr_logfile=/e", `redirect_stderr = true log_file = "/l"`, ""},
		{"redirect_stderr=false\nstderr_logfile=/e", `error_log_file = "/e"`, ""},
		{"stdout_logfile_maxbytes=10KB\nstdout_logfile=/l\nstderr_logfile=NONE", `log_file = "/l" error_log_file = "/dev/null" log_max_size = "1MB"`, "stdout_logfile_maxbytes is rounded up"},
		{"stderr_logfile=/e\nstdout_logfile=/l\nstderr_logfile_backups=2", `log_file = "/l" error_log_file = "/e"`, "stderr_logfile is now rotated"},
		{"stderr_logfile=/e%(process_num)02d\nnumprocs=10", `count = 10 error_log_file = "/e0{instance}"`, ""},
		{"stderr_logfile=/e%(process_num)02d\nnumprocs=11", `count = 11 error_log_file = "/e{instance}"`, "stderr_logfile is now numbered from 0"},
		{"stderr_logfile=~/e", `error_log_file = "/home/app/e"`, ""},
		{"stdout_logfile=syslog", ``, "stdout_logfile is left out"},
	} {
		_, result := load(t, plain+c.options)
		if got, want := strings.Fields(string(result.TOML)), strings.Fields(`[process.x] command = "x" `+c.want); !slices.Equal(got, want) {
			t.Errorf("%q became\n%s", c.options, result.TOML)
		}
		if c.note == "" {
			importertest.ExpectRemarks(t, result.Notes)
		} else {
			importertest.ExpectRemarks(t, result.Notes, "a:5: "+c.note)
		}
	}
}

func TestDefaultsAreSupervisords(t *testing.T) {
	c, _ := load(t, "[program:x]\ncommand=x\n[program:y]\ncommand=y\nautorestart=false\n")
	if x := c.Process("x"); x.Restart.When != "on-failure" || !x.Launch.Stop.MainOnly || c.Process("y").Restart.When != "never" {
		t.Errorf("got %+v and %+v", x, c.Process("y"))
	}
}

func TestSecretsStayReferences(t *testing.T) {
	t.Setenv("SECRET", "hunter2 $x")
	_, result := load(t, `[supervisord]
environment=A="%(ENV_SECRET)s"
[program:x]
numprocs=2
directory=/
command=/bin/x "--password=%(ENV_SECRET)s" "%(ENV_A)s"
environment=B="%(ENV_SECRET)s-%(process_num)s",C="$%(ENV_SECRET)s"
`)
	if strings.Contains(string(result.TOML), "hunter2") || len(result.Notes) > 0 {
		t.Errorf("got\n%s%v", result.TOML, result.Notes)
	}
}

func TestSectionsThatAreNoPrograms(t *testing.T) {
	c, result := load(t, `[group:web]
programs=app, app.v2
priority=1
[eventlistener:memory]
command=memmon
[fcgi-program:php]
command=php-cgi
[inet_http_server]
[supervisorctl]
[programs:typo]
[program:app]
command=app
[group:spare]
programs=app
[supervisord]
user=www-data
umask=077
directory=/srv
`, "[program:app.v2]\ncommand=app\n", "[program:app-v2]\ncommand=app\n")
	if got, want := c.Names("process"), []string{"app-v2", "web-app", "app-v2-2", "spare-app"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := c.Process("app-v2").Launch.Command; got.User != "www-data" || *got.Umask != 0o077 || got.Dir != "/srv" {
		t.Errorf("a fragment did not inherit from [supervisord]: %+v", got)
	}
	importertest.ExpectRemarks(t, result.Notes, "a:1: the group web", "a:4: the event listener", "a:6: the FastCGI", "a:8: [inet_http_server]",
		"a:10: [programs:typo]", "a:13: the group spare", "b:1: app.v2 is now named app-v2", "c:1: app-v2 is now named app-v2-2")
}

func TestAGroupsPriorityComesFirst(t *testing.T) {
	c, result := load(t, "[program:a]\ncommand=a\npriority=1\n[program:b]\ncommand=b\n[program:c]\ncommand=c\npriority=5\n[program:d]\ncommand=d\n[group:g]\nprograms=a,d\npriority=7\n")
	if got := c.Names("process"); !slices.Equal(got, []string{"c", "a", "d", "b"}) {
		t.Errorf("got %q", got)
	}
	importertest.ExpectRemarks(t, result.Notes, "a:3: priority is now that of the group g", "a:11: the group g")
}

func TestIncludesAreReadOnceAndOneLevelDeep(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"main.conf":    "[include]\nfiles = *.conf none/*\n[program:main]\ncommand=main\n",
		"one.conf":     "[include]\nfiles = main.conf deep.ini\n[program:one]\ncommand=%(here)s/one\n[program:main]\nnumprocs=3\n",
		".hidden.conf": "[program:hidden]\ncommand=x\n",
		"deep.ini":     "[program:deep]\ncommand=x\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	result, err := supervisord.Import([]importers.Source{testkit.Must(importers.Read("main.conf")), testkit.Must(importers.Read("one.conf"))})
	if err != nil {
		t.Fatal(err)
	}
	c, here := importertest.Load(t, t.TempDir(), result), testkit.Must(os.Getwd())
	if !slices.Equal(c.Names("process"), []string{"main", "one"}) || c.Process("main").Count != 3 || c.Process("one").Launch.Command.Args[0] != here+"/one" {
		t.Errorf("got\n%s", result.TOML)
	}
	importertest.ExpectRemarks(t, result.Notes, filepath.Join(here, "one.conf")+":2: supervisord follows no [include]", "main.conf:2: no file here matches")
}

func TestBadInputNamesTheLineAndTheWayOut(t *testing.T) {
	const program = "[program:x]\ncommand=x\n"
	for _, c := range []struct{ text, line, wayOut string }{
		{"PATH=/bin\n*/5 * * * * true\n", "a:2:", "import crontab"},
		{"[process.x]\ncommand = 'x'\n", "a:1:", "needs no import"},
		{"[Unit]\nDescription=x\n", "a:1:", "[program:NAME]"},
		{"{\n\"a\": 1\n}\n", "a:1:", "[program:NAME]"},
		{"[program:x]\nuser=x\n", "a:1:", "add a line command="},
		{"[program:x]\ncommand=%(ENV_NOT_SET)s\n", "a:2:", "NOT_SET=VALUE"},
		{"[program:x]\ncommand=date +%Y\n", "a:2:", "write %%"},
		{"[program:x]\ncommand=sh -c 'a ; b'\n", "a:2:", "start a comment even inside quotes"},
		{"[program:x]\ncommand=x \\\n", "a:2:", "by indenting"},
		{program + "numprocs=%(ENV_NOT_SET)s\n", "a:3:", "NOT_SET=VALUE"},
		{program + "numprocs=many\n", "a:3:", "a whole number"},
		{program + "user=%(process_num)s\n", "a:3:", "has no %(process_num)s here"},
		{program + "environment=A=b c\td,e\n", "a:3:", "in quotes"},
		{program + "stopsignal=GENTLY\n", "a:3:", "such as TERM"},
		{program + "--flag\n", "a:3:", "indent it"},
		{program + "[group:g]\nprograms=x,y\n", "a:4:", "no [program:y]"},
	} {
		_, err := convert(c.text)
		problems, _ := errors.AsType[config.Problems](err)
		if importertest.ExpectRemarks(t, problems, c.line); !strings.Contains(problems.Error(), c.wayOut) {
			t.Errorf("%q: got %v, want %q in it", c.text, err, c.wayOut)
		}
	}
}

// With several instances, the text has to pass through a shell too.
func TestAnyTextSurvives(t *testing.T) {
	dir := t.TempDir()
	text := rapid.StringMatching("([^\\x00\\r\\n]|[\"'\\\\%#;${}`* \\t]|\\$\\{A\\})*")
	for seed := range 300 {
		comment, word, count := text.Example(-seed), text.Example(seed), strconv.Itoa(1+seed%2)
		quoted := strings.NewReplacer(`'`, `'\''`, `%`, `%%`, `;`, `'';`, `#`, `''#`).Replace(word)
		result, err := convert(";" + comment + "\n[program:x]\nnumprocs=" + count + "\ncommand=printf %%s-%%s '" + quoted + "' %(process_num)03d\n")
		if err != nil {
			t.Fatal(err)
		}
		args := importertest.Load(t, dir, result).Processes[0].Launch.Command.Args
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "SCHEDULD_INSTANCE=0")
		if got, err := cmd.Output(); string(got) != word+"-000" {
			t.Fatalf("%q printed %q: %v", args, got, err)
		}
	}
}

func FuzzImportIsValidOrRefused(f *testing.F) {
	f.Setenv("V", "a 'b'")
	for _, seed := range []string{
		"; c\n[program:a]\ncommand=a 'b c' \"d\\\"\" %(ENV_V)s ; e\n  f\nenvironment=A=\"%(ENV_V)s\",b.c='${d}'\n",
		"[supervisord]\ndirectory=~\numask=7\n[group:g]\nprograms=a\n[program:a]\ncommand=%(process_num)02d\nnumprocs=2\nnumprocs_start=9\ndirectory=%(process_num)s\n",
		"[supervisord]\ndirectory=~no-such-user\n[program:a]\ncommand=a $SUPERVISOR_PROCESS_NAME\n",
		"[DEFAULT]\nuser=u\n[program:a b]\ncommand=a\nstdout_logfile=%(here)s/l\nstdout_logfile_maxbytes=1KB\nexitcodes=\nstopsignal=9\nstopwaitsecs=0\n",
	} {
		f.Add(seed)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "[include]") {
			t.Skip("it would read this host's files")
		}
		result, err := convert(text)
		if err == nil {
			importertest.Load(t, dir, result)
		} else if problems, _ := errors.AsType[config.Problems](err); len(problems) == 0 || problems[0].Line == 0 {
			t.Fatalf("the error names no line: %v", err)
		}
	})
}
