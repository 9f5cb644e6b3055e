package supervisord

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/internal/importers"
)

// A reader reads the options of a section, which may be nil, as supervisord's types.
type reader struct {
	*converter
	section *section
	taken   map[*option]bool
	// failed holds the options that have had an error, as any further one would follow from that.
	failed map[*option]bool

	// These are what expansions draw on. The values in env are templates, and
	// count is nil until process_num and numprocs can be used.
	names map[string]string
	env   importers.Env
	count *int
	first int
}

func (c *converter) newReader(s *section) *reader {
	return &reader{converter: c, section: s, taken: map[*option]bool{}, failed: map[*option]bool{}}
}

// take returns an option, or nil, and marks it as dealt with.
func (r *reader) take(key string) *option {
	o := r.section.option(key)
	r.taken[o] = true
	return o
}

// rest returns the section's options that nothing has taken.
func (r *reader) rest() []*option {
	return slices.DeleteFunc(slices.Clone(r.section.options), func(o *option) bool { return r.taken[o] })
}

func (r *reader) fail(o *option, format string, args ...any) {
	if !r.failed[o] {
		r.failed[o] = true
		r.Failf(o.at, "%s: %s", o.key, fmt.Sprintf(format, args...))
	}
}

// note says something about an option, if it is there.
func (r *reader) note(key, format string, args ...any) {
	if o := r.take(key); o != nil {
		r.Notef(o.at, "%s %s", key, fmt.Sprintf(format, args...))
	}
}

// parse returns an option's value, or the fallback if it is absent or bad. What it must be is for the error.
func parse[T any](r *reader, key string, fallback T, mustBe string, convert func(string) (T, bool)) T {
	o := r.take(key)
	if o == nil {
		return fallback
	}
	value, ok := convert(r.fix(o, r.expand(o, template(o.value))))
	if !ok {
		r.fail(o, "must be %s", mustBe)
		return fallback
	}
	return value
}

func (r *reader) text(key, fallback string) string {
	return parse(r, key, fallback, "text", func(text string) (string, bool) { return text, true })
}

func (r *reader) boolean(key string, fallback bool) bool {
	return parse(r, key, fallback, "true or false", parseBoolean)
}

func parseBoolean(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// maxInteger keeps seconds within what a duration can hold.
const maxInteger = 1<<31 - 1

func (r *reader) integer(key string, fallback, least, most int) int {
	return parse(r, key, fallback, fmt.Sprintf("a whole number from %d to %d", least, most), func(text string) (int, bool) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		return n, err == nil && n >= least && n <= most
	})
}

func (r *reader) umask(fallback string) string {
	return parse(r, "umask", fallback, "an octal number, such as 022", func(text string) (string, bool) {
		mask, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 12)
		return fmt.Sprintf("%03o", mask&0o777), err == nil
	})
}

const megabyte = 1 << 20

func (r *reader) size(key string, fallback int64) int64 {
	return parse(r, key, fallback, "a size, such as 50MB", func(text string) (int64, bool) {
		text, unit := strings.ToLower(text), int64(1)
		for suffix, bytes := range map[string]int64{"kb": 1 << 10, "mb": megabyte, "gb": 1 << 30} {
			if strings.HasSuffix(text, suffix) {
				unit = bytes
			}
		}
		if unit > 1 {
			text = text[:len(text)-2]
		}
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		return n * unit, err == nil && n >= 0 && n <= 1<<50/unit
	})
}

// readEnvironment adds the section's variables to those that it inherits.
func (r *reader) readEnvironment(expansions int) {
	for pair := range slices.Chunk(r.split("environment", expansions, splitEnvironment), 2) {
		if name := r.fix(r.take("environment"), pair[0]); name != "" {
			r.SetVariable(r.take("environment").at, &r.env, name, string(pair[1]))
		}
	}
}

func (r *reader) noteUnknown() {
	for _, o := range r.rest() {
		r.note(o.key, "is left out, as supervisord does not read it in this section either")
	}
}
