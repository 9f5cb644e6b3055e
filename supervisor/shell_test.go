package supervisor_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/supervisor"
)

// differenceFromTheShell returns a function that runs a script both ways, beside a program ./show.
func differenceFromTheShell(t *testing.T, env ...string) func(script string) string {
	t.Helper()
	s, dir := newSpawner(t, supervisor.Options{}), t.TempDir()
	write(t, dir+"/show", "#!/bin/sh\nprintf '[%s]' \"$@\" \"$V\"", 0o755)
	return func(text string) string {
		want, wantLines := run(t, s, supervisor.Command{Args: []string{"/bin/sh", "-c", text}, Dir: dir, Env: env})
		got, gotLines := run(t, s, supervisor.Command{Args: supervisor.ShellArgs(text, ""), Dir: dir, Env: env})
		slices.Sort(wantLines) // the two streams race
		if slices.Sort(gotLines); got == want && slices.Equal(gotLines, wantLines) {
			return ""
		}
		return fmt.Sprintf("%q: got %v %q, want %v %q", text, got, gotLines, want, wantLines)
	}
}

func TestAScriptMeansWhatItMeansToTheShell(t *testing.T) {
	difference := differenceFromTheShell(t)
	for _, text := range []string{
		`./show a 'b c' "d e" f"g"'h' '' ""`, `./show +%Y-%m-%d`, `./show a\ b "c\"d" 'e\f'`, `./show * sh?w [s]how ~ a~`,
		`./show $HOME "$(echo x)" '$HOME' $`, `V=1 ./show`, `V=1`, `./show # comment`, `./show a#b`, "./show a \\\n b",
		"./show a\n./show b", `./show; ./show`, `./show | cat`, `! ./show`, `./show >out; cat out`, `2>&1 ./show`,
		`echo 'a\tb'`, `"echo" -e`, `\echo a`, `exit 3`, `cd /`, `[ a = b ]`, `exec ./show`, `"$PWD/show" a`, `$EMPTY ./show`,
		"cat <<E\n$HOME\nE", `./show {a,b}`, `if`, ``, `./show a;`, `./show "a`, `./show é`, `./show $'a'`, "./show \r", "./show #\\\nexit 3",
	} {
		if diff := difference(text); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAnyArgumentsMeanWhatTheyMeanToTheShell(t *testing.T) {
	// With no program in PATH, and no slash or redirection in the pieces, a script can do no harm.
	difference := differenceFromTheShell(t, "PATH="+t.TempDir())
	pieces := rapid.SampledFrom([]string{
		"s", "w", "é", " ", " ", "\t", "\r", "\r\n", "\n", "\\\n", `\`, `'`, `"`, `'a b'`, `"a b"`, `""`, "$V", "${V}", "$ ",
		"*", "?", "[", "]", "[s]", "{", "}", ",", "~", "#", "=", "!", "%", "^", ":", "-", "\u00a0", "\v",
	})
	rapid.Check(t, func(t *rapid.T) {
		if diff := difference("./show " + strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "arguments"), "")); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestASimpleCommandLeavesNoShell(t *testing.T) {
	s := newSpawner(t, supervisor.Options{})
	for _, text := range []string{
		`readlink /proc/self`, `A=b readlink /proc/self`, `readlink /proc/self$EMPTY 2>/dev/null`,
		"# above\nreadlink \\\n /proc/self # beside", "A='#' readlink \\\n /proc/self",
	} {
		if child, out := start(t, s, script(text)); out.firstLine(t) != strconv.Itoa(child.PID()) {
			t.Errorf("%s: a shell stayed", text)
		}
	}
}
