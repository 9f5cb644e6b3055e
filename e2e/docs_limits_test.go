package e2e

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
)

// limitsRepeat joins count copies of a text, in which each @ is the copy's number.
func limitsRepeat(count int, text string) string {
	var all strings.Builder
	for i := range count {
		all.WriteString(strings.ReplaceAll(text, "@", fmt.Sprint(i)))
	}
	return all.String()
}

// limitsRun runs a shell's line in 1 GiB of memory, or with no cap under the race detector, which reserves more.
func limitsRun(s *daemontest.Site, line string) (code int, output string) {
	if info, _ := debug.ReadBuildInfo(); !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		line = "ulimit -d 1048576; " + line
	}
	cmd := docsShell(s, line)
	out, _ := cmd.CombinedOutput() // the code tells
	return cmd.ProcessState.ExitCode(), string(out)
}

func TestInputPastAStatedLimitIsRefused(t *testing.T) {
	t.Parallel()
	const (
		check       = "scheduld check -c input"
		checkEnv    = "scheduld check"
		crontab     = "scheduld import crontab input"
		supervisord = "scheduld import supervisord input"
	)
	kilobytes := func(n int) string { return strings.Repeat("x", n<<10) }
	for _, c := range []struct{ name, command, input, says string }{
		{"endless file", "scheduld check -c /dev/zero", "", "larger than 16 MiB"},
		{"endless pipe", "yes | scheduld check -c /dev/stdin", "", "larger than 16 MiB"},
		{"endless include", check, "include = '/dev/zero'", "larger than 16 MiB"},
		{"endless env file", check, "env_file = '/dev/zero'", "larger than 1 MiB"},
		{"endless password", check, "pool.a = { url = 'sqlite:a', password_file = '/dev/zero' }", "larger than 1 MiB"},
		{"pipe with no writer", "mkfifo pipe; scheduld check -c pipe", "", "a pipe that nobody writes"},
		{"pipe with an idle writer", "mkfifo pipe; scheduld check -c pipe 3<>pipe", "", "has not ended in 5s"},
		{"values", check, "a = [" + strings.Repeat("1,", 2_000_000) + "]", "over 2000000 values"},
		{"nested arrays", check, "a = " + strings.Repeat("[", 65) + strings.Repeat("]", 65), "nested over 64 deep"},
		{"unclosed arrays", check, "a = " + strings.Repeat("[", 100_000), "nested over 64 deep"},
		{"nested keys", check, "[" + strings.Repeat("a.", 100_000) + "a]", "nested over 64 deep"},
		{"entries", check, "job.a.command = [" + strings.Repeat("'x',", 10_001) + "]", "over 10000 entries"},
		{"jobs", check, limitsRepeat(200_001, "[job.j@]\n"), "over 200000 [job.NAME]"},
		{"processes", check, limitsRepeat(10_001, "[process.p@]\n"), "over 10000 [process.NAME]"},
		{"pools", check, limitsRepeat(1001, "[pool.p@]\n"), "over 1000 [pool.NAME]"},
		{"count", check, "process.a = { command = 'x', count = 10_001 }", "use 10000 or less"},
		{"instances", check, limitsRepeat(11, "process.p@ = { command = 'x', count = 10_000 }\n"), "over 100000 instances"},
		{"includes", "touch 1 2 3 4 5; " + check, "include = [" + strings.Repeat("'?',", 9000) + "]", "over 50000 files and patterns"},
		{"errors", check, limitsRepeat(50_000, "key@ = 1\n"), "stopped after 200 errors"},
		{"duration", check, "remind_after = '36501d'", "over 100 years"},
		{"size", check, "process.a = { command = 'x', max_memory = '1025TB' }", `use "1024TB" or less`},
		{"doubling variable", checkEnv, "A=x\n" + strings.Repeat("A=${A}${A}\n", 64), "longer than 1 MiB with its variables expanded"},
		{"variables in all", checkEnv, "A=" + kilobytes(512) + "\n" + limitsRepeat(1000, "B@=${A}\n"), "over 128 MiB"},

		{"endless crontab", "yes | scheduld import crontab -", "", "larger than 16 MiB"},
		{"endless supervisord file", "scheduld import supervisord /dev/zero", "", "larger than 16 MiB"},
		{"lines", crontab, strings.Repeat("\n", 200_001), "200000 lines"},
		{"line length", crontab, "* * * * * " + kilobytes(64), "longer than 64 KiB"},
		{"files", crontab + " $(yes input | head -10000)", "", "over 10000 files"},
		{"crontab errors", crontab, strings.Repeat("junk\n", 100_000), "after 200 errors"},
		{"crontab variables", crontab, limitsRepeat(100_000, "A@=1\n"), "over 1000 variables"},
		{"output", crontab, "A=" + kilobytes(60) + "\n" + strings.Repeat("* * * * * true\n", 100_000), "outgrows 16 MiB"},
		{"options", supervisord, "[program:a]\n" + limitsRepeat(100_000, "o@=1\n"), "over 200 options"},
		{"continued value", supervisord, "[program:a]\ncommand=a\n" + strings.Repeat(" "+kilobytes(1)+"\n", 65), "longer than 64 KiB"},
		{"words", supervisord, "[program:a]\ncommand=" + strings.Repeat("a ", 5001), "over 5000 words"},
		{"numprocs", supervisord, "[program:a]\ncommand=a\nnumprocs=10001", "from 0 to 10000"},
		{"numprocs in all", supervisord, limitsRepeat(11, "[program:p@]\ncommand=a\nnumprocs=10000\n"), "over 100000 processes"},
		{"programs", supervisord, limitsRepeat(10_001, "[program:p@]\ncommand=a\n"), "over 10000 programs"},
		{"included lines", "yes '' | head -200001 >more; " + supervisord, "[include]\nfiles=more", "200000 lines"},
		{"environment", supervisord, "[program:a]\ncommand=a\nenvironment=" + limitsRepeat(1001, "A@=1,"), "over 1000 variables"},
		{"expansion", supervisord, "[supervisord]\nenvironment=A=" + kilobytes(60) + "\n[program:a]\ncommand=" + strings.Repeat("%(ENV_A)s", 5000), "once they are expanded"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := daemontest.NewSite(t, "env_file = 'input'")
			s.Write("input", c.input)
			if code, output := limitsRun(s, c.command); code != 2 || !strings.Contains(output, c.says) || len(output) > 64<<10 {
				t.Errorf("exit %d, want 2 and %q, briefly:\n%.1000s", code, c.says, output)
			}
		})
	}
}

func TestAHundredThousandJobsFitInOneFile(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, limitsRepeat(100_000, "[job.j@]\nevery = '1h'\ncommand = 'true'\n"))
	if code, output := limitsRun(s, "scheduld next j99999 -n 1"); code != 0 || !strings.Contains(output, ":00") {
		t.Errorf("exit %d:\n%.1000s", code, output)
	}
}

func TestAConfigurationMayComeThroughAPipe(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, "")
	docsRun(s, "echo '@daily true' | scheduld import crontab - | scheduld check -c /dev/stdin", "is valid: 1 job")
}
