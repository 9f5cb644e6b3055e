package supervisord

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/internal/process"
)

// The defaults of supervisord, and of scheduld too.
const (
	defaultLogSize = 50 * megabyte
	defaultLogKeep = 10
)

// A stream is where stdout or stderr goes. An empty path means scheduld's log.
type stream struct {
	key, path string
	maxSize   int64
	keep      int
}

func (s stream) isFile() bool { return s.path != "" && s.path != os.DevNull }

func (p *program) setLogFiles() {
	stdout, stderr := p.readStream("stdout"), p.readStream("stderr")
	if p.boolean("redirect_stderr", false) {
		p.set("redirect_stderr", true, "redirect_stderr")
		stderr = stdout
	}
	p.setUnless("", "log_file", stdout.path, stdout.key)
	p.setUnless(stdout.path, "error_log_file", stderr.path, stderr.key)
	switch {
	case stdout.isFile():
		p.setRotation(stdout)
		if stderr.isFile() && (stderr.maxSize != stdout.maxSize || stderr.keep != stdout.keep) {
			p.note(stderr.key, "is now rotated as stdout_logfile is: log_max_size and log_keep apply to both")
		}
	case stderr.isFile():
		p.setRotation(stderr)
	}
}

func (p *program) setRotation(s stream) {
	sizeKey, keepKey := s.key+"_maxbytes", s.key+"_backups"
	if s.maxSize == 0 {
		p.set("log_rotate", false, sizeKey)
		return
	}
	megabytes := (s.maxSize + megabyte - 1) / megabyte
	if s.maxSize%megabyte != 0 {
		p.note(sizeKey, "is rounded up to %dMB, as files are rotated at whole megabytes", megabytes)
	}
	if s.maxSize != defaultLogSize {
		p.set("log_max_size", strconv.FormatInt(megabytes, 10)+"MB", sizeKey)
	}
	if s.keep == 0 {
		p.note(keepKey, "is now 1, as scheduld keeps at least one old file")
	}
	p.setUnless(defaultLogKeep, "log_keep", max(s.keep, 1), keepKey)
}

var ownOutput = regexp.MustCompile(`^/dev/std(out|err)$|^/(dev|proc/(1|self))/fd/[12]$`)

func (p *program) readStream(name string) stream {
	key := name + "_logfile"
	s := stream{key: key, maxSize: p.size(key+"_maxbytes", defaultLogSize), keep: p.integer(key+"_backups", defaultLogKeep, 0, maxInteger)}
	const noSyslog, noEvents = "is left out: output goes to scheduld's log, and under systemd from there to the journal", "is left out, as there are no event listeners"
	if p.boolean(name+"_syslog", false) {
		p.note(name+"_syslog", noSyslog)
	}
	if p.boolean(name+"_events_enabled", false) {
		p.note(name+"_events_enabled", noEvents)
	}
	if p.size(name+"_capture_maxbytes", 0) > 0 {
		p.note(name+"_capture_maxbytes", noEvents)
	}

	o := p.take(key)
	if o == nil {
		return s
	}
	// supervisord expands the name twice.
	path := p.expand(o, p.fixVariables(o, p.expand(o, template(o.value)), anyHole))
	path = p.fixVariables(o, path, anyHole)
	switch keyword := strings.ToLower(string(path)); {
	case keyword == "none" || keyword == "off" || keyword == "":
		s.path = os.DevNull
	case keyword == "syslog":
		p.note(key, noSyslog)
	case keyword != "auto" && !ownOutput.MatchString(string(path)):
		s.path = p.numberFiles(o, p.fromDaemonFolder(o, template(expandHome(string(path)))))
	}
	return s
}

// numberFiles puts the instance's mark in a path. Padding or an offset carries
// over if it comes to the same digits before each instance's number: 08 is 0 and 8.
func (p *program) numberFiles(o *option, path template) string {
	return p.holes.replace(path, func(h hole, _ string) string {
		prefix := strings.TrimSuffix(h.render(0), "0")
		for _, instance := range []int{0, max(*p.count-1, 0)} {
			if h.render(instance) != prefix+strconv.Itoa(instance) {
				p.note(o.key, "is now numbered from 0, without padding: adjust what reads those files")
				return process.InstanceMark
			}
		}
		return prefix + process.InstanceMark
	})
}
