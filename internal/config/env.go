package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// variables are the values of ${NAME}. The environment comes before them, so
// that one run can override a file.
type variables map[string]string

type lookupFunc func(name string) (value string, isSet bool)

var (
	// reference also matches the shell's other forms, which must not pass for plain text.
	// It matches an unclosed one as well, or each of those would be searched to the end.
	reference      = regexp.MustCompile(`\$\$\{|\$\{ *[A-Za-z_][^}]*\}?`)
	knownReference = regexp.MustCompile(`^\$\{\w+(:-([^$]|\$+[^${])*\$*)?\}$`)

	errUnset     = errors.New("is not set")
	errReference = errors.New("has a ${…} that is neither ${NAME} nor ${NAME:-text}: write one of those, or $${ for a plain ${")
	errTooLong   = fmt.Errorf("is longer than %d MiB with its variables expanded: pass a file's name", maxEnvSize>>20)
)

// expand replaces ${NAME} and ${NAME:-fallback}, and "$${" by "${".
// Its error ends with ifUnset if a name is not set.
func expand(text string, lookup lookupFunc, ifUnset string) (_ string, err error) {
	if len(text) > maxEnvSize {
		return "", errTooLong
	}
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var unset []string
	length := len(text)
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		switch {
		case match == "$${" || !strings.HasSuffix(match, "}"):
			return strings.ReplaceAll(match, "$${", "${")
		case !knownReference.MatchString(match):
			err = errReference
			return ""
		}
		name, fallback, hasFallback := strings.Cut(match[2:len(match)-1], ":-")
		value, isSet := lookup(name)
		if hasFallback && value == "" {
			value = fallback
		} else if !isSet {
			unset = append(unset, name)
		}
		if length += len(value) - len(match); length > maxEnvSize {
			err = errTooLong
			return ""
		}
		return value
	})
	if err == nil && unset != nil {
		err = fmt.Errorf("%s %w: %s", strings.Join(unset, ", "), errUnset, ifUnset)
	}
	return text, err
}

func (v variables) lookup(name string) (string, bool) {
	if value, ok := os.LookupEnv(name); ok {
		return value, true
	}
	value, ok := v[name]
	return value, ok
}

func (l *loader) expand(n node, text string) string { return l.expandWith(n, text, l.variables.lookup) }

func (l *loader) expandWith(n node, text string, lookup lookupFunc) string {
	text, err := expand(text, lookup, "set it in the environment, or in the top-level env_file")
	if err != nil {
		n.report(errors.Is(err, errUnset), err.Error())
	}
	l.spendText(len(text))
	return text
}

// over returns a lookup that asks v first.
func (v variables) over(outer lookupFunc) lookupFunc {
	return func(name string) (string, bool) {
		if value, ok := v[name]; ok {
			return value, true
		}
		return outer(name)
	}
}

// pairs returns NAME=value for each, sorted.
func (v variables) pairs() (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		pairs = append(pairs, name+"="+v[name])
	}
	return pairs
}
