package config

import (
	"cmp"
	"fmt"
	"regexp"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func checkName(n node, name string) (ok bool) {
	if ok = len(name) <= maxNameLength && validName.MatchString(name); !ok {
		n.failf("is not a name: use up to %d letters, digits, _ and -", maxNameLength)
	}
	return ok
}

// names are the tables of one kind.
type names struct {
	kind   string
	limit  int
	tables map[string]node
	sorted []string
}

// add takes the tables whose names are free, here and in rival.
func (ns *names) add(tables []node, rival *names) {
	if ns.tables == nil {
		ns.tables = map[string]node{}
	}
	for _, table := range tables {
		other, taken := ns.tables[table.name()]
		if !taken && rival != nil {
			other, taken = rival.tables[table.name()]
		}
		if taken {
			table.failf("the name is taken by %s at %s:%d: rename one of the two", other.key(), other.doc.path, other.line)
			continue
		}
		if len(ns.sorted) == ns.limit {
			table.doc.stopf("it has over %d [%s.NAME] tables: share them out among several daemons", ns.limit, ns.kind)
			return
		}
		ns.tables[table.name()], ns.sorted = table, append(ns.sorted, table.name())
	}
}

// find returns the table that n refers to by name.
func (l *loader) find(ns *names, n node, name string) (node, bool) {
	table, ok := ns.tables[name]
	if !ok && !l.incomplete && !l.stopped {
		n.failf("there is no %s named %q%s", ns.kind, name, cmp.Or(Suggest(name, ns.sorted), fmt.Sprintf(": add a [%s.%s] table", ns.kind, name)))
	}
	return table, ok
}
