package scheduler

import (
	"math/bits"
	"time"
)

// A Cron is a parsed cron expression in a time zone.
//
// Around a clock change it behaves like Debian's cron. If neither its minute
// nor its hour starts with "*", it names times of day and fires once for each:
// at the end of a skipped hour, and in the first pass of a repeated one. Any
// other expression follows elapsed time.
type Cron struct {
	seconds, minutes, hours, months set
	days                            days
	namesTimesOfDay                 bool
	zone                            *time.Location
}

// searchYears covers the longest wait for any day: February 29 on a given
// weekday can be 40 years away.
const searchYears = 41

const secondsPerDay = 24 * 60 * 60

// Location returns the zone in which the expression is read.
func (c *Cron) Location() *time.Location { return c.zone }

// Next implements [Schedule]. The result is in the expression's zone.
//
// It walks the zone's spans of constant offset. Inside one span, local time is
// plain arithmetic; only the edges need a rule.
func (c *Cron) Next(t time.Time) time.Time {
	from := t.Unix() + 1
	limit := from + searchYears*366*secondsPerDay
	for span := spanAt(t.Unix(), c.zone); from < limit; {
		if c.namesTimesOfDay {
			from = max(from, span.repeatsUntil(c.zone))
		}
		local, ok := c.nextLocal(from + span.offset)
		if !ok {
			break
		}
		if slot := local - span.offset; slot < span.end {
			return time.Unix(slot, 0).In(c.zone)
		}
		following := spanAt(span.end, c.zone)
		if skipped := local < span.end+following.offset; skipped && c.namesTimesOfDay {
			return time.Unix(span.end, 0).In(c.zone)
		}
		from, span = span.end, following
	}
	return time.Time{}
}

// nextLocal returns the first match at or after from. Both are readings of a
// local clock, in seconds since 1970.
func (c *Cron) nextLocal(from int64) (int64, bool) {
	start := time.Unix(from, 0).UTC()
	year, month, day := start.Date()
	hour, minute, second := start.Clock()
	for limit := year + searchYears; year <= limit; year, month = year+1, time.January {
		for ; month <= time.December; month, day, hour, minute, second = month+1, 1, 0, 0, 0 {
			if !c.months.has(int(month)) {
				continue
			}
			matching := c.days.in(year, month)
			if matching.has(day) {
				if h, m, s, ok := c.nextTimeOfDay(hour, minute, second); ok {
					return time.Date(year, month, day, h, m, s, 0, time.UTC).Unix(), true
				}
			}
			if later, ok := matching.from(day + 1); ok {
				return time.Date(year, month, later, c.hours.first(), c.minutes.first(), c.seconds.first(), 0, time.UTC).Unix(), true
			}
		}
	}
	return 0, false
}

func (c *Cron) nextTimeOfDay(hour, minute, second int) (h, m, s int, ok bool) {
	if c.hours.has(hour) {
		if s, ok := c.seconds.from(second); ok && c.minutes.has(minute) {
			return hour, minute, s, true
		}
		if m, ok := c.minutes.from(minute + 1); ok {
			return hour, m, c.seconds.first(), true
		}
	}
	h, ok = c.hours.from(hour + 1)
	return h, c.minutes.first(), c.seconds.first(), ok
}

// A span is a stretch of Unix time over which a zone's offset is constant.
type span struct{ start, end, offset int64 }

func spanAt(unix int64, zone *time.Location) span {
	t := time.Unix(unix, 0).In(zone)
	_, offset := t.Zone()
	start, end := t.ZoneBounds()
	s := span{start.Unix(), end.Unix(), int64(offset)}
	switch {
	case end.IsZero():
		s.end = never
	case s.end <= unix:
		// Past its table of transitions, Go ends a leap year's last span a day early.
		s.end += secondsPerDay
	}
	return s
}

// repeatsUntil returns when the span stops showing times that the one before it showed.
func (s span) repeatsUntil(zone *time.Location) int64 {
	_, before := time.Unix(s.start-1, 0).In(zone).Zone()
	return s.start + max(int64(before)-s.offset, 0)
}

// A set holds numbers from 0 to 62.
type set uint64

func (s set) has(n int) bool { return s>>n&1 == 1 }
func (s set) first() int     { return bits.TrailingZeros64(uint64(s)) }

// from returns the least member that is n or more.
func (s set) from(n int) (int, bool) { return n + (s >> n).first(), s>>n != 0 }
