package supervisord

import (
	"strings"

	"github.com/scheduld/scheduld/internal/importers"
)

const daemonSection = "supervisord"

// A daemon is what programs inherit from [supervisord]. The values in env are templates.
type daemon struct {
	env              importers.Env
	user, dir, umask string
}

func (c *converter) daemonOf(file *ini) *daemon {
	s := c.find(file, daemonSection)
	if c.daemons[s] != nil {
		return c.daemons[s]
	}
	r := c.newReader(s)
	d := &daemon{user: r.text("user", "")}
	// supervisord changes its folder and umask only on its way to the background.
	if !r.boolean("nodaemon", false) {
		d.dir, d.umask = expandHome(r.text("directory", "")), r.umask("")
	}
	r.readEnvironment(2) // supervisord expands this one twice
	d.env, c.daemons[s] = r.env, d

	r.note("minfds", "is left out: raise the limit where scheduld is started, as with LimitNOFILE")
	r.note("minprocs", "is left out: raise the limit where scheduld is started, as with LimitNPROC")
	r.note("logfile", "is left out: scheduld logs to its stdout, for the journal or the container to keep")
	r.note("childlogdir", "is left out: a process without a log_file writes to scheduld's log")
	if s != nil {
		c.commentOnUnneeded(r.rest())
	}
	return d
}

func (c *converter) commentOnUnneeded(options []*option) {
	var keys []string
	for _, o := range options {
		keys = append(keys, o.key)
	}
	if keys != nil {
		c.Comment("# Left out, as they concern only supervisord itself: "+strings.Join(keys, ", ")+".", "")
	}
}
