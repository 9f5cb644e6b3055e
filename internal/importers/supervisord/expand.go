package supervisord

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/scheduld/scheduld/internal/config"
)

// conversion is one of Python's %-format, or else a lone "%".
var conversion = regexp.MustCompile(`%%|%\(([^()]*)\)([-+ #0]*)([1-9]\d?)?(\.\d\d?)?([sdiuxXo])|%`)

// expand replaces %(name)s and its kin in text, which comes from o.
func (r *reader) expand(o *option, text template) template {
	if !r.spend(o, len(text)) {
		return ""
	}
	return template(conversion.ReplaceAllStringFunc(string(text), func(match string) string {
		switch {
		case r.Stopped():
			return ""
		case match == "%%":
			return "%"
		case match == "%":
			r.fail(o, "a %% starts no expansion such as %%(name)s: write %%%% for a plain one")
			return ""
		}
		parts := conversion.FindStringSubmatch(match)
		value := r.convert(o, parts[1], spec{flags: parts[2], width: parts[3], precision: parts[4], verb: parts[5]})
		if !r.spend(o, len(r.holes.render(value))) {
			return ""
		}
		return string(value)
	}))
}

// spend counts expanded text, which can be far more than the source, and reports whether to go on.
func (r *reader) spend(o *option, size int) bool {
	if r.expanded += size; r.expanded > config.MaxFileSize {
		r.Stopf(o.at, "%s: the values outgrow %d MiB here, once they are expanded: split the source, and import each part", o.key, config.MaxFileSize>>20)
	}
	return !r.Stopped()
}

// A spec is what stands between %(name) and the end of a conversion.
type spec struct{ flags, width, precision, verb string }

// forText returns the format of a string, for which Python heeds no flag but "-".
func (s spec) forText() string {
	if strings.Contains(s.flags, "-") {
		return "%-" + s.width + s.precision + "s"
	}
	return "%" + s.width + s.precision + "s"
}

func (s spec) forNumber() string {
	switch s.verb {
	case "s":
		s.precision = ""
		return strings.TrimSuffix(s.forText(), "s") + "d"
	case "i", "u":
		s.verb = "d"
	}
	return "%" + s.flags + s.width + s.precision + s.verb
}

func (r *reader) convert(o *option, name string, s spec) template {
	if name == "numprocs" && r.count != nil {
		return template(fmt.Sprintf(s.forNumber(), *r.count))
	}
	if name == "process_num" && r.count != nil {
		number := hole{format: s.forNumber(), first: r.first}
		if *r.count == 1 {
			return template(number.render(0))
		}
		return r.holes.add(number)
	}
	value := r.lookup(o, name)
	if s.verb != "s" {
		r.fail(o, "%s is text, not a number: write %%(%[1]s)s", name)
	}
	if s.forText() != "%s" {
		return template(fmt.Sprintf(s.forText(), r.fix(o, value)))
	}
	return value
}

func (r *reader) lookup(o *option, name string) template {
	variable, isVariable := strings.CutPrefix(name, "ENV_")
	if value, isSet := r.env.Get(variable); isVariable && isSet {
		return template(value)
	}
	switch value, isSet := os.LookupEnv(variable); {
	case isVariable && isSet && syntax.ValidName(variable):
		return r.holes.add(hole{variable: variable, value: value})
	case isVariable && isSet:
		return template(value)
	case isVariable:
		r.fail(o, "%%(%s)s needs a variable that is not set: import with %s=VALUE in the environment, as supervisord had it", name, variable)
	case name == "here":
		return template(o.here)
	case name == "host_node_name":
		host, _ := os.Hostname()
		r.Notef(o.at, "%%(host_node_name)s is written out as %s: change that for another host", host)
		return template(host)
	case r.names[name] != "":
		return template(r.names[name])
	default:
		r.fail(o, "supervisord has no %%(%s)s here: use here, host_node_name, ENV_NAME, program_name or group_name; or, in command, environment, directory and log files, process_num or numprocs", name)
	}
	return ""
}

// fixVariables fills the holes of the variables that which selects with their present values.
func (r *reader) fixVariables(o *option, t template, which func(hole) bool) template {
	return template(r.holes.replace(t, func(h hole, mark string) string {
		if h.isNumber() || !which(h) {
			return mark
		}
		r.Notef(o.at, "the present value of %s is written out, as it cannot stay a reference here: edit the result when it changes", h.variable)
		return h.value
	}))
}

func anyHole(hole) bool { return true }

// fix fills every hole, for where the configuration takes plain text only.
func (r *reader) fix(o *option, t template) string {
	if r.holes.has(t, hole.isNumber) {
		r.fail(o, "%%(process_num)s cannot be carried over in this place: write a section for each process")
	}
	return r.holes.render(r.fixVariables(o, t, anyHole))
}
