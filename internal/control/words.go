package control

import (
	"time"

	"github.com/scheduld/scheduld/internal/duration"
)

// Brief shortens a text to that many characters, the last of which then says so.
func Brief(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:max(most, 1)-1]) + "…"
	}
	return text
}

func since(t time.Time) string { return duration.Rough(max(0, time.Since(t))) }
func until(t time.Time) string { return duration.Rough(max(0, time.Until(t))) }
