package supervisord

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A template is text with holes for what is known only when a process starts.
// Each hole is its number between two NULs, which no source or variable can
// hold, so that a template can be split into words like any text.
type template string

// A hole stands for a variable of the daemon, or else for the process's number.
type hole struct {
	variable, value string
	// format is for fmt and printf alike. It shows first plus the instance's number.
	format string
	first  int
}

// holes numbers the holes of all templates.
type holes []hole

var holeMark = regexp.MustCompile(`\x00\d+\x00`)

func (hs *holes) add(h hole) template {
	*hs = append(*hs, h)
	return template("\x00" + strconv.Itoa(len(*hs)-1) + "\x00")
}

func (hs *holes) at(mark string) hole {
	i, _ := strconv.Atoi(strings.Trim(mark, "\x00")) // add wrote it
	return (*hs)[i]
}

// replace puts what fill returns in place of each hole.
func (hs *holes) replace(t template, fill func(h hole, mark string) string) string {
	return holeMark.ReplaceAllStringFunc(string(t), func(mark string) string { return fill(hs.at(mark), mark) })
}

// render returns the text that supervisord gives to the first instance.
func (hs *holes) render(t template) string {
	return hs.replace(t, func(h hole, _ string) string { return h.render(0) })
}

// fillOthers is like render, but leaves one hole open wherever it is.
func (hs *holes) fillOthers(t template, open hole) template {
	return template(hs.replace(t, func(h hole, mark string) string {
		if h == open {
			return mark
		}
		return h.render(0)
	}))
}

// has reports whether t has a hole of some sort.
func (hs *holes) has(t template, sort func(hole) bool) bool {
	for _, mark := range holeMark.FindAllString(string(t), -1) {
		if sort(hs.at(mark)) {
			return true
		}
	}
	return false
}

func (t template) isFixed() bool { return !strings.Contains(string(t), "\x00") }

func (h hole) isNumber() bool { return h.variable == "" }

func (h hole) render(instance int) string {
	if h.isNumber() {
		return fmt.Sprintf(h.format, h.first+instance)
	}
	return h.value
}
