package config

import (
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// readEnv returns what a job gets from an env file with that text.
func readEnv(t *testing.T, text string) (variables, Problems) {
	t.Helper()
	const path = "/.env"
	l := &loader{envFiles: map[string][]envEntry{path: parseEnv([]byte(text))}}
	vars := variables{}
	l.readEnvFiles(node{}, []string{path}, vars, vars.over(os.LookupEnv))
	return vars, l.problems
}

func TestEnvFile(t *testing.T) {
	t.Setenv("OUTER", "outer")
	long := strings.Repeat("x", 100_000)
	vars, problems := readEnv(t, `# a comment

export PLAIN = two words  # a comment # another
HASH='pa#ss$word'
DOLLAR=pa$word
EMPTY= # nothing
APOSTROPHE=it's
SINGLE='${OUTER} \n # kept'
DOUBLE="a \"b\"\n\\ \$x # kept" # a comment
KEY="-----
line
-----"
JOINED=${PLAIN}/${OUTER}/${ABSENT:-fallback}/$${LITERAL}
JSON={"a": "b"}
SMILE="\ud83d\ude00\u0021"
LONG="`+long+`"
PRICE="\$${OUTER} ${ABSENT:-\$5} \${OUTER}"
`)
	want := variables{
		"PLAIN": "two words", "HASH": "pa#ss$word", "DOLLAR": "pa$word", "EMPTY": "", "APOSTROPHE": "it's", "SINGLE": `${OUTER} \n # kept`,
		"DOUBLE": "a \"b\"\n\\ $x # kept", "KEY": "-----\nline\n-----", "JOINED": "two words/outer/fallback/${LITERAL}", "JSON": `{"a": "b"}`,
		"SMILE": "😀!", "LONG": long, "PRICE": "$outer $5 ${OUTER}",
	}
	if len(problems) > 0 || !reflect.DeepEqual(vars, want) {
		t.Errorf("got %q\n%v", vars, problems)
	}

	_, problems = readEnv(t, "A='1\n2'\nhunter2\nB=\"C:\\hunter2\"\nC=${ABSENT}\nD=\"hunter2\n")
	var lines []int
	for _, p := range problems {
		lines = append(lines, p.Line)
	}
	if !slices.Equal(lines, []int{3, 4, 5, 6}) || strings.Contains(problems.Error(), "hunter") {
		t.Errorf("got %v", problems)
	}
}

func FuzzEnvFileIsReadOrNamesItsLine(f *testing.F) {
	for _, seed := range []string{"A=1\nexport B = '2\n3' # c\nC=\"${A}\\n\"", "A\n=\nB=\"\\q\"\nC='", "A=x\nA=${A}${A}\n", "A=\x00", "A=\"\\u0000\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		vars, problems := readEnv(t, text)
		for _, p := range problems {
			if p.File != "" && (p.Line < 1 || p.Line > 1+strings.Count(text, "\n")) {
				t.Errorf("there is no such line: %v", p)
			}
		}
		for name, value := range vars {
			if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") || len(value) > maxEnvSize {
				t.Errorf("no child can take %q=%.100q", name, value)
			}
		}
	})
}

func FuzzQuotedValuesSurvive(f *testing.F) {
	for _, seed := range []string{"", "two words # no comment", "a\n\tb\r", `C:\dir\ "x"`, "${A} $${B} $ $$", `\${A}`, "größe", "it's", "\x1b[0m", "$${"} {
		f.Add(seed)
	}
	escapes := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`)
	f.Fuzz(func(t *testing.T, value string) {
		if strings.Contains(value, "\x00") || !utf8.ValidString(value) {
			t.Skip("it is not text")
		}
		spellings := []string{`"` + escapes.Replace(value) + `"`}
		if !strings.Contains(value, "'") {
			spellings = append(spellings, "'"+value+"'")
		}
		for _, quoted := range spellings {
			vars, problems := readEnv(t, "A="+quoted+" # a comment\nB=${A}")
			if want := (variables{"A": value, "B": value}); len(problems) > 0 || !reflect.DeepEqual(vars, want) {
				t.Errorf("%q: got %q, %v", quoted, vars, problems)
			}
		}
	})
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"", "$ $$ $A 100%", "${A} $${A} $$${A}", "${B:-x} ${A-x} ${ A}", "${A $${ ${", "${1} }"} {
		f.Add(seed, "${A}")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		lookup := func(name string) (string, bool) { return value, name == "A" }
		// Escaped text stays as it is, and so does a value, whatever either holds.
		escaped := strings.ReplaceAll(text, "${", "$${")
		if got, err := expand("${A}"+escaped, lookup, ""); got != value+text || err != nil {
			t.Errorf("%q became %q, %v", escaped, got, err)
		}
		if _, err := expand("${UNSET}"+escaped, lookup, ""); !errors.Is(err, errUnset) {
			t.Errorf("an unset name gave %v", err)
		}
		if got, _ := expand(text, lookup, ""); len(got) > maxEnvSize {
			t.Errorf("got %d bytes", len(got))
		}
	})
}
