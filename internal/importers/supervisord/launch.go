package supervisord

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/supervisor"
)

// setLaunch sets command, dir and env. Whatever in them differs between
// instances, or is a variable outside env, is left to a shell that then execs.
func (p *program) setLaunch() {
	words := p.split("command", 1, splitCommand)
	dir := p.readDirectory(words)
	p.setSupervisorVariables(words)
	if o := p.take("command"); o == nil {
		p.Failf(p.section.at, "[%s] has no command: add a line command=PROGRAM", p.section.name)
		return
	} else if len(words) == 0 || strings.TrimSpace(p.holes.render(words[0])) == "" {
		p.fail(o, "names no program: add one")
		return
	}

	var late importers.Env
	for _, v := range p.env {
		if value, ok := p.envValue(template(v.Value)); ok {
			p.table.Env.Set(v.Name, value)
		} else {
			late = append(late, v)
		}
	}
	if late == nil && dir.isFixed() && !slices.ContainsFunc(words, func(word template) bool { return !word.isFixed() }) {
		p.set("command", fixedCommand(words), "command")
	} else {
		p.set("command", p.script(words, dir, late), "command")
	}
	if dir.isFixed() {
		p.setUnless("", "dir", string(dir), "directory")
	}
}

func (p *program) readDirectory(words []template) template {
	o := p.take("directory")
	if o != nil && o.value != "" {
		return p.fromDaemonFolder(o, p.fixVariables(o, p.expand(o, template(o.value)), anyHole))
	}
	if p.daemon.dir == "" && p.mayNeedFolder(words) {
		p.Notef(p.section.at, "without a directory, the program ran where supervisord was started, and now runs in the configuration's folder: set dir if it uses relative paths")
	}
	return template(p.daemon.dir)
}

// mayNeedFolder is false for a command whose program, and first operand if it has one, are found from any folder.
func (p *program) mayNeedFolder(words []template) bool {
	for i, word := range words {
		switch text := p.holes.render(word); {
		case i == 0 && strings.Contains(text, "/") && !filepath.IsAbs(text):
			return true
		case i > 0 && !strings.HasPrefix(text, "-") && strings.Trim(text, "0123456789") != "":
			return !filepath.IsAbs(text)
		}
	}
	return false
}

// fromDaemonFolder resolves a path that is relative to where supervisord runs.
func (p *program) fromDaemonFolder(o *option, path template) template {
	switch {
	case filepath.IsAbs(string(path)):
		return path
	case p.daemon.dir == "":
		p.note(o.key, "was relative to where supervisord was started, and now is to the configuration's folder: make it absolute if they differ")
	}
	return template(strings.TrimSuffix(cmp.Or(p.daemon.dir, "."), "/")) + "/" + template(strings.TrimPrefix(string(path), "./"))
}

// expandHome resolves ~ and ~user, as supervisord does for log files and its own directory.
func expandHome(path string) string {
	first, _, _ := strings.Cut(path, "/")
	name, hasTilde := strings.CutPrefix(first, "~")
	if !hasTilde && !strings.HasPrefix(path, "$") {
		return path
	}
	if home, err := os.UserHomeDir(); err == nil && name == "" {
		return home + path[len(first):]
	}
	if account, err := user.Lookup(name); err == nil {
		return account.HomeDir + path[len(first):]
	}
	return "./" + path // the configuration refuses a path that starts with ~ or $
}

var usualProcessName = regexp.MustCompile(`^%\(program_name\)s([_-]?%\(process_num\)\d*[sd])?$`)

// setSupervisorVariables keeps those of supervisord's own variables that the command speaks of.
func (p *program) setSupervisorVariables(words []template) {
	name := template(p.names["program_name"])
	if o := p.take("process_name"); o != nil {
		if name = p.expand(o, template(o.value)); !usualProcessName.MatchString(o.value) {
			p.note(o.key, "is left out: instances are named NAME/0, NAME/1 and so on")
		}
	}
	for _, v := range []importers.Variable{
		{Name: "SUPERVISOR_ENABLED", Value: "1"},
		{Name: "SUPERVISOR_GROUP_NAME", Value: p.names["group_name"]},
		{Name: "SUPERVISOR_PROCESS_NAME", Value: string(name)},
	} {
		_, isSet := p.env.Get(v.Name)
		if !isSet && slices.ContainsFunc(words, func(word template) bool { return strings.Contains(string(word), v.Name) }) {
			p.env.Set(v.Name, v.Value)
		}
	}
	p.note("serverurl", "is left out: there is no XML-RPC server to call")
}

// envValue returns a value for env, which knows no instance, and no "$" right before a reference.
func (p *program) envValue(t template) (value string, ok bool) {
	if p.holes.has(t, hole.isNumber) || strings.Contains(string(t), "$\x00") {
		return "", false
	}
	return p.holes.replace(template(importers.Literal(string(t))), func(h hole, _ string) string { return "${" + h.variable + "}" }), true
}

// fixedCommand returns a string where that means the same as the array, since it reads better.
func fixedCommand(words []template) any {
	args := make([]string, len(words))
	for i, word := range words {
		args[i] = string(word)
	}
	if line := strings.Join(args, " "); slices.Equal(supervisor.ShellArgs(line, ""), args) {
		return line
	}
	return args
}

func (p *program) script(words []template, dir template, late importers.Env) string {
	var script, oddlyNamed []string
	if !dir.isFixed() {
		script = append(script, "cd", p.shellWord(dir), "&&")
	}
	for _, v := range p.env {
		if _, isLate := late.Get(v.Name); !syntax.ValidName(v.Name) {
			// The shell can neither set such a variable nor be trusted to pass it on.
			oddlyNamed = append(oddlyNamed, p.shellWord(template(v.Name+"="+v.Value)))
		} else if isLate {
			script = append(script, v.Name+"="+p.shellWord(template(v.Value)))
		}
	}
	if script = append(script, "exec"); oddlyNamed != nil {
		script = slices.Concat(script, []string{"/usr/bin/env", "--"}, oddlyNamed)
	}
	for _, word := range words {
		script = append(script, p.shellWord(word))
	}
	return strings.Join(script, " ")
}

var (
	plainWord      = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
)

// shellWord uses double quotes, as only those can hold the holes.
func (p *program) shellWord(t template) string {
	if plainWord.MatchString(string(t)) {
		return string(t)
	}
	return `"` + p.holes.replace(template(inDoubleQuotes.Replace(string(t))), func(h hole, _ string) string {
		if h.isNumber() {
			return shellNumber(h)
		}
		return "${" + p.handDown(h.variable) + "}"
	}) + `"`
}

func shellNumber(h hole) string {
	number := "${SCHEDULD_INSTANCE}"
	if h.first != 0 {
		number = fmt.Sprintf("$((SCHEDULD_INSTANCE + %d))", h.first)
	}
	switch {
	case h.format == "%d":
		return number
	case plainWord.MatchString(h.format):
		return "$(printf " + h.format + " " + number + ")"
	}
	return `$(printf "` + h.format + `" ` + number + ")"
}

// handDown names a variable of the daemon in env, so that the shell has it and
// a load without it fails. It returns the name that the shell knows it by.
func (p *program) handDown(variable string) string {
	name, reference := variable, "${"+variable+"}"
	for {
		_, programSetsIt := p.env.Get(name)
		if value, inTable := p.table.Env.Get(name); value == reference || !inTable && !programSetsIt {
			p.table.Env.Set(name, reference)
			return name
		}
		name = "SCHEDULD_ENV_" + name
	}
}
