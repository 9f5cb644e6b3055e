// Package crontab turns crontabs into jobs that behave as they do under Debian's cron.
package crontab

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/scheduler"
	"github.com/scheduld/scheduld/supervisor"
)

// Options say whose jobs a crontab holds, which its text does not.
type Options struct {
	// System says that each line names its user, as in /etc/crontab.
	System bool
	// User owns the crontabs. Default: the user after whom a file in cron's
	// spool is named, or else the current one.
	User string
}

// passedOver matches backups, and files that were switched off by renaming them.
var passedOver = regexp.MustCompile(`^/etc/cron\.d/[^/]*[^\w/-][^/]*$`)

// Import converts crontabs. Its error is a config.Problems.
func Import(sources []importers.Source, opts Options) (importers.Result, error) {
	var draft importers.Draft
	host := newHost()
	for _, source := range sources {
		if draft.RefuseAs(source, importers.Supervisord, importers.Scheduld) {
			continue
		}
		if passedOver.MatchString(source.Path) {
			draft.Notef(importers.Place{File: source.Name}, "is left out, as Debian's cron reads only names of letters, digits, _ and - there: to import it anyway, pass it on stdin")
			continue
		}
		c := converter{Draft: &draft, Options: opts, host: host, source: source, owner: cmp.Or(opts.User, ownerOf(source))}
		c.convert()
	}
	return draft.Finish()
}

// A converter reads one crontab from top to bottom, as a variable applies to later jobs only.
type converter struct {
	*importers.Draft
	Options
	host   *host
	source importers.Source
	owner  string
	env    importers.Env
	jobs   int // so far
}

const blanks = " \t"

var variableLine = regexp.MustCompile(`^(?:"([^"=]+)"|'([^'=]+)'|([^\s="']+))[ \t]*=(.*)$`)

func (c *converter) convert() {
	c.env = importers.Env{{Name: "PATH", Value: "/usr/bin:/bin"}, {Name: "SHELL", Value: supervisor.DefaultShell}}
	c.Comment("")
	for at, line := range c.source.Lines() {
		if c.Stopped() {
			return
		}
		line = strings.TrimLeft(line, blanks)
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			c.Comment(trimmed)
		} else if match := variableLine.FindStringSubmatch(line); match != nil {
			c.setVariable(at, match[1]+match[2]+match[3], unquote(match[4]))
		} else {
			c.addJob(at, line)
			c.jobs++
		}
	}
	if c.jobs == 0 {
		c.Notef(importers.Place{File: c.source.Name}, "it has no jobs")
	}
}

// unquote is all that cron does to a value: it knows no escapes, comments or $NAME.
func unquote(value string) string {
	value = strings.Trim(value, blanks)
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return value[1:last]
	}
	return value
}

func (c *converter) setVariable(at importers.Place, name, value string) {
	switch {
	case name == "LOGNAME":
		c.Notef(at, "LOGNAME is left out, as cron always sets it to the job's user")
		return
	case value == "":
	case name == "MAILTO":
		c.Notef(at, "MAILTO: no mail is sent, and output goes to the log: to hear of failures, name a job in on_failure")
	case name == "RANDOM_DELAY":
		c.Notef(at, `RANDOM_DELAY delays nothing, as in Debian's cron: for a delay, give the jobs a jitter such as "5m"`)
	case name == "CRON_TZ":
		if _, err := scheduler.LoadZone(value); err != nil {
			c.Failf(at, "CRON_TZ: %v", err)
		}
	}
	c.SetVariable(at, &c.env, name, value)
}

func (c *converter) addJob(at importers.Place, line string) {
	fields, rest := cutSchedule(c.trimLogPrefix(at, line))
	if fields == nil {
		c.Failf(at, "is not a line of a crontab: write five time fields and a command, or NAME=value, or # and a comment")
		return
	}
	user, rest, ok := c.cutUser(at, rest)
	if !ok {
		return
	}
	if rest, ok = c.trimOptions(at, rest); !ok {
		return
	}
	command, stdin, cut := cutStdin(rest)
	if strings.TrimSpace(command) == "" {
		c.Failf(at, "has no command: add one, or remove the line")
		return
	}

	job := c.NewTable(at, "job", nameFor(command))
	c.resolveRandomRanges(at, fields, line)
	c.setSchedule(at, job, fields)
	job.Set("command", command)
	if stdin != "" {
		job.Set("stdin", stdin)
	}
	if cut {
		c.Notef(at, `cron ends the command at the first %% and sends the rest to its stdin, and so does the job: if a plain %% was meant, write \%% and import again`)
	}
	if shell, _ := c.env.Get("SHELL"); shell != supervisor.DefaultShell {
		job.Set("shell", shell)
	}
	job.Set("user", user)
	job.Set("dir", c.folder(at, user))
	job.Set("overlap", "allow")
	for _, v := range c.env {
		job.Env = append(job.Env, importers.Variable{Name: v.Name, Value: importers.Literal(v.Value)})
	}
	c.Add(job)
}

// cutWord returns the first word, and what follows the blanks after it.
func cutWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, blanks); i >= 0 {
		return text[:i], strings.TrimLeft(text[i:], blanks)
	}
	return text, ""
}
