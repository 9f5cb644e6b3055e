package crontab

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	redirection = regexp.MustCompile(`\d?[<>]+&?\s*[^\s;&|]*`)
	// A subcommand is short, so that a token does not end up in a name, and from there in logs.
	subcommand = regexp.MustCompile(`^[A-Za-z][\w:-]{0,23}$`)
	// A wrapper's own arguments are options, numbers, variables and lock files.
	wrapperArgument = regexp.MustCompile(`^[-\d{!]|=|\.?lock$|^/dev/`)

	preludes = strings.Fields(`cd test [ [[ . source export set sleep umask ulimit if command for while fi done }`)
	wrappers = strings.Fields(`then else do exec env nice ionice nohup time timeout flock chronic cronic run-one sudo
		sh bash dash zsh php python node ruby perl bundle`)
)

// nameFor names a job after the program that does its work, and that program's subcommands.
func nameFor(command string) string {
	steps := strings.FieldsFunc(redirection.ReplaceAllString(command, " "), func(r rune) bool { return strings.ContainsRune(";&|()`", r) })
	fallback := ""
	for _, step := range steps {
		words := strings.FieldsFunc(step, func(r rune) bool { return strings.ContainsRune(blanks+`"'`, r) })
		for len(words) > 1 && isWrapping(words[0]) {
			words = words[1:]
		}
		if len(words) > 0 && !slices.Contains(preludes, words[0]) {
			return describe(words)
		} else if len(words) > 0 && fallback == "" {
			fallback = words[0]
		}
	}
	return fallback
}

func isWrapping(word string) bool {
	unversioned := strings.TrimRight(path.Base(word), "0123456789.")
	return slices.Contains(wrappers, unversioned) || wrapperArgument.MatchString(word)
}

func describe(words []string) string {
	const maxWords = 3
	program := path.Base(words[0])
	parts := []string{strings.TrimSuffix(program, path.Ext(strings.TrimPrefix(program, ".")))}
	for _, word := range words[1:min(len(words), maxWords)] {
		if !subcommand.MatchString(word) {
			break
		}
		parts = append(parts, word)
	}
	return strings.ToLower(strings.Join(parts, "-"))
}
