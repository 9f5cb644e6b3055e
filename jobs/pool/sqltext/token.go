// Package sqltext tells the code in SQL text from its strings, quoted names and
// comments. It parses no grammar.
package sqltext

import (
	"iter"
	"strings"
)

// A Syntax is one database's way to write SQL.
type Syntax int

// The values of [Syntax].
const (
	MySQL Syntax = iota
	Postgres
	SQLite
)

// A Class is a sort of token.
type Class int

// The values of [Class].
const (
	Space       Class = iota
	Comment           // of either style
	Directive         // a comment that the server reads: /*+ … */ or /*! … */
	Word              // a keyword, a bare name or a number
	Name              // a quoted name
	String            // with its quotes
	Parameter         // such as ? or $1
	Placeholder       // such as {table}
	Symbol            // any other character
	Unclosed          // a quote or comment that runs to the end
)

// A Token is a piece of the text.
type Token struct {
	Class Class
	Text  string
}

// Is reports whether t is one of these keywords, in any case, or symbols.
func (t Token) Is(texts ...string) bool {
	if t.Class != Word && t.Class != Symbol {
		return false
	}
	for _, text := range texts {
		if len(text) == len(t.Text) && strings.EqualFold(text, t.Text) {
			return true
		}
	}
	return false
}

// IsCode is false for white space and comments.
func (t Token) IsCode() bool { return t.Class > Directive }

// IsHiddenCode reports whether t is a /*! … */ comment, whose text MySQL runs.
func (t Token) IsHiddenCode() bool { return t.Class == Directive && !strings.HasPrefix(t.Text, "/*+") }

// Unquoted returns the name that a [Word] or [Name] stands for.
func (t Token) Unquoted() string {
	if t.Class != Name {
		return t.Text
	}
	quote := t.Text[len(t.Text)-1:]
	return strings.ReplaceAll(t.Text[1:len(t.Text)-1], quote+quote, quote)
}

// Quote writes a name so that it means nothing else.
func (s Syntax) Quote(name string) string {
	// SQLite takes a name in double quotes for a string if no column has it.
	quote := "`"
	if s == Postgres {
		quote = `"`
	}
	return quote + strings.ReplaceAll(name, quote, quote+quote) + quote
}

// Tokens yields pieces that add up to text.
func (s Syntax) Tokens(text string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		for text != "" {
			class, length := s.next(text)
			if length < 0 {
				class, length = Unclosed, len(text)
			}
			if !yield(Token{class, text[:length]}) {
				return
			}
			text = text[length:]
		}
	}
}

// next returns a negative length for a token that does not end.
func (s Syntax) next(text string) (Class, int) {
	switch c := text[0]; c {
	case ',', '(', ')':
		return Symbol, 1
	case ' ', '\t', '\n', '\r', '\f', '\v':
		return Space, 1
	case '\'', '"', '`', '[':
		return s.quoted(text)
	case '-', '#', '/':
		return s.comment(text)
	case '?', '$', ':', '@':
		return s.marked(text)
	case '{':
		if end := 1 + wordLength(text[1:]); end > 1 && strings.HasPrefix(text[end:], "}") {
			return Placeholder, end + 1
		}
	}
	switch length := wordLength(text); {
	case length == 0:
		return Symbol, 1
	case s == Postgres && length == 1 && text[0]|0x20 == 'e' && strings.HasPrefix(text[1:], "'"):
		return String, closingQuote(text, 1, true)
	default:
		return Word, length
	}
}

func (s Syntax) quoted(text string) (Class, int) {
	switch c := text[0]; {
	case c == '\'' || c == '"' && s == MySQL:
		return String, closingQuote(text, 0, s == MySQL)
	case c == '"' || c == '`' && s != Postgres:
		return Name, closingQuote(text, 0, false)
	case c == '[' && s == SQLite:
		return Name, through(text, 1, "]")
	}
	return Symbol, 1
}

func (s Syntax) comment(text string) (Class, int) {
	dashes := strings.HasPrefix(text, "--") && (s != MySQL || len(text) == 2 || text[2] <= ' ')
	switch {
	case dashes || text[0] == '#' && s == MySQL:
		return Comment, s.lineLength(text)
	case !strings.HasPrefix(text, "/*"):
		return Symbol, 1
	case s == Postgres:
		return Comment, nestedComment(text)
	case s == MySQL && (strings.HasPrefix(text, "/*+") || strings.HasPrefix(text, "/*!") || strings.HasPrefix(text, "/*M!")):
		return Directive, through(text, 2, "*/")
	}
	return Comment, through(text, 2, "*/")
}

func (s Syntax) lineLength(text string) int {
	ends := "\n"
	if s == Postgres {
		ends = "\n\r"
	}
	if end := strings.IndexAny(text, ends); end >= 0 {
		return end
	}
	return len(text)
}

// marked reads what starts with ? $ : or @: a parameter, or PostgreSQL's $tag$ … $tag$.
func (s Syntax) marked(text string) (Class, int) {
	switch c := text[0]; {
	case c == '?' && s != Postgres:
		return Parameter, 1
	case s == SQLite && wordLength(text[1:]) > 0:
		return Parameter, 1 + wordLength(text[1:])
	case c == '$' && s == Postgres:
		if digits := len(text) - 1 - len(strings.TrimLeft(text[1:], "0123456789")); digits > 0 {
			return Parameter, 1 + digits
		}
		if tag, _, ok := strings.Cut(text[1:], "$"); ok && wordLength(tag) == len(tag) {
			return String, through(text, len(tag)+2, text[:len(tag)+2])
		}
	}
	return Symbol, 1
}

func wordLength(text string) int {
	for i := range len(text) {
		c := text[i]
		letter := c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' || c >= 0x80
		if !letter && (c < '0' || c > '9') && (c != '$' || i == 0) {
			return i
		}
	}
	return len(text)
}

// through returns the length of text up to the end of the first closer after from, or -1.
func through(text string, from int, closer string) int {
	i := strings.Index(text[from:], closer)
	if i < 0 {
		return -1
	}
	return from + i + len(closer)
}

func closingQuote(text string, opening int, backslashEscapes bool) int {
	quote := text[opening]
	for i := opening + 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && backslashEscapes, text[i] == quote && i+1 < len(text) && text[i+1] == quote:
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return -1
}

func nestedComment(text string) int {
	depth := 0
	for i := 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}
