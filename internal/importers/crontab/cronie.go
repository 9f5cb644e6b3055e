package crontab

import (
	"cmp"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/internal/importers"
)

// trimLogPrefix removes the leading "-" with which cronie omits a job from syslog.
func (c *converter) trimLogPrefix(at importers.Place, line string) string {
	rest, found := strings.CutPrefix(line, "-")
	if rest = strings.TrimLeft(rest, blanks); !found || rest == "" {
		return line
	}
	c.Notef(at, "the leading - (cronie: no syslog entry) is left out: scheduld logs every run")
	return rest
}

// trimOptions removes the options that precede the command in text. ok is false if one is unsupported.
func (c *converter) trimOptions(at importers.Place, text string) (command string, ok bool) {
	for strings.HasPrefix(text, "-") {
		var option string
		switch option, text = cutWord(text); option {
		case "-n":
			c.Notef(at, "the option -n (cronie: mail only on failure) is left out, as no mail is sent: for failure alerts, name a job in on_failure")
		case "-q":
			c.Notef(at, "the option -q (BSD cron: no log entry) is left out: scheduld logs every run")
		default:
			c.Failf(at, "the command starts with the unsupported option %q: remove it, or write the program's path", option)
			return "", false
		}
	}
	return text, true
}

// resolveRandomRanges replaces each range such as 6~15 in fields with one of its values.
// The value is a hash of line, so that imports are reproducible and jobs are spread out.
func (c *converter) resolveRandomRanges(at importers.Place, fields []string, line string) {
	if len(fields) != fieldCount {
		return
	}
	for fieldIndex := range fields {
		items := strings.Split(fields[fieldIndex], ",")
		lineHash := crc32.ChecksumIEEE([]byte(line))
		for itemIndex, item := range items {
			if !strings.Contains(item, "~") {
				continue
			}
			low, high, isValid := parseRandomRange(fieldIndex, item)
			if !isValid {
				c.Failf(at, "schedule: %s is not a valid random range: write MIN~MAX within the field's bounds, ascending and without a step", item)
				items[itemIndex] = "1" // valid in every field, which prevents a second error
				continue
			}
			hash := crc32.Update(lineHash, crc32.IEEETable, []byte{byte(fieldIndex), byte(itemIndex)})
			items[itemIndex] = strconv.Itoa(low + int(hash%uint32(high-low+1)))
			c.Notef(at, "the random range %s is now fixed at %s, whereas cronie picks a value each time it loads the crontab: to vary each run, set jitter", item, items[itemIndex])
		}
		fields[fieldIndex] = strings.Join(items, ",")
	}
}

// parseRandomRange returns the inclusive bounds of item. An omitted bound is that of the field.
func parseRandomRange(fieldIndex int, item string) (low, high int, isValid bool) {
	column := columns[fieldIndex]
	maxValue := column.first + column.size - 1
	if fieldIndex == dayOfWeek {
		maxValue = 7
	}
	lowText, highText, _ := strings.Cut(item, "~")
	low, hasLow := column.number(cmp.Or(lowText, strconv.Itoa(column.first)))
	high, hasHigh := column.number(cmp.Or(highText, strconv.Itoa(maxValue)))
	isValid = hasLow && hasHigh && low <= high && high <= maxValue

	// A later fixed day would skip some months permanently.
	const minMonthLength = 28
	if fieldIndex == dayOfMonth {
		high = min(high, max(low, minMonthLength))
	}
	return low, high, isValid
}

// endsOnSunday reports whether the weekday range span ends with "sun" or 0.
func endsOnSunday(span string) bool {
	_, lastText, _ := strings.Cut(span, "-")
	lastDay, isValid := columns[dayOfWeek].number(lastText)
	return isValid && lastDay == 0
}
