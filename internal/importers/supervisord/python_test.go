package supervisord

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/internal/testkit"
)

// askSupervisord prints what supervisord's own code makes of each text, or null where it refuses.
const askSupervisord = `
import json, shlex, sys
from supervisor.datatypes import dict_of_key_value_pairs
from supervisor.options import UnhosedConfigParser

def option(text):
    parser = UnhosedConfigParser()
    parser.read_string("[s]\nkey=" + text)
    return [parser.get("s", "key").strip()]

def environment(text):
    pairs = dict_of_key_value_pairs(text)
    assert "=" not in "".join(pairs)  # execve would refuse it
    return sorted(k + "=" + v for k, v in pairs.items())

def attempt(parse, text):
    try:
        return parse(text)
    except Exception:
        return None

parse = {"option": option, "command": shlex.split, "environment": environment}[sys.argv[1]]
json.dump([attempt(parse, text) for text in json.load(sys.stdin)], sys.stdout)
`

func TestParsersAgreeWithSupervisord(t *testing.T) {
	script := testkit.Must(importers.Read(testkit.Program(t, "supervisord", "supervisor")))
	shebang, _, _ := strings.Cut(script.Text, "\n")
	python := strings.Fields(strings.TrimPrefix(shebang, "#!"))

	for name, c := range map[string]struct {
		pattern string
		parse   func(string) ([]string, error)
	}{
		"option":      {`([aé;#= \t"]|\n |\n\n |\n;x\n ){0,12}`, parseOption},
		"command":     {`[ab é\t\n"'\\$#;]{0,10}`, splitCommand},
		"environment": {`([AB] ?= ?("[a ,'#=]{0,3}"|'[a,"]{0,2}'|[a/:"'#@é\n]{0,3})[, \n]{0,2}){1,3}`, parseEnvironment},
	} {
		generator, texts := rapid.StringMatching(c.pattern), make([]string, 3000)
		for seed := range texts {
			texts[seed] = generator.Example(seed)
		}
		cmd := exec.Command(python[0], append(python[1:], "-c", askSupervisord, name)...)
		cmd.Stdin = bytes.NewReader(testkit.Must(json.Marshal(texts)))
		var wants [][]string
		if err := json.Unmarshal(testkit.Must(cmd.Output()), &wants); err != nil {
			t.Fatal(err)
		}
		for i, text := range texts {
			refused := wants[i] == nil
			if got, err := c.parse(text); refused != (err != nil) || !refused && !slices.Equal(got, wants[i]) {
				t.Fatalf("%s %q: got %q, %v; want %q", name, text, got, err, wants[i])
			}
		}
	}
}

func parseOption(text string) ([]string, error) {
	var draft importers.Draft
	file := &ini{byName: map[string]*section{}}
	file.parse(importers.Source{Text: "[s]\nkey=" + text}, "/", &draft.Report)
	_, err := draft.Finish()
	return []string{strings.TrimSpace(file.byName["s"].own("key").value)}, err
}

func parseEnvironment(text string) (entries []string, err error) {
	pairs, err := splitEnvironment(text)
	var env importers.Env
	for pair := range slices.Chunk(pairs, 2) {
		env.Set(pair[0], pair[1])
	}
	for _, v := range env {
		entries = append(entries, v.Name+"="+v.Value)
	}
	slices.Sort(entries)
	return entries, err
}
