package supervisord

import (
	"errors"
	"regexp"
	"strings"
)

// These follow Python's shlex. Libraries for shell words follow the shell, and
// so differ on "#", on "\$" in quotes, and on operators such as ";".
var (
	commandWord = regexp.MustCompile(`(?s)^(?:` + wordPart + `)+`)
	wordParts   = regexp.MustCompile(`(?s)` + wordPart)
	inQuotes    = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
	// envToken is a comment, a quoted string, a word (even across a comment), or any other character.
	envToken    = regexp.MustCompile(`(?s)^(?:` + envComment + `|"[^"]*"|'[^']*'|[\w/.+():\x00-](?:[\w/.+():\x00'"-]|` + envComment + `)*|[^"'])`)
	envComments = regexp.MustCompile(envComment)
)

const (
	spaces     = " \t\r\n"
	wordPart   = `[^ \t\r\n"'\\]+|\\.|'[^']*'|"(?:[^"\\]|\\.)*"`
	envComment = `#[^\n]*\n?`
)

var errOpenQuote = errors.New(`a quote is not closed: close it; note that " ;" and " #" start a comment even inside quotes`)

// splitCommand returns the arguments of a command.
func splitCommand(text string) (words []string, err error) {
	for text = strings.TrimLeft(text, spaces); text != ""; text = strings.TrimLeft(text, spaces) {
		word := commandWord.FindString(text)
		if text == `\` {
			return nil, errors.New("it ends in a backslash: remove that; a line is continued by indenting the next")
		} else if word == "" {
			return nil, errOpenQuote
		}
		words, text = append(words, wordParts.ReplaceAllStringFunc(word, unquotePart)), text[len(word):]
	}
	return words, nil
}

func unquotePart(part string) string {
	switch part[0] {
	case '\\':
		return part[1:]
	case '\'':
		return part[1 : len(part)-1]
	case '"':
		return inQuotes.Replace(part[1 : len(part)-1])
	}
	return part
}

// splitEnvironment returns names and values in turn.
func splitEnvironment(text string) (pairs []string, err error) {
	var tokens []string
	for text = strings.TrimLeft(text, spaces); text != ""; text = strings.TrimLeft(text, spaces) {
		token := envToken.FindString(text)
		if token == "" {
			return nil, errOpenQuote
		}
		if text = text[len(token):]; token[0] != '"' && token[0] != '\'' {
			token = envComments.ReplaceAllString(token, "")
		}
		if token != "" {
			tokens = append(tokens, token)
		}
	}
	// supervisord takes any token for the comma.
	for ; len(tokens) > 0; tokens = tokens[min(4, len(tokens)):] {
		if len(tokens) < 3 || tokens[1] != "=" || strings.Contains(tokens[0], "=") {
			return nil, errors.New(`it is not a list of NAME="value": put each value in quotes, and commas between them`)
		}
		pairs = append(pairs, tokens[0], strings.Trim(tokens[2], `'"`))
	}
	return pairs, nil
}
