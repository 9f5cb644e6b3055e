// Package supervisord turns supervisord's programs into processes that start
// as they do under supervisord 4.2.
package supervisord

import (
	"os"

	"github.com/scheduld/scheduld/internal/importers"
)

// Import converts supervisord files. It takes %(ENV_X)s from the environment,
// and reads the files that the sources include. Its error is a config.Problems.
func Import(sources []importers.Source) (importers.Result, error) {
	c := &converter{daemons: map[*section]*daemon{}, groups: map[*section][]*group{}}
	for _, source := range sources {
		c.load(source)
	}
	for _, file := range c.files {
		for _, s := range file.sections {
			if kind, _ := s.kind(); kind == "group:" && !c.Stopped() {
				c.readGroup(s)
			}
		}
	}
	for _, file := range c.files {
		for _, s := range file.sections {
			if !c.Stopped() {
				c.convertSection(s)
			}
		}
		c.Comment(file.closing...)
	}
	if len(c.programs) == 0 && len(sources) > 0 {
		c.Notef(importers.Place{File: sources[0].Name}, "it has no [program:NAME] sections")
	}
	c.noteOrder()
	return c.Finish()
}

type converter struct {
	importers.Draft
	files []*ini
	seen  []os.FileInfo
	quota importers.Quota
	holes holes
	// expanded counts the bytes of all values, each time that they are used.
	expanded int
	// daemons holds what each [supervisord] hands down, and groups those that each program is in.
	daemons   map[*section]*daemon
	groups    map[*section][]*group
	programs  []*program
	instances int
}

// find looks for a section in file, and then in the other sources, of which it may be a fragment.
func (c *converter) find(file *ini, name string) *section {
	for _, f := range append([]*ini{file}, c.files...) {
		if s := f.byName[name]; s != nil {
			return s
		}
	}
	return nil
}

func (c *converter) convertSection(s *section) {
	c.Comment(s.comments...)
	kind, name := s.kind()
	switch kind {
	case "program:":
		c.addProgram(s)
		return
	case daemonSection:
		c.daemonOf(s.file)
	case "group:", includeSection, defaultSection:
	case "supervisorctl", "unix_http_server", "rpcinterface:":
		c.Comment("# [" + s.name + "] is not needed: scheduld has a control socket of its own.")
	case "inet_http_server":
		c.Notef(s.at, "[%s] is left out, and with it XML-RPC: for a status page, add a [web] table", s.name)
	case "eventlistener:":
		c.Notef(s.at, "the event listener %s is left out: use on_failure for alerts, max_memory for memmon, and health for httpok", name)
	case "fcgi-program:":
		c.Notef(s.at, "the FastCGI program %s is left out, as scheduld opens no socket for it: add a process that runs it through spawn-fcgi -n", name)
	default:
		c.Notef(s.at, "[%s] is left out, as supervisord itself does not read it", s.name)
	}
	for _, o := range s.options {
		c.Comment(o.allComments()...)
	}
	c.Comment("")
}
