package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/supervisor"
)

// write takes names and texts, and returns the path of the first file.
func write(t testing.TB, dir string, files ...string) string {
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(files[i+1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, files[0])
}

func mustLoad(t *testing.T, path string) *Config {
	t.Helper()
	c, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func commandOf(c *Config, job string) supervisor.Command {
	return c.Job(job).Action.(CommandAction).Command
}

// Each line that ends in "#! words" must get one problem, which holds those words, and no other line any.
const faulty = `
timezone = "Mars/Base"            #! timezone: unknown time zone
on_failure = "pgae"               #! did you mean page?
log_format = "xml"                #! use one of auto, json, text
colour = true                     #! colour: unknown key
include = ["none.toml"]

[web]
listen = "9320"                   #! must be a host and a port

[job.page]
command = "true"
log_level = "warn"                #! move it to the top of the file
timeout = 30                      #! must be a duration with a unit, such as "30s", not a number
retries = "3"                     #! must be a whole number, without quotes, not a string
overlap = "wait"                  #! use one of skip, queue, allow, replace
Every = "1s"                      #! did you mean every?
offset = "1s"                     #! applies only with every
data = 1                          #! applies only with task or broadcast
umask = 99                        #! three octal digits
dir = "~/app"                     #! ~ is not expanded
log_file = "~/page.log"           #! ~ is not expanded
error_log_file = "${LOGS}/err"    #! ${LOGS} is not expanded
env_file = ["$HOME/.env"]         #! $HOME is not expanded

[job.unquoted]
every = 5s                        #! put text, durations and sizes in straight "quotes"
command = "echo C:\dir"           #! double each backslash
jitter = "1s"
jitter = "2s"                     #! keep one of the two

[job.both]
every = "1s"
cron = "* * * * *"                #! every is set too
jitter = "2s"                     #! longer than the period
command = "true"
task = "plain"                    #! command is set too

[job.idle]                        #! has nothing to do
cron = "*/90 * * * *"             #! every = "90m"

[job.fast]
every = "10us"                    #! use 1ms or more
task = "plain"                    #! set worker = true in [process.plain]
on_success = "fast"               #! makes a loop (fast → fast)

[job.once]
at = "tomorrow"                   #! must be a date and a time
task = "worker/2"                 #! worker has 2 instances
on_failure = "once"               #! names the job itself
data = { ratio = nan }            #! holds nan or inf

[job."two words"]                 #! is not a name
command = "true"

[job.env]
command = [
  "echo",
  5,                              #! job.env.command[1]: must be a string
]
shell = "/bin/bash"               #! has no effect
env_file = "absent.env"           #! cannot read
[job.env.env]
A = "${NOT_SET_ANYWHERE}"         #! NOT_SET_ANYWHERE is not set
E = "${PATH-hunter2}"             #! neither ${NAME} nor ${NAME:-text}
F = "${PATH:-${HOME}}"            #! neither ${NAME} nor ${NAME:-text}
G = "${ABSENT:-5$} $${a:b} ${1} ${"
B = ["hunter2"]                   #! must be a string
C = hunter2                       #! not valid TOML
D = 12_hunter2                    #! not valid TOML

[pool.shop]
url = "mysql://app:hunter2@db/shop"
size = 2

[pool.cache]
url = "redis://cache"
password = "hunter2"
password_file = "absent"          #! password is set too

[pool.odd]
url = "oracle://app:hunter2@db"   #! pool.odd.url:

[job.query]
sql = "SELECT 1"                  #! needs a database

[job.flush]
pool = "shop"                     #! takes no redis
redis = ["FLUSHALL"]

[job.hook]
http = { url = "hunter2" }        #! http.url: must be a URL

[job.forgot]
pool = "shpo"                     #! did you mean shop?
sql = "DELETE FROM t WHERE {chunk}" #! add a [job.forgot.batch] table

[job.wide]
pool = "shop"
sql = "DELETE FROM {table}"       #! {chunk}
overlap = "allow"                 #! one run at a time
[job.wide.batch]
tables = [{ name = "t" }]

[job.purge]
pool = "shop"
sql = "DELETE FROM {table} WHERE {chunk}"
[job.purge.batch]
concurrency = 4                   #! pool shop has size 2
max_lag = "5s"                    #! applies only with replicas
[[job.purge.batch.tables]]
name = "a"
[[job.purge.batch.tables]]
name = "b"
where = "x = 1) OR (1 = 1"        #! tables[1].where:

[process.page]                    #! the name is taken by job.page
command = "true"

[process.plain]
command = ""                      #! is empty
count = -1                        #! use 0 or more
needs = ["worker"]                #! makes a loop (plain → worker → plain)
stop_signal = "TERMINATE"         #! TERMINATE
max_memory = "512"                #! a size with a unit
autorestart = true                #! did you mean restart?
critical` + "\u00a0" + `= true                   #! no-break spaces
max_tasks = 5                     #! applies only with worker = true
ok_exit_codes = [0, 256]          #! ok_exit_codes[1]: is too large
ready = { interval = "1s" }       #! has nothing to try
health = { http = "hunter2" }     #! health.http: must be a URL

[process.worker]                  #! has nothing to run
worker = true
count = 2
ready = { tcp = "db:99999" }      #! must be a host and a port
needs = ["plain", "db"]           #! there is no process named "db"
`

func TestEveryProblemComesAtOnceWithItsLineAndFix(t *testing.T) {
	path := write(t, t.TempDir(), "main.toml", faulty, "none.toml", "")
	_, err := Load(path)
	problems, _ := errors.AsType[Problems](err)
	for i, line := range strings.Split(faulty, "\n") {
		_, want, expected := strings.Cut(line, "#! ")
		got := slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return p.Line != i+1 })
		if expected && (len(got) != 1 || !strings.Contains(got.Error(), want)) || !expected && len(got) > 0 {
			t.Errorf("line %d, %s\n\tgot: %v", i+1, line, got)
		}
	}
	if want := strings.Count(faulty, "#!"); len(problems) != want || strings.Contains(err.Error(), "hunter") {
		t.Errorf("want %d problems and no secret, got %d:\n%v", want, len(problems), err)
	}
}

