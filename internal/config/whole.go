package config

import "bytes"

// CheckWhole refuses a configuration that looks like an accident to old: empty, or cut short.
func (c *Config) CheckWhole(old *Config) error {
	const way = `if that is meant, run "scheduld reload --force"`
	var problems Problems
	for path, now := range c.files {
		before := old.files[path]
		switch {
		case now.beingWritten:
			problems = append(problems, Problem{File: path, Message: "a program is still writing it: reload when that is done; or " + way})
		case len(bytes.TrimSpace(now.text)) == 0 && len(bytes.TrimSpace(before.text)) > 0:
			problems = append(problems, Problem{File: path, Message: "it is empty now; " + way})
		case breaksOff(now.text, before.text):
			problems = append(problems, Problem{File: path, Message: "it breaks off in the middle of a line; " + way})
		}
	}
	if len(problems) == 0 && len(c.Jobs)+len(c.Processes) == 0 && len(old.Jobs)+len(old.Processes) > 0 {
		problems = append(problems, Problem{File: c.Path, Message: "it has no job and no process, which would stop everything; " + way})
	}
	return problems.orNil()
}

// breaksOff reports whether text is the start of whole, and lacks part of a line and the lines below it.
func breaksOff(text, whole []byte) bool {
	rest, isPrefix := bytes.CutPrefix(whole, text)
	restOfLine, below, _ := bytes.Cut(rest, []byte("\n"))
	return isPrefix && len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) && len(restOfLine) > 0 && len(bytes.TrimSpace(below)) > 0
}
