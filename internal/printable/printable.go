// Package printable keeps a child's text from steering a terminal or forging a log line.
package printable

import (
	"bytes"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// Append appends text without its colours. Other control characters, and bytes
// that are not UTF-8, become escapes such as \x1b. Tabs stay.
func Append(dst, text []byte) []byte {
	for {
		n := harmlessPrefix(text)
		if dst, text = append(dst, text[:n]...), text[n:]; len(text) == 0 {
			return dst
		}
		if rest, found := cutColour(text); found {
			text = rest
			continue
		}
		_, size := utf8.DecodeRune(text)
		quoted := strconv.QuoteToASCII(string(text[:size]))
		dst, text = append(dst, quoted[1:len(quoted)-1]...), text[size:]
	}
}

func harmlessPrefix(text []byte) (n int) {
	for n < len(text) {
		if c := text[n]; c-' ' <= '~'-' ' || c == '\t' {
			n++
			continue
		}
		r, size := utf8.DecodeRune(text[n:])
		if size == 1 || steers(r) {
			break
		}
		n += size
	}
	return n
}

func steers(r rune) bool {
	const firstMark, lastMark = '\u061c', '\u2069' // which spare most scripts the tables
	return unicode.IsControl(r) || r >= firstMark && r <= lastMark && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

func cutColour(text []byte) (rest []byte, found bool) {
	if rest, found = bytes.CutPrefix(text, []byte("\x1b[")); !found {
		return text, false
	}
	return bytes.CutPrefix(bytes.TrimLeft(rest, "0123456789;:"), []byte("m"))
}

// String is [Append] for a string.
func String(text string) string { return string(Append(nil, []byte(text))) }

// Lines makes each line of text printable, and ends it with a newline.
func Lines(text []byte) []byte {
	clean := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		clean = append(Append(clean, bytes.TrimRight(line, "\r\n")), '\n')
	}
	return clean
}
