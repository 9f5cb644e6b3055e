package config

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
)

// A dialectConflict is env file syntax on which scheduld, phpdotenv and python-dotenv disagree.
// Its message never includes the value, which may be a secret.
type dialectConflict struct {
	pattern *regexp.Regexp
	err     error
}

func newDialectConflict(pattern, message string) dialectConflict {
	return dialectConflict{regexp.MustCompile(pattern), errors.New(message)}
}

// These conflicts are errors.
var (
	unquotedErrors = []dialectConflict{
		newDialectConflict(`#`, `has an unquoted #, which starts a comment in phpdotenv but not in python-dotenv: put the value in quotes, or a space before a comment`),
		newDialectConflict(`^[\pZ\f\x{85}]|[\pZ\f\x{85}]$`, `starts or ends with whitespace such as a no-break space, which python-dotenv trims and phpdotenv does not: remove it, or put the value in quotes`),
		newDialectConflict(`^[^"]*="[^"]*$`, `has an unclosed =", which starts a multiline value in phpdotenv: put the value in double quotes, and write \" inside them`),
	}
	referenceErrors = []dialectConflict{
		newDialectConflict(`(?:^|[^$])\$\{ *(?:[^A-Za-z_ :}][^:}]*)?\}`, `has a ${…} without a variable name, which python-dotenv removes and phpdotenv keeps: write ${NAME}, or put the value in 'single quotes'`),
	}
)

// These conflicts are warnings, because the manual defines the meaning of the syntax.
var (
	quotedWarnings = []dialectConflict{
		newDialectConflict(`(?s)^'.*\$\{[^}]*\}`, `python-dotenv expands ${…} in single quotes, and scheduld does not: to expand it, use double quotes; to keep it, load the file with interpolate=False`),
		newDialectConflict(`(?s)^'.*\\\\`, `python-dotenv reads \\ in single quotes as one backslash, and scheduld as two: use double quotes, and write \\ for each backslash`),
		newDialectConflict(`(?s)^"(?:[^\\]|\\.)*\\\$`, `python-dotenv keeps the backslash of \$, and scheduld removes it: write $ alone, or use single quotes`),
		newDialectConflict(`(?s)^"(?:[^\\]|\\.)*\\[u/]`, `python-dotenv and phpdotenv do not decode \u or \/, and scheduld does: write the character itself`),
		newDialectConflict(`\\['"]$`, `python-dotenv reads the final backslash as escaping the closing quote, and scheduld does not: remove the backslash or the quotes`),
		newDialectConflict(`\r`, `python-dotenv and phpdotenv read a carriage return as a newline, and scheduld keeps it: write \r or \n in double quotes`),
	}
	unquotedWarnings = []dialectConflict{
		newDialectConflict(`^[ \t]+#`, `python-dotenv reads the comment as the value, and scheduld reads an empty value: write "" before the comment`),
	}
	referenceWarnings = []dialectConflict{
		newDialectConflict(`\$\$\{[^}]*\}`, `python-dotenv and phpdotenv read $${NAME} as $ and the value of NAME, and scheduld as the text ${NAME}: for their result, move the $ into a variable`),
		newDialectConflict(`\$\{\w+:-[^}]*\}`, `phpdotenv does not expand ${NAME:-text}, and scheduld does: if PHP reads this file, write ${NAME} or the value`),
	}
)

// findDialectConflict returns the error of the first conflict that matches text, or nil.
func findDialectConflict(conflicts []dialectConflict, text string) error {
	for _, conflict := range conflicts {
		if conflict.pattern.MatchString(text) {
			return conflict.err
		}
	}
	return nil
}

// findDialectWarning takes the arguments of [envValue], and its unexpanded value.
func findDialectWarning(whole, quoted, value string) error {
	switch {
	case quoted == "":
		return cmp.Or(findDialectConflict(unquotedWarnings, whole), findDialectConflict(referenceWarnings, value))
	case quoted[0] == '\'':
		return findDialectConflict(quotedWarnings, quoted)
	}
	return cmp.Or(findDialectConflict(quotedWarnings, quoted), findDialectConflict(referenceWarnings, value))
}

var escapedSingleQuote = regexp.MustCompile(`^[ \t]*` + envName + `=[ \t]*'[^']*\\'`)

// diagnoseEnvLine returns the error entry for text, a line that envLine does not match.
func diagnoseEnvLine(line int, text string) envEntry {
	if match := escapedSingleQuote.FindStringSubmatch(text); match != nil {
		return envEntry{line: line, name: match[1], err: errors.New(`has \' in single quotes, which python-dotenv unescapes and phpdotenv rejects: use double quotes, and write ' without the backslash`)}
	}
	return envEntry{line: line, err: errors.New("is not NAME=value: add the =, or close the quote, or start a comment with #")}
}

func collectEnvWarnings(path string, entries []envEntry) (warnings []Warning) {
	for _, entry := range entries {
		if entry.warning != nil {
			problem := Problem{File: path, Line: entry.line, Key: entry.name, Message: entry.warning.Error()}
			warnings = append(warnings, Warning{Err: Problems{problem}})
		}
	}
	return warnings
}

// ListEnvFileWarnings names, by file and line, the valid values of env files
// that phpdotenv or python-dotenv reads differently.
func (c *Config) ListEnvFileWarnings() (warnings []Warning) {
	for _, path := range slices.Sorted(maps.Keys(c.files)) {
		warnings = append(warnings, c.files[path].envWarnings...)
	}
	return warnings
}
