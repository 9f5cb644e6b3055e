package importers

import (
	"slices"
	"strings"
)

// Env holds variables in the order in which they were first set.
type Env []Variable

// A Variable is an entry of an [Env]. Its name is not empty.
type Variable struct{ Name, Value string }

// Set adds a variable, or changes its value.
func (e *Env) Set(name, value string) {
	if i := e.index(name); i >= 0 {
		(*e)[i].Value = value
	} else {
		*e = append(*e, Variable{name, value})
	}
}

// Get returns a variable's value, and whether it is set.
func (e *Env) Get(name string) (string, bool) {
	if i := e.index(name); i >= 0 {
		return (*e)[i].Value, true
	}
	return "", false
}

func (e *Env) index(name string) int {
	return slices.IndexFunc(*e, func(v Variable) bool { return v.Name == name })
}

// Literal returns the env value that expands to text.
func Literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// SetVariable is [Env.Set] for a variable from a source, of which there may be too many.
func (r *Report) SetVariable(at Place, env *Env, name, value string) {
	if !r.Stopped() {
		env.Set(name, value)
	}
	if len(*env) > MaxVariables {
		r.Stopf(at, "sets over %d variables: move them to a file, and name that in env_file after the import", MaxVariables)
	}
}
