package web

import (
	"html/template"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/duration"
)

// words are the functions of the templates.
var words = template.FuncMap{
	"relative": relative,
	"since":    func(t time.Time) string { return calm(time.Since(t)) },
	"calendar": calendar,
	"rough":    duration.Rough,
	"count":    func(n int) string { return humanize.Comma(int64(n)) },
	"count64":  humanize.Comma,
	"plural":   plural,
	"runTone":  runTone,
	"brief":    brief,
}

// calm drops the digits that would change with each update.
func calm(d time.Duration) string {
	if d >= 5*time.Minute {
		d = d.Round(time.Minute)
	}
	return duration.Rough(d.Round(time.Second))
}

func relative(t time.Time) string {
	switch ahead := time.Until(t).Round(time.Second); {
	case ahead > 0:
		return "in " + calm(ahead)
	case ahead < 0:
		return calm(-ahead) + " ago"
	case time.Until(t) < 0:
		return "just now"
	}
	return "now"
}

func calendar(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func plural(n int, singular, plural string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, singular, plural)
}

// brief shortens a text for a row of a list.
func brief(text string) string { return control.Brief(text, 161) }
