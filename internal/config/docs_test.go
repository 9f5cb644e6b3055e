package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/scheduld/scheduld/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the tables of keys in docs/configuration.md")

var codeInDocs = regexp.MustCompile(`\$\{NAME\}|\{[a-z]+\}|"[^"]*"|\b[a-z]+(_[a-z]+)+\b|[a-z.]*/[a-z*./]+[a-z]`)

func keyTables() string {
	var text strings.Builder
	for _, table := range []struct {
		title string
		keys  any
	}{
		{"Top level", fileKeys{}},
		{"`[job.NAME]`\n\nAt most one schedule, and exactly one action. See [jobs](jobs.md).", jobKeys{}},
		{"`http` of a job", httpKeys{}},
		{"`[job.NAME.batch]`\n\nSee [batches](batches.md).", batchKeys{}},
		{"`tables` of a batch", tableKeys{}},
		{"`[pool.NAME]`\n\nSee [pools](pools.md).", poolKeys{}},
		{"`[process.NAME]`\n\nSee [processes](processes.md).", processKeys{}},
		{"`ready` and `health` of a process", probeKeys{}},
		{"`[cluster]`\n\nSee [several hosts](cluster.md).", clusterKeys{}},
		{"`[web]`\n\nSee [the page and metrics](web.md).", webKeys{}},
	} {
		fmt.Fprintf(&text, "\n## %s\n\n| Key | Default | |\n|---|---|---|\n", table.title)
		shape := shapeOf(reflect.TypeOf(table.keys))
		for _, key := range shape.keys {
			tag := shape.fields[key].Tag
			fallback, doc := strings.ReplaceAll(tag.Get("default"), "'", `"`), codeInDocs.ReplaceAllString(tag.Get("doc"), "`$0`")
			if fallback != "" {
				fallback = "`" + fallback + "`"
			}
			if allowed := tag.Get("enum"); allowed != "" {
				doc += " One of `" + strings.ReplaceAll(allowed, " ", "`, `") + "`."
			}
			fmt.Fprintf(&text, "| `%s` | %s | %s |\n", key, fallback, doc)
		}
	}
	return text.String()
}

func TestReferenceListsEveryKey(t *testing.T) {
	const path, mark = "../../docs/configuration.md", "-update -->\n"
	prose, tables, _ := strings.Cut(string(testkit.Must(os.ReadFile(path))), mark)
	if *update {
		if tables = keyTables(); os.WriteFile(path, []byte(prose+mark+tables), 0o644) != nil {
			t.Fatal("cannot write", path)
		}
	}
	if tables != keyTables() {
		t.Error("docs/configuration.md is out of date: run go test ./internal/config -update")
	}
	var walk func(key string, s schema)
	walk = func(key string, s schema) {
		if s["description"] != nil && !strings.Contains(tables, "| `"+key+"` |") {
			t.Errorf("no table has the key %s", key)
		}
		for key, part := range s {
			if nested, ok := part.(schema); ok {
				walk(key, nested)
			}
		}
	}
	walk("", Schema())
}

func asJSON(v any) any {
	return testkit.Must(jsonschema.UnmarshalJSON(bytes.NewReader(testkit.Must(json.Marshal(v)))))
}

func againstSchema(t *testing.T) func(text string) error {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", asJSON(Schema())); err != nil {
		t.Fatal(err)
	}
	compiled := compiler.MustCompile("schema.json")
	return func(text string) error {
		var parsed map[string]any
		if err := toml.Unmarshal([]byte(text), &parsed); err != nil {
			return err
		}
		return compiled.Validate(asJSON(parsed))
	}
}

func TestSchemaRefusesWhatLoadingDoes(t *testing.T) {
	validate := againstSchema(t)
	for _, keys := range []string{"comand = 'x'", "count = -1", "stop_timeout = '5'", "restart = 'maybe'", "ready = { url = 'x' }", "needs = [1]", "max_memory = '5'"} {
		text := "[process.a]\ncommand = 'x'\n" + keys
		if _, err := Load(write(t, t.TempDir(), "main.toml", text)); err == nil || validate(text) == nil {
			t.Errorf("%s: loading says %v, the schema %v", keys, err, validate(text))
		}
	}
}

// A block may refer to a job, a process or a pool that it does not show.
func TestConfigurationsInTheDocsAreValid(t *testing.T) {
	validate, blocks := againstSchema(t), regexp.MustCompile("(?s)```toml\n(.*?)```")
	for _, path := range append(testkit.Must(filepath.Glob("../../docs/*.md")), "../../README.md") {
		dir := t.TempDir()
		for i, block := range blocks.FindAllStringSubmatch(string(testkit.Must(os.ReadFile(path))), -1) {
			_, err := LoadSchedules(write(t, dir, fmt.Sprint(i, "/main.toml"), block[1]))
			problems, _ := errors.AsType[Problems](err)
			problems = slices.DeleteFunc(problems, func(p Problem) bool { return strings.HasPrefix(p.Message, "there is no ") })
			if err := errors.Join(problems.orNil(), validate(block[1])); err != nil {
				t.Errorf("%s:\n%s\n%v", path, block[1], err)
			}
		}
	}
}
