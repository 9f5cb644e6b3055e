package crontab_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/internal/importers/crontab"
	"github.com/scheduld/scheduld/internal/importers/importertest"
)

var (
	asRoot   = crontab.Options{User: "root"}
	asSystem = crontab.Options{System: true}
)

func convert(opts crontab.Options, texts ...string) (importers.Result, error) {
	sources, err := importertest.Sources(texts...)
	if err != nil {
		return importers.Result{}, err
	}
	return crontab.Import(sources, opts)
}

func load(t *testing.T, opts crontab.Options, texts ...string) (*config.Config, importers.Result) {
	t.Helper()
	result, err := convert(opts, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return importertest.Load(t, t.TempDir(), result), result
}

func TestOutputIsTidy(t *testing.T) {
	const source = "# Reports\n\nHOME=/srv\n\n# At night.\n30 2 * * *\troot\tbin/report daily\nSHELL=/bin/bash\nCRON_TZ = 'Asia/Tokyo'\n@hourly root echo \"a\" \\\n# The end\n"
	const want = `# Reports

# At night.
[job.report-daily]
cron    = "30 2 * * *"
command = "bin/report daily"
user    = "root"
dir     = "/srv"
overlap = "allow"
env     = { PATH = "/usr/bin:/bin", SHELL = "/bin/sh", HOME = "/srv" }

[job.echo-a]
cron     = "@hourly"
timezone = "Asia/Tokyo"
command  = 'echo "a" \'
shell    = "/bin/bash"
user     = "root"
dir      = "/srv"
overlap  = "allow"
env      = { PATH = "/usr/bin:/bin", SHELL = "/bin/bash", HOME = "/srv", CRON_TZ = "Asia/Tokyo" }

# The end
`
	for form, text := range map[string]string{
		"plain": source, "CRLF": strings.ReplaceAll(source, "\n", "\r\n"), "CR": strings.ReplaceAll(source, "\n", "\r"),
		"BOM": "\ufeff" + source, "no last newline": strings.TrimSpace(source), "indented": strings.ReplaceAll(source, "\n", "\n\t"),
	} {
		if _, result := load(t, asSystem, text); string(result.TOML) != want || len(result.Notes) > 0 {
			t.Errorf("%s: got\n%s%v", form, result.TOML, result.Notes)
		}
	}
}

func TestPercentSigns(t *testing.T) {
	for _, c := range []struct {
		line, command, stdin string
		noted                bool
	}{
		{`date +\%Y-\%m`, `date +%Y-%m`, "", false},
		{`echo 'a\\b' 'c\d' 'e\\\%f'`, `echo 'a\b' 'c\d' 'e\%f'`, "", false},
		{`date "+%F"`, `date "+`, "F\"\n", true},
		{`cat %a\\b%c\%d\\%e\x%%f`, `cat`, "a\\\\b\nc%d\\%e\\x\n\nf\n", true},
		{`cat \\%one%`, `cat \`, "one\n", true},
		{`cat%`, `cat`, "", true},
	} {
		loaded, result := load(t, asRoot, "SHELL=/bin/bash\n@daily "+c.line)
		got := loaded.Jobs[0].Action.(config.CommandAction)
		if got.Args[2] != c.command || string(got.Stdin) != c.stdin || c.noted != (len(result.Notes) == 1) {
			t.Errorf("%s: runs %q with stdin %q, and notes %v", c.line, got.Args[2], got.Stdin, result.Notes)
		}
	}
}

func TestVariablesApplyToLaterJobsOfTheirFile(t *testing.T) {
	c, result := load(t, asRoot, "@daily one\nA = x y \nB=\" q\"\nC=a # c\n\"D E\"=${A}\nMAILTO=\"\"\n@daily two\nA=\nPATH=/opt\nLOGNAME=other\nMAILTO=ops\n@daily three\n", "@daily four\n")
	for name, want := range map[string]string{
		"one":   "PATH=/usr/bin:/bin|SHELL=/bin/sh",
		"two":   "A=x y|B= q|C=a # c|D E=${A}|MAILTO=|PATH=/usr/bin:/bin|SHELL=/bin/sh",
		"three": "A=|B= q|C=a # c|D E=${A}|MAILTO=ops|PATH=/opt|SHELL=/bin/sh",
		"four":  "PATH=/usr/bin:/bin|SHELL=/bin/sh",
	} {
		if got := strings.Join(c.Job(name).Action.(config.CommandAction).Env, "|"); got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
	importertest.ExpectRemarks(t, result.Notes, "a:10: LOGNAME", "a:11: MAILTO")
}

func TestSchedulesDoWhatCronDid(t *testing.T) {
	for _, c := range []struct{ written, want, note string }{
		{"0-59/30  1 * JAN mon-fri", "0-59/30 1 * JAN mon-fri", ""},
		{"*/60 * * * 7", "*/60 * * * 7", ""},
		{"*/90 * * * *", "*/60 * * * *", "cron starts a step over after 60"},
		{"0 3-20/48 * * *", "0 3-20/24 * * *", "cron starts a step over after 24"},
		{"0 5,22-2 * * *", "0 5 * * *", "the range 22-2"},
		{"0 0 15 * sat-sun", "0 0 15 * *", "the range sat-sun"},
		{"0 0 31 2 *", "", "cron never ran"},
		{"0 0 31 2 1", "0 0 31 2 1", ""},
		{"@reboot", "after 0s", "@reboot"},
	} {
		loaded, result := load(t, asRoot, c.written+" true")
		if got := loaded.Jobs[0].When.Text; got != c.want {
			t.Errorf("%s became %q, want %q", c.written, got, c.want)
		}
		if c.note == "" {
			importertest.ExpectRemarks(t, result.Notes)
		} else {
			importertest.ExpectRemarks(t, result.Notes, "a:1: "+c.note)
		}
	}
}

func TestNames(t *testing.T) {
	for command, want := range map[string]string{
		"cd /srv/app && php8.2 artisan schedule:run >> /dev/null 2>&1":            "artisan-schedule-run",
		"test -x /usr/sbin/anacron || { cd / && run-parts --report /etc/daily; }": "run-parts",
		"/usr/bin/flock -n /run/x.lock nice -n 19 A=1 /opt/Sync.Files.sh":         "sync-files",
		`bash -lc 'bundle exec rake db:backup'`:                                   "rake-db-backup",
		"mysqldump -p hunter2 shop":                                               "mysqldump",
		"curl https://example.com/ping/secret":                                    "curl",
		"sleep 5":                                                                 "sleep",
		"/opt/备份":                                                                 "job",
	} {
		if c, _ := load(t, asRoot, "@daily "+command); c.Jobs[0].Name != want {
			t.Errorf("%s is named %s, want %s", command, c.Jobs[0].Name, want)
		}
	}
	c, _ := load(t, asRoot, "@daily x\n@daily x-2\n@daily x\n", "@daily x-3\n@daily x\n")
	if got, want := c.Names("job"), []string{"x", "x-2", "x-3", "x-3-2", "x-4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDoubtsAboutUsersAreNoted(t *testing.T) {
	c, result := load(t, asSystem, "@daily no-such-user /bin/true\n@hourly no-such-user /bin/true\n")
	importertest.ExpectRemarks(t, result.Notes, "a:1: this host has no user no-such-user, so the job starts in /: set dir to that user's home folder (also line 2)")
	if got := c.Jobs[0].Action.(config.CommandAction); got.User != "no-such-user" || got.Dir != "/" {
		t.Errorf("got %+v", got)
	}
	_, result = load(t, crontab.Options{}, "HOME=/\n@daily nice /bin/true\n@daily no-such-user /bin/true\n")
	importertest.ExpectRemarks(t, result.Notes, `a:3: "no-such-user" is taken for a program`)
}

func TestFilesThatCronPassesOverStayOff(t *testing.T) {
	var sources []importers.Source
	for i, path := range []string{"/etc/cron.d/my_app-1", "/etc/cron.d/app.dpkg-old", "/etc/cron.d/app~", "/srv/cron.d/app.cron"} {
		sources = append(sources, importers.Source{Name: path, Path: path, Text: fmt.Sprintf("HOME=/\n@daily root job%d\n", i)})
	}
	result, err := crontab.Import(sources, asSystem)
	if err != nil {
		t.Fatal(err)
	}
	importertest.ExpectRemarks(t, result.Notes, "/etc/cron.d/app.dpkg-old: is left out", "/etc/cron.d/app~: is left out")
	if got := importertest.Load(t, t.TempDir(), result).Names("job"); !slices.Equal(got, []string{"job0", "job3"}) {
		t.Errorf("got %q", got)
	}
}

func TestBadInputNamesTheLineAndTheWayOut(t *testing.T) {
	for _, c := range []struct {
		opts               crontab.Options
		text, line, wayOut string
	}{
		{crontab.Options{}, "\n@reboot root /bin/true\n* * * * * root ls\n", "a:2:", "add --system"},
		{asSystem, "* * * * * /bin/true\n", "a:1:", "leave out --system"},
		{asSystem, "* * * * * echo hello\n", "a:1:", "leave out --system"},
		{asRoot, "; workers\n[program:x]\ncommand=x\n", "a:2:", "import supervisord"},
		{asRoot, "[job.x]\ncommand = 'x'\n", "a:1:", "needs no import"},
		{asRoot, "#!/bin/sh\necho one two three four five\n", "a:2:", "five time fields"},
		{asRoot, "* * * * * * true\n", "a:1:", "more than cron's five"},
		{asRoot, "61 * * * * true\n", "a:1:", "use 0-59"},
		{asRoot, "0 0 1 13 * true\n", "a:1:", "use 1-12"},
		{asRoot, "@sometimes true\n", "a:1:", "use @hourly"},
		{asRoot, "@daily\n", "a:1:", "has no command"},
		{asRoot, "CRON_TZ=Mars/Olympus\n", "a:1:", "Europe/Berlin"},
		{asRoot, "# caf\xe9\n@daily echo caf\xe9\n", "a:2:", "not UTF-8"},
		{asRoot, "\n\x7fELF\x00", "a:2:", "name a text file"},
	} {
		_, err := convert(c.opts, c.text)
		problems, _ := errors.AsType[config.Problems](err)
		if importertest.ExpectRemarks(t, problems, c.line); !strings.Contains(problems.Error(), c.wayOut) {
			t.Errorf("%q: got %v, want %q in it", c.text, err, c.wayOut)
		}
	}
}

func TestAnyTextSurvives(t *testing.T) {
	dir := t.TempDir()
	line := rapid.StringMatching(`([^\x00\r\n]|["'\\%#${} \t]|\$\{A\})*`)
	for seed := 0; seed < 3000; seed += 3 {
		comment, value, command := line.Example(seed), line.Example(seed+1), "x"+line.Example(seed+2)+"x"
		escaped := strings.NewReplacer(`\`, `\\`, `%`, `\%`).Replace(command)
		result, err := convert(asRoot, fmt.Sprintf("#%s\nA='<%s>'\nSHELL=/bin/bash\n@daily %s\n", comment, value, escaped))
		if err != nil {
			t.Fatal(err)
		}
		got := importertest.Load(t, dir, result).Jobs[0].Action.(config.CommandAction)
		if got.Args[2] != command || got.Env[0] != "A=<"+value+">" {
			t.Fatalf("got %q with %q", got.Args, got.Env)
		}
	}
}

func FuzzImportIsValidOrRefused(f *testing.F) {
	for _, seed := range []string{
		"# c\nA = 'b'\n*/90 1-5,7 * jan sat-sun root echo a\\%b%c\n",
		"CRON_TZ=UTC\nHOME=~\nSHELL=\n@reboot root cd / && x 2>&1\r\n",
		"0 0 31 2 * root x\n\"a b\"=${c}\n@daily root \"'\\",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string, system bool) {
		result, err := convert(crontab.Options{System: system, User: "root"}, text)
		if err == nil {
			importertest.Load(t, dir, result)
		} else if problems, _ := errors.AsType[config.Problems](err); len(problems) == 0 || problems[0].Line == 0 {
			t.Fatalf("the error names no line: %v", err)
		}
	})
}

func BenchmarkTenThousandLines(b *testing.B) {
	var text strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&text, "%d %d * * 1-5 cd /srv && php artisan report%d \"$(date +\\%%F)\" >/dev/null\n", i%60, i%24, i%100)
	}
	for b.Loop() {
		if _, err := convert(crontab.Options{}, text.String()); err != nil {
			b.Fatal(err)
		}
	}
}
