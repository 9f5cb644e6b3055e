// Package duration reads and writes lengths of time as users spell them.
package duration

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// longest leaves room to double a duration, or to add two, without an overflow.
	longest = 36500 * day
)

var (
	errSyntax  = errors.New(`write a number and a unit, such as "250ms", "30s", "1h30m" or "7d"`)
	errTooLong = errors.New(`is over 100 years: write "36500d" or less`)
)

// Parse is [time.ParseDuration] with days, up to 100 years, and with neither a sign nor a bare zero.
func Parse(text string) (time.Duration, error) {
	var days time.Duration
	if count, rest, ok := strings.Cut(text, "d"); ok {
		asHours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" {
			return 0, errSyntax
		}
		if asHours > longest/24 {
			return 0, errTooLong
		}
		days, text = 24*asHours, cmp.Or(rest, "0s")
	}
	d, err := time.ParseDuration(text)
	switch {
	case err != nil || text == "0" || text[0] == '-' || text[0] == '+':
		return 0, errSyntax
	case d > longest-days:
		return 0, errTooLong
	}
	return days + d, nil
}

// Format writes d exactly, without the parts that are zero: "1h30m", "7d".
func Format(d time.Duration) string {
	var days string
	if d >= day {
		if days, d = strconv.Itoa(int(d/day))+"d", d%day; d == 0 {
			return days
		}
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	return days + strings.Replace(text, "h0m", "h", 1)
}

// Rough writes d to the two or three digits that a reader cares about.
func Rough(d time.Duration) string {
	for _, step := range []struct{ from, unit time.Duration }{
		{day, time.Hour},
		{time.Hour, time.Minute},
		{10 * time.Second, time.Second},
		{time.Second, 100 * time.Millisecond},
		{10 * time.Millisecond, time.Millisecond},
		{time.Millisecond, 100 * time.Microsecond},
	} {
		if d >= step.from {
			return Format(d.Round(step.unit))
		}
	}
	return Format(max(d, 0).Round(time.Microsecond))
}
