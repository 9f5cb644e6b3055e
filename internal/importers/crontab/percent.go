package crontab

import (
	"regexp"
	"strings"
)

var (
	upToPercent = regexp.MustCompile(`^(?:[^\\%]+|\\.?)*`)
	// Debian's cron halves a doubled backslash in the command, but not in its input.
	commandEscapes = strings.NewReplacer(`\\`, `\`, `\%`, `%`)
	stdinEscapes   = strings.NewReplacer(`\%`, `%`, `%`, "\n")
)

// cutStdin splits a command at its first unescaped %, whatever quotes are open there.
func cutStdin(text string) (command, stdin string, found bool) {
	command = upToPercent.FindString(text)
	stdin, found = strings.CutPrefix(text[len(command):], "%")
	if stdin = stdinEscapes.Replace(stdin); stdin != "" && !strings.HasSuffix(stdin, "\n") {
		stdin += "\n"
	}
	command = commandEscapes.Replace(command)
	if trimmed := strings.TrimRight(command, blanks); !strings.HasSuffix(trimmed, `\`) {
		command = trimmed
	}
	return command, stdin, found
}
