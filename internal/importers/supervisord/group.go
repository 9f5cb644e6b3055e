package supervisord

import (
	"slices"
	"strings"
)

// defaultPriority is that of supervisord, and of scheduld too.
const defaultPriority = 999

type group struct {
	name     string
	priority int
}

func (c *converter) readGroup(s *section) {
	r := c.newReader(s)
	_, name := s.kind()
	g := &group{name: name, priority: r.priority()}
	members := strings.FieldsFunc(r.text("programs", ""), func(r rune) bool { return strings.ContainsRune(spaces+",", r) })
	for _, member := range members {
		if program := c.find(s.file, "program:"+member); program != nil {
			c.groups[program] = append(c.groups[program], g)
		} else if c.find(s.file, "fcgi-program:"+member) == nil {
			r.fail(r.take("programs"), "there is no [program:%s]: name the file that holds it too", member)
		}
	}
	c.Notef(s.at, "the group %s has no name of its own any more: start and stop its processes by theirs", name)
	r.noteUnknown()
}

func (r *reader) priority() int {
	return r.integer("priority", defaultPriority, -maxInteger, maxInteger)
}

// noteOrder speaks of priorities within a group, if they put some program before another.
func (c *converter) noteOrder() {
	for _, p := range c.programs {
		isOrdered := func(other *program) bool { return other.group == p.group && other.ownPriority != p.ownPriority }
		if p.group != nil && slices.ContainsFunc(c.programs, isOrdered) {
			p.note("priority", "is now that of the group %s, whose processes start together: change it where one must come first", p.group.name)
		}
	}
}
