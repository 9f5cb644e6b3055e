package config

import (
	"maps"
	"strings"
	"testing"
)

func TestEnvFileMatchesBothDotenvLibraries(t *testing.T) {
	for source, expected := range map[string]string{
		`ab\$cd`: `ab\$cd`, `a\\b\n`: `a\\b\n`, `pa$$word`: `pa$$word`, `\${BASE}`: `\base`, `it's`: `it's`,
		`"^\\d+$"`: `^\d+$`, `'^\d+$'`: `^\d+$`, `"it's"`: `it's`, `"a\vb\fc"`: "a\vb\fc", `"\\$x \\u"`: `\$x \u`,
		`"foo#bar"`: `foo#bar`, `'#fff'#comment`: `#fff`, `foo #bar ${1}`: `foo`, `"" # comment`: ``,
		"one\r# comment\rA=two": "two",
	} {
		entries := parseEnv([]byte("A=" + source))
		vars, problems := readEnv(t, "BASE=base\nA="+source+"\n")
		if !maps.Equal(vars, variables{"BASE": "base", "A": expected}) || len(problems) > 0 || entries[0].warning != nil {
			t.Errorf("%s: got %q, errors %v, warning %v; expected %q", source, vars, problems, entries[0].warning, expected)
		}
	}
}

func TestEnvFileRejectsAmbiguousValues(t *testing.T) {
	for source, expectedFix := range map[string]string{
		`secret#bar`:     "put the value in quotes",
		`#secret`:        "put the value in quotes",
		`secret#a # b`:   "put the value in quotes",
		"secret\u00a0":   "no-break space",
		`secret="x`:      "put the value in double quotes",
		`"^\d+secret$"`:  "double it",
		`"secret\'s"`:    "double it",
		"\"secret\\\n\"": "join the lines",
		`'secret\'s'`:    "use double quotes",
		`secret${1}`:     "write ${NAME}",
		`"secret${}"`:    "write ${NAME}",
	} {
		_, problems := readEnv(t, "# comment\nA="+source+"\nB='x'\n")
		message := problems.Error()
		if len(problems) != 1 || !strings.HasPrefix(message, "/.env:2: A: ") || !strings.Contains(message, expectedFix) || strings.Contains(message, "secret") {
			t.Errorf("%s: got %q; expected line 2 and %q, without the value", source, message, expectedFix)
		}
	}
}

func TestEnvFileWarnsAboutDocumentedSyntaxThatLibrariesReadDifferently(t *testing.T) {
	for _, c := range []struct{ source, expectedValue, expectedCause string }{
		{`'pa$$${word}'`, `pa$$${word}`, "expands ${…} in single quotes"},
		{`'a\\b'`, `a\\b`, "as one backslash"},
		{`'C:\dir\'`, `C:\dir\`, "final backslash"},
		{`"ab\$cd"`, `ab$cd`, `keeps the backslash of \$`},
		{`"\u00e9"`, `é`, "do not decode"},
		{`"a\/b"`, `a/b`, "do not decode"},
		{"\"a\rb\"", "a\rb", "carriage return"},
		{` # comment`, ``, "reads the comment as the value"},
		{`$${AMOUNT}`, `${AMOUNT}`, "the value of NAME"},
		{`"${ABSENT:-text}"`, `text`, "phpdotenv does not expand"},
	} {
		const jobs = "job.a = { command = 'x', env_file = '.env' }\njob.b = { command = 'x', env_file = '.env' }"
		loaded := mustLoad(t, write(t, t.TempDir(), "main.toml", jobs, ".env", "# comment\nA="+c.source+"\n"))
		if env := loaded.Job("a").Action.(CommandAction).Env; len(env) != 1 || env[0] != "A="+c.expectedValue {
			t.Errorf("%s: got %q, expected %q", c.source, env, c.expectedValue)
		}
		warnings := loaded.ListEnvFileWarnings()
		if len(warnings) != 1 || !strings.Contains(warnings[0].String(), ".env:2: A: ") || !strings.Contains(warnings[0].String(), c.expectedCause) {
			t.Errorf("%s: got warnings %v; expected line 2 and %q", c.source, warnings, c.expectedCause)
		}
	}
}
