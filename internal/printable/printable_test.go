package printable

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestString(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext":              "plain\ttext",
		"größe 日本":                 "größe 日本",
		"\x1b[1;31mred\x1b[0m":     "red",
		"\x1b]0;title\a":           `\x1b]0;title\a`,
		"one\rforged\nline":        `one\rforged\nline`,
		"\xff\xfe\u009b\u202e\x00": `\xff\xfe\u009b\u202e\x00`,
		"\x1b\x1b[0m[2J":           `\x1b[2J`,
	} {
		if got := String(text); got != want {
			t.Errorf("String(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestLinesKeepsJSONFromSteeringATerminal(t *testing.T) {
	got := string(Lines([]byte("{\n  \"output\": \"é\u009b2J\u202e\"\n}\n")))
	if want := "{\n" + `  "output": "é\u009b2J\u202e"` + "\n}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func mustBeEscaped(r rune) bool {
	return r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

func TestExactlyTheSteeringCharactersAreEscaped(t *testing.T) {
	for r := range unicode.MaxRune {
		if text := string(r); (String(text) != text) != mustBeEscaped(r) {
			t.Errorf("%U became %q", r, String(text))
		}
	}
}

func FuzzNothingThatSteersGetsThrough(f *testing.F) {
	f.Add("\xe2\x1b[0m\x80\xae \x1b[1;\x1b[m2m")
	f.Fuzz(func(t *testing.T, text string) {
		if got := String(text); !utf8.ValidString(got) || strings.ContainsFunc(got, mustBeEscaped) || String(got) != got {
			t.Errorf("%q became %q", text, got)
		}
	})
}
