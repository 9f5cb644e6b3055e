package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

// readEnvFiles adds to vars those of the files that n names. A later file wins.
func (l *loader) readEnvFiles(n node, paths []string, vars variables, lookup lookupFunc) {
	for i, path := range paths {
		path = n.item(i).resolve(path)
		if _, parsed := l.envFiles[path]; !parsed {
			file, err := l.read(path, maxEnvSize)
			if err != nil {
				n.item(i).lackf("cannot read %s: %v", path, err)
				continue
			}
			l.envFiles[path] = parseEnv(file.text)
			file.envWarnings = collectEnvWarnings(path, l.envFiles[path])
			l.config.files[path] = file
		}
		for _, entry := range l.envFiles[path] {
			value, err := entry.resolve(lookup)
			if err != nil {
				l.add(Problem{File: path, Line: entry.line, Key: entry.name, Message: err.Error(), lack: errors.Is(err, errUnset), table: n.owner()})
			}
			const overhead = 32 // of a string and its place in a list
			if !l.spendText(overhead + len(entry.name) + max(len(entry.value), len(value))) {
				return
			}
			if entry.name != "" {
				vars[entry.name] = value
			}
		}
	}
}

// plainDollar stands for a \$ until variables are expanded. No value can hold a NUL.
const plainDollar = "\x00"

// An envEntry is a NAME=value of an env file, or a line that fails to be one.
type envEntry struct {
	line        int
	name, value string
	expands     bool
	err         error
	// warning describes how phpdotenv or python-dotenv reads a valid value differently.
	warning error
}

func (e envEntry) resolve(lookup lookupFunc) (string, error) {
	if !e.expands {
		return e.value, e.err
	}
	value, err := expand(e.value, lookup, "set it above, or put the value in 'single quotes'")
	return strings.ReplaceAll(value, plainDollar, "$"), err
}

const (
	envName     = `(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*`
	envComment  = `#[^\r\n]*`
	envQuoted   = `[ \t]*('[^']*'|"(?:[^"\\]|\\(?s:.))*")[ \t]*(?:` + envComment + `)?`
	envUnquoted = `[ \t]*(?:[^'" \t\r\n][^\r\n]*)?`
)

var (
	// envLine matches an empty line, a comment, or an entry, which a quoted value carries on to later lines.
	envLine       = regexp.MustCompile(`^[ \t]*(?:` + envComment + `|` + envName + `=(` + envQuoted + `|` + envUnquoted + `))?(?:[\r\n]|$)`)
	inlineComment = regexp.MustCompile(`[ \t]#.*`)
	// envEscape keeps \u escapes together, as two of them may be one character.
	envEscape = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\(?s:.)`)
)

func parseEnv(text []byte) (list []envEntry) {
	for line := 1; len(text) > 0; {
		match := envLine.FindSubmatch(text)
		if match == nil {
			var invalidLine []byte
			invalidLine, text, _ = bytes.Cut(text, []byte("\n"))
			list = append(list, diagnoseEnvLine(line, string(invalidLine)))
			line++
			continue
		}
		if entry := (envEntry{line: line, name: string(match[1])}); entry.name != "" {
			whole, quoted := string(match[2]), string(match[3])
			entry.value, entry.expands, entry.err = envValue(whole, quoted)
			entry.warning = findDialectWarning(whole, quoted, entry.value)
			list = append(list, entry)
		}
		text, line = text[len(match[0]):], line+bytes.Count(match[0], []byte("\n"))
	}
	return list
}

// envValue takes all that follows the =, and the part of that which is in quotes, if any.
func envValue(whole, quoted string) (value string, expands bool, err error) {
	switch {
	case strings.Contains(whole, "\x00"):
		return "", false, errors.New("holds a NUL character: save the file as UTF-8")
	case quoted == "":
		value = strings.Trim(inlineComment.ReplaceAllString(whole, ""), " \t")
		err = findDialectConflict(unquotedErrors, value)
	case quoted[0] == '\'':
		return quoted[1 : len(quoted)-1], false, nil
	default:
		value, err = unescape(quoted[1 : len(quoted)-1])
	}
	if err = cmp.Or(err, findDialectConflict(referenceErrors, value)); err != nil {
		return "", false, err
	}
	return value, true, nil
}

// unescape decodes the escapes of JSON, \$ and \v.
func unescape(text string) (_ string, err error) {
	text = envEscape.ReplaceAllStringFunc(text, func(escape string) (meaning string) {
		switch {
		case escape == `\$`:
			return plainDollar
		case escape == "\\\n":
			err = errors.New(`has a backslash before a newline, which python-dotenv keeps and phpdotenv rejects: join the lines, or double the backslash`)
		case escape == `\v`:
			return "\v"
		case json.Unmarshal([]byte(`"`+escape+`"`), &meaning) != nil:
			err = errors.New(`has a backslash that starts no escape, which phpdotenv rejects: double it, or put the value in 'single quotes'`)
		case strings.Contains(meaning, "\x00"):
			err = errors.New("holds a NUL character: remove it")
		}
		return meaning
	})
	if err != nil {
		return "", err
	}
	return text, nil
}
