package main

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// A unit says what a figure counts. Less is better, except for perSecond.
type unit string

const (
	seconds   unit = "seconds"
	perSecond unit = "per second"
	memory    unit = "bytes"
	share     unit = "share"
	times     unit = "times"
)

func (u unit) format(value float64) string {
	scaled, prefix := humanize.ComputeSI(value)
	switch u {
	case seconds:
		return fmt.Sprintf("%s %ss", digits(scaled), prefix)
	case memory:
		return fmt.Sprintf("%s %sB", digits(scaled), prefix)
	case perSecond:
		return digits(value) + "/s"
	case share:
		return digits(100*value) + "%"
	default:
		return digits(value)
	}
}

// digits keeps three, which is more than a second run would repeat.
func digits(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

func count(n int) string { return humanize.Comma(int64(n)) }

func plural(n int, noun string) string { return count(n) + " " + english.PluralWord(n, noun, "") }
