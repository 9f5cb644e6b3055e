package supervisord

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/scheduld/scheduld/internal/importers"
)

// An ini is a file and those that it includes, as Python's configparser reads
// them. Go's INI libraries keep no line numbers, and differ on comments and
// continuation lines.
type ini struct {
	sections []*section
	byName   map[string]*section
	// closing holds the comments below the last option.
	closing []string
}

type section struct {
	name     string
	at       importers.Place
	comments []string
	options  []*option
	file     *ini
}

type option struct {
	key, value string
	at         importers.Place
	// here is the folder of the file that holds it.
	here string
	// comments are those above it, and remarks those at the ends of its lines.
	comments, remarks []string
}

const (
	defaultSection = "DEFAULT"
	maxOptions     = 200
)

// own returns the option in this very section, or nil.
func (s *section) own(key string) *option {
	if s != nil {
		if i := slices.IndexFunc(s.options, func(o *option) bool { return o.key == key }); i >= 0 {
			return s.options[i]
		}
	}
	return nil
}

// option is like own, but falls back on [DEFAULT].
func (s *section) option(key string) *option {
	if o := s.own(key); o != nil || s == nil {
		return o
	}
	return s.file.byName[defaultSection].own(key)
}

// kind splits "program:web" after its colon.
func (s *section) kind() (kind, name string) {
	_, name, _ = strings.Cut(s.name, ":")
	return strings.TrimSuffix(s.name, name), strings.TrimSpace(name)
}

// allComments says which key each remark was about, as it will not stand beside it.
func (o *option) allComments() []string {
	return append(slices.Clone(o.comments), o.keyedRemarks()...)
}

func (o *option) keyedRemarks() (lines []string) {
	for _, remark := range o.remarks {
		lines = append(lines, "# "+o.key+":"+remark[1:])
	}
	return lines
}

var (
	headerLine = regexp.MustCompile(`^\[(.+)\]`)
	optionLine = regexp.MustCompile(`^([^=:]+?)\s*[=:]\s*(.*)$`)
)

// parse adds a source to f. A section that is there already is continued.
func (f *ini) parse(source importers.Source, here string, report *importers.Report) {
	var (
		current       *section
		last          *option
		indent, empty int
		comments      = []string{""}
	)
	for at, line := range source.Lines() {
		if report.Stopped() {
			return
		}
		text, remarks := cutComment(line)
		if text == "" {
			if comments = append(comments, strings.Join(remarks, "")); remarks == nil {
				empty++
			}
			continue
		}
		depth := len(line) - len(strings.TrimLeftFunc(line, unicode.IsSpace))
		if last != nil && depth > indent {
			last.value += strings.Repeat("\n", 1+empty) + text
			if len(last.value) > importers.MaxLineLength {
				report.Stopf(last.at, "%s is longer than %d KiB with its indented lines: shorten it", last.key, importers.MaxLineLength>>10)
			}
			last.comments, last.remarks = append(last.comments, comments...), append(last.remarks, remarks...)
		} else if header := headerLine.FindStringSubmatch(text); header != nil {
			current, last, indent = f.open(header[1], at), nil, depth
			current.comments = append(append(current.comments, comments...), remarks...)
		} else if match := optionLine.FindStringSubmatch(text); match != nil && current != nil {
			last, indent = &option{key: strings.ToLower(match[1]), value: match[2], at: at, here: here, comments: comments, remarks: remarks}, depth
			current.set(last, report)
		} else if current == nil {
			report.Failf(at, "comes before any [section], so this is no supervisord file: name one with [program:NAME] sections")
			return
		} else {
			report.Failf(at, "is neither a [section] nor key=value: indent it if it continues the line above, or start a comment with ;")
		}
		comments, empty = nil, 0
	}
	f.closing = append(f.closing, comments...)
}

func (f *ini) open(name string, at importers.Place) *section {
	if f.byName[name] == nil {
		f.byName[name] = &section{name: name, at: at, file: f}
		f.sections = append(f.sections, f.byName[name])
	}
	return f.byName[name]
}

func (s *section) set(o *option, report *importers.Report) {
	earlier := s.own(o.key)
	if earlier == nil {
		if s.options = append(s.options, o); len(s.options) > maxOptions {
			report.Stopf(s.at, "[%s] has over %d options, and supervisord knows a few dozen: remove the others", s.name, maxOptions)
		}
		return
	}
	if earlier.value != o.value && s.name != includeSection {
		report.Notef(earlier.at, "%s is left out, as supervisord too reads only the later one at %s:%d", o.key, o.at.File, o.at.Line)
	}
	o.comments = append(append(earlier.comments, earlier.keyedRemarks()...), o.comments...)
	s.options[slices.Index(s.options, earlier)] = o
}

// cutComment returns a line's text, and its comment if it has one, now starting with "#".
func cutComment(line string) (text string, comment []string) {
	// Python looks at the first ";" and "#", then at the second of each, and so
	// on, until one follows white space. That need not be the leftmost.
	start, round := len(line), len(line)
	seen := map[rune]int{}
	for i, r := range line {
		if r != ';' && r != '#' {
			continue
		}
		before, _ := utf8.DecodeLastRuneInString(line[:i])
		if (i == 0 || unicode.IsSpace(before)) && seen[r] < round {
			start, round = i, seen[r]
		}
		seen[r]++
	}
	if start < len(line) {
		comment = []string{"#" + strings.TrimRightFunc(line[start+1:], unicode.IsSpace)}
	}
	return strings.TrimSpace(line[:start]), comment
}
