package supervisord

import (
	"slices"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/internal/process"
)

// A program is a [program:NAME] section on its way to a table.
type program struct {
	*reader
	daemon *daemon
	group  *group // nil if it is in none
	// ownPriority yields to its group's.
	ownPriority int
	table       *importers.Table
	// commented holds the options whose comments are in the table.
	commented map[*option]bool
}

// addProgram adds a process for each group that the program is in, as supervisord does.
func (c *converter) addProgram(s *section) {
	groups := c.groups[s]
	if groups == nil {
		groups = []*group{nil}
	}
	for _, g := range groups {
		if len(c.programs) == config.MaxProcesses {
			c.Stopf(s.at, "there are over %d programs: share them out among several daemons", config.MaxProcesses)
		}
		if c.Stopped() {
			return
		}
		p := &program{reader: c.newReader(s), daemon: c.daemonOf(s.file), group: g, commented: map[*option]bool{}}
		p.convertOptions(len(groups) > 1)
		c.programs = append(c.programs, p)
		c.Add(p.table)
		p.table = nil // it is written, and only the program's priority is still needed
	}
}

func (p *program) convertOptions(inSeveralGroups bool) {
	_, name := p.section.kind()
	p.names, p.env = map[string]string{"program_name": name, "group_name": name}, slices.Clone(p.daemon.env)
	if p.group != nil {
		p.names["group_name"] = p.group.name
	}
	priority := p.priority()
	p.ownPriority = priority
	if p.group != nil {
		priority = p.group.priority
	}
	if inSeveralGroups {
		name = p.group.name + "-" + name
	}
	if p.table = p.NewTable(p.section.at, "process", name); p.table.Name != name {
		p.Notef(p.section.at, "%s is now named %s, as names are unique and of letters, digits, _ and -", name, p.table.Name)
	}

	// supervisord reads these before the program's own variables and numbers exist.
	count := p.integer("numprocs", 1, 0, process.MaxCount)
	if p.instances += count; p.instances > config.MaxInstances {
		p.Stopf(p.section.at, "the programs have over %d processes together: lower their numprocs", config.MaxInstances)
	}
	p.first = p.integer("numprocs_start", 0, 0, maxInteger)
	user, umask := p.text("user", p.daemon.user), p.umask(p.daemon.umask)
	life := p.readLife()

	p.count = &count
	p.readEnvironment(1)
	p.setLaunch()
	p.setUnless("", "user", user, "user")
	p.setUnless("", "umask", umask, "umask")
	p.setUnless(1, "count", count, "numprocs")
	p.setUnless(defaultPriority, "priority", priority, "priority")
	p.setLife(life)
	p.setLogFiles()
	p.noteUnknown()

	environment := p.section.own("environment")
	for _, o := range p.section.options {
		if !p.commented[o] && o != environment {
			p.table.Comment(o.allComments()...)
		}
	}
	if environment != nil {
		p.table.Comment(environment.allComments()...)
	}
}

// set sets a key, below the comments of the option that it comes from.
func (p *program) set(key string, value any, from string) {
	if o := p.section.own(from); o != nil && !p.commented[o] {
		p.table.Comment(slices.Concat(o.comments, o.remarks)...)
		p.commented[o] = true
	}
	p.table.Set(key, value)
}

// setUnless leaves out a key whose value is scheduld's default.
func (p *program) setUnless(standard any, key string, value any, from string) {
	if value != standard {
		p.set(key, value, from)
	}
}