func TestWhatAClusterCannotShare(t *testing.T) {
	const head = "pool.db.url = 'mysql://db/x'\npool.file.url = 'sqlite:x'\njob.a.sql = 'DELETE FROM t WHERE {chunk}'\njob.a.batch.tables = [{ name = 't' }]\n"
	for text, want := range map[string]string{
		"cluster.pool = 'file'\njob.a.pool = 'db'":                                 "name a MySQL or PostgreSQL one",
		"cluster.pool = 'db'\njob.a.pool = 'db'\njob.a.batch.checkpoint = 'local'": "job.a.batch.checkpoint",
		"cluster.pool = 'db'\njob.a.pool = 'file'":                                 "a file on each host",
		"cluster.pool = 'db'\njob.a.pool = 'file'\njob.a.each_host = true":         "<nil>",
	} {
		if _, err := Load(write(t, t.TempDir(), "main.toml", head+text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	for text, want := range map[string]string{
		"[job.a\ncommand = 'x'":                        "main.toml:1: not valid TOML",
		"* * * * * backup.sh":                          "main.toml:1: not valid TOML",
		"[job.a]\ncommand = 'gr\xf6\xdfe'":             "main.toml:2: command: not valid TOML (invalid UTF-8",
		"[job.a]\ncommand = “x”":                       `straight "quotes"`,
		"[[job]]\nname = 'a'":                          "must be tables headed [job.NAME], not an array",
		"[job]\ncommand = 'x'":                         "start it with a line [job.NAME]",
		"[jobs.a]\ncommand = 'x'":                      "did you mean job?",
		"include = 'absent.toml'":                      "no such file or directory",
		"# " + strings.Repeat("x", MaxFileSize) + "\n": "larger than 16 MiB",
	} {
		if _, err := Load(write(t, t.TempDir(), "main.toml", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

const sample = `timezone = "Europe/Berlin"
env_file = ".env"

[job.script]
cron = "0 5 * * *"
command = '''
echo größe
date +%Y
'''
env = { GREETING = "${WORD}, $HOME, 100%", VERSION = 3.10, DEBUG = true }

[process.web]
command = ["sleep", "1"]
`

func TestFilesAsPeopleSaveThemMeanTheSame(t *testing.T) {
	dir := t.TempDir()
	clean := mustLoad(t, write(t, dir, "main.toml", sample, ".env", "WORD=hello\n"))
	if got, want := commandOf(clean, "script").Env, []string{"DEBUG=true", "GREETING=hello, $HOME, 100%", "VERSION=3.10"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for name, save := range map[string]func(string) string{
		"BOM":             func(s string) string { return "\ufeff" + s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"no last newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"UTF-16": func(s string) string {
			return testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
	} {
		saved := mustLoad(t, write(t, dir, "main.toml", save(sample), ".env", save("# a comment\nWORD=hello\n")))
		if diff := saved.Diff(clean); len(diff.Added)+len(diff.Changed)+len(diff.Removed) > 0 {
			t.Errorf("%s: %+v", name, diff)
		}
	}
}

func TestDefaults(t *testing.T) {
	c := mustLoad(t, write(t, t.TempDir(), "main.toml", sample, ".env", "WORD="))
	job, web := c.Job("script"), c.Process("web")
	if job.Overlap != "skip" || job.StopTimeout != 10*time.Second || job.RetryDelay != time.Second || job.When.Zone.String() != "Europe/Berlin" {
		t.Errorf("got %+v", job)
	}
	if !reflect.DeepEqual(web.Restart, supervisor.DefaultRestartPolicy()) || web.Count != 1 || !web.Autostart || web.Launch.StartTime != time.Second {
		t.Errorf("got %+v", web)
	}
}

func TestValues(t *testing.T) {
	c := mustLoad(t, write(t, t.TempDir(), "main.toml", `
timezone = "Asia/Tokyo"
job.local  = { at = 2030-01-01T09:00:00, command = "x", umask = 0o027 }
job.quoted = { at = "2030-01-01 09:00:00", command = "x", umask = "027" }
job.exact  = { at = 2030-01-01T00:00:00Z, command = "x", umask = 27 }
process.p  = { command = "x", max_memory = "1.5GB", stop_signal = 3, max_age = "7d" }`))
	for _, job := range c.Jobs {
		if slot := job.When.Schedule.Next(time.Time{}); slot.Unix() != 1893456000 || *commandOf(c, job.Name).Umask != 0o027 {
			t.Errorf("%s: at %v, umask %o", job.Name, slot, *commandOf(c, job.Name).Umask)
		}
	}
	if l := c.Process("p").Launch; l.MaxMemory != 3<<29 || l.Stop.Signal != 3 || l.MaxAge != 7*24*time.Hour {
		t.Errorf("got %+v", l)
	}
}

func TestLocalTimesMeetClockChangesAsCronDoes(t *testing.T) {
	for _, c := range []struct{ zone, at, want string }{
		{"America/New_York", "2030-03-10T02:30:00", "2030-03-10T03:00:00-04:00"},
		{"America/New_York", "2030-11-03T01:30:00", "2030-11-03T01:30:00-04:00"},
		{"Europe/Berlin", "2030-03-31T02:30:00", "2030-03-31T03:00:00+02:00"},
		{"Europe/Berlin", "2030-10-27T02:30:00", "2030-10-27T02:30:00+02:00"},
		{"Pacific/Kiritimati", "2032-02-29T00:04:05.5", "2032-02-29T00:04:05.5+14:00"},
	} {
		loaded := mustLoad(t, write(t, t.TempDir(), "main.toml", fmt.Sprintf("job.a = { at = %s, timezone = %q, command = 'x' }", c.at, c.zone)))
		if got := loaded.Job("a").When.Schedule.Next(time.Time{}).Format(time.RFC3339Nano); got != c.want {
			t.Errorf("%s in %s: got %s, want %s", c.at, c.zone, got, c.want)
		}
	}
}

func TestProcessesAreInOrderOfPriorityAndNeeds(t *testing.T) {
	const text = `
process.a = { command = "x", needs = "b" }
process.b = { command = "x", needs = "d" }
process.c = { command = "x", priority = 1000 }
process.d = { command = "x", priority = -1 }
`
	if got := mustLoad(t, write(t, t.TempDir(), "main.toml", text)).Names("process"); !slices.Equal(got, []string{"d", "b", "a", "c"}) {
		t.Errorf("got %q", got)
	}
	_, err := Load(write(t, t.TempDir(), "main.toml", text+`process.e = { command = "x", needs = "c" }`))
	if !strings.HasSuffix(fmt.Sprint(err), ":6: process.e.needs: c would start after it, by their priorities: give c a priority of 999 or less") {
		t.Errorf("got %v", err)
	}
}

func TestIncludes(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "app [1]")
	c := mustLoad(t, write(t, dir,
		"main.toml", `include = ["conf.d/*.toml", "*.toml", "absent/*.toml"]`,
		"conf.d/a.toml", "include = '../main.toml'\n[job.a]\ncommand = 'x'\nenv_file = 'a.env'",
		"conf.d/a.env", "A=1",
		"conf.d/.#a.toml", "an editor's lock",
		"conf.d/a.toml~", "a backup"))
	if cmd := commandOf(c, "a"); len(c.Jobs) != 1 || cmd.Dir != filepath.Join(dir, "conf.d") || cmd.Env[0] != "A=1" {
		t.Errorf("got %+v", cmd)
	}
	_, err := Load(write(t, dir, "main.toml", "include = 'b'\njob.a.command = 'x'", "b", "timezone = 'UTC'\njob.a.command = 'y'"))
	for _, want := range []string{"b:1: timezone: applies to the whole daemon", "b:2: job.a: the name is taken by job.a at " + dir + "/main.toml:2"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTopLevelVariablesYieldToTheEnvironmentAndReachNoChild(t *testing.T) {
	t.Setenv("WORD", "outer")
	c := mustLoad(t, write(t, t.TempDir(), "main.toml", sample, ".env", "WORD=inner\nSECRET=1"))
	if env := strings.Join(commandOf(c, "script").Env, " "); !strings.Contains(env, "GREETING=outer") || strings.Contains(env, "SECRET") {
		t.Errorf("got %s", env)
	}
}

func TestTheEnvironmentOverridesWithinTheTopLevelFileOnly(t *testing.T) {
	t.Setenv("DB_HOST", "staging")
	c := mustLoad(t, write(t, t.TempDir(), "main.toml", `
env_file = ".env"
job.top = { command = "x", env = { URL = "${DB_URL}" } }
job.own = { command = "x", env_file = ".env" }`, ".env", "DB_HOST=live\nDB_URL=//${DB_HOST}"))
	for job, want := range map[string]string{"top": "URL=//staging", "own": "DB_HOST=live DB_URL=//live"} {
		if got := strings.Join(commandOf(c, job).Env, " "); got != want {
			t.Errorf("%s: got %s, want %s", job, got, want)
		}
	}
}

func TestAnyFileMayBreakOff(t *testing.T) {
	const main, env = "env_file = '.env'\n[process.a]\ncommand = 'x'\ncount = 12\nuser = 'app'\n", "A=secret\nB=12\n"
	dir := t.TempDir()
	old := mustLoad(t, write(t, dir, "main.toml", main, ".env", env))
	for files, want := range map[[2]string]string{
		{strings.TrimSuffix(main, "2\nuser = 'app'\n"), env}: "main.toml: it breaks off",
		{main, "A=sec"}:         ".env: it breaks off",
		{main, "A=secret\nB=1"}: "<nil>",
	} {
		if err := mustLoad(t, write(t, dir, "main.toml", files[0], ".env", files[1])).CheckWhole(old); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", files, err, want)
		}
	}
}

func TestOneJobNeedsOnlyItsOwn(t *testing.T) {
	path := write(t, t.TempDir(), "main.toml", `
env_file = "absent.env"
job.tick    = { every = "1s", task = "w" }
job.secret  = { command = "x", env = { A = "${NOT_SET_ANYWHERE}" } }
process.w     = { command = "x", worker = true, needs = "db", autostart = false }
process.db    = { command = "x" }
process.other = { command = "x", env_file = "absent.env" }`)
	c, err := LoadJob(path, "tick")
	if err != nil || !slices.Equal(c.Names("job or process"), []string{"tick", "db", "w"}) || c.Job("tick").When.Schedule != nil {
		t.Fatalf("got %+v, %v", c, err)
	}
	if _, err := LoadJob(path, "secret"); len(strings.Split(fmt.Sprint(err), "\n")) != 2 {
		t.Errorf("want the variable and the file that may hold it, got %v", err)
	}
	if _, err := LoadSchedules(path); err != nil {
		t.Error(err)
	}
}

func TestAccidentsAreNotTakenForEdits(t *testing.T) {
	const first, second = "[job.a]\ncommand = 'x'\n", "# the second job\n[job.b]\ncommand = 'x'\n"
	dir := t.TempDir()
	old := mustLoad(t, write(t, dir, "main.toml", first+second))
	for text, want := range map[string]string{
		first:                "<nil>",
		first[:len(first)-1]: "<nil>",
		"":                   "it is empty now",
		"# all gone\n":       "would stop everything",
		first + "# the sec":  "breaks off",
	} {
		if err := mustLoad(t, write(t, dir, "main.toml", text)).CheckWhole(old); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}

	writer := testkit.Must(os.Create(old.Path))
	defer writer.Close()
	testkit.Must(writer.WriteString(first))
	if err := mustLoad(t, old.Path).CheckWhole(old); !strings.Contains(fmt.Sprint(err), "still writing") {
		t.Errorf("got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(faulty, "A='x'\nB=\"${A}\\n\"")
	f.Add(sample, "WORD=hello")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text, env string) {
		if strings.Contains(text, "/") && text != faulty && text != sample {
			t.Skip("it could name a file outside the test's folder")
		}
		c, err := Load(write(t, dir, "main.toml", text, ".env", env))
		if problems, _ := errors.AsType[Problems](err); (c == nil) != (len(problems) > 0) {
			t.Errorf("got %v and %v", c, err)
		}
		if c == nil {
			return
		}
		if diff := mustLoad(t, c.Path).Diff(c); len(diff.Added)+len(diff.Changed)+len(diff.Removed) > 0 {
			t.Errorf("a reload of the same file changes %+v", diff)
		}
	})
}

func FuzzSize(f *testing.F) {
	f.Add(uint32(512), uint8(2), "1.5 GiB")
	f.Add(uint32(1), uint8(0), "99999999999999999999T")
	f.Add(uint32(1024), uint8(4), "1\u212aB")
	f.Fuzz(func(t *testing.T, count uint32, power uint8, text string) {
		count, power = count%(1<<20), power%5
		for _, unit := range [][]string{{"B"}, {"K", "kb", "KiB"}, {"m", " MB"}, {"GB"}, {"TB"}}[power] {
			if got := parseSize(fmt.Sprint(count, unit)); got != uint64(count)<<(10*power) {
				t.Errorf("%d%s is %d bytes", count, unit, got)
			}
		}
		if got := parseSize(text); got > 0 && (strings.ContainsAny(text, "-+,eE") || !strings.ContainsAny(strings.ToLower(text), "bkmgt")) {
			t.Errorf("%q was read as %d bytes", text, got)
		}
	})
}
