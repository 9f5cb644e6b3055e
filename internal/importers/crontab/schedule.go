package crontab

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/scheduld/scheduld/internal/importers"
	"github.com/scheduld/scheduld/scheduler"
)

// The time fields, by position.
const (
	minute = iota
	hour
	dayOfMonth
	month
	dayOfWeek
	fieldCount
)

// columns holds each field's least value, how many values it has, and their names.
var columns = [fieldCount]column{
	minute:     {size: 60},
	hour:       {size: 24},
	dayOfMonth: {first: 1, size: 31},
	month:      {first: 1, size: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
	dayOfWeek:  {size: 7, names: strings.Fields("sun mon tue wed thu fri sat")},
}

type column struct {
	first, size int
	names       []string
}

func (c column) number(text string) (int, bool) {
	if i := slices.Index(c.names, strings.ToLower(text)); i >= 0 {
		return c.first + i, true
	}
	n, err := strconv.Atoi(text)
	return n, err == nil && n >= c.first && n <= c.size
}

// falls reports whether a range such as 22-2 ends before it starts.
func (c column) falls(span string) bool {
	from, to, _ := strings.Cut(span, "-")
	first, hasFirst := c.number(from)
	last, hasLast := c.number(to)
	return hasFirst && hasLast && last < first
}

var (
	numericField = regexp.MustCompile(`^[\d*?][\d*,/-]*$`)
	// minuteField also matches random ranges. After the time fields, a "~" starts a path.
	minuteField = regexp.MustCompile(`^[\d*?~][\d*,/~-]*$`)
)

// cutSchedule returns the five time fields, or one that starts with "@", or nil.
func cutSchedule(line string) (fields []string, rest string) {
	word, rest := cutWord(line)
	if word[0] == '@' {
		return []string{word}, rest
	}
	if !minuteField.MatchString(word) {
		return nil, line
	}
	for fields = []string{word}; len(fields) < fieldCount; fields = append(fields, word) {
		if word, rest = cutWord(rest); word == "" || strings.ContainsFunc(word, unicode.IsSpace) {
			return nil, line
		}
	}
	return fields, rest
}

func (c *converter) setSchedule(at importers.Place, job *importers.Table, fields []string) {
	if fields[0] == "@reboot" {
		job.Set("after", "0s")
		c.Notef(at, "@reboot now runs at each start of scheduld, not only at boot: make sure that it can run twice")
		return
	}
	written, fires := strings.Join(fields, " "), true
	if len(fields) == fieldCount {
		fires = c.spellOut(at, fields)
	}
	err := check(fields)
	if !fires || err != nil && namesNoDate(fields) {
		job.Comment("# This schedule never fires: " + written)
		c.Notef(at, `cron never ran %q, so the job has no schedule: start it with "scheduld run %s"`, written, job.Name)
		return
	}
	if err != nil {
		c.Failf(at, "schedule: %v", err)
	}
	job.Set("cron", strings.Join(fields, " "))
	if zone, _ := c.env.Get("CRON_TZ"); zone != "" {
		job.Set("timezone", zone)
	}
}

// spellOut changes what cron accepts and scheduld refuses into what cron makes
// of it. The rest keeps its text, as a leading "*" matters when clocks change.
func (c *converter) spellOut(at importers.Place, fields []string) (fires bool) {
	for i, column := range columns {
		var kept []string
		for item := range strings.SplitSeq(fields[i], ",") {
			span, stepText, _ := strings.Cut(item, "/")
			switch step, _ := strconv.Atoi(stepText); {
			case i == dayOfWeek && column.falls(span) && endsOnSunday(span):
				firstDay, _, _ := strings.Cut(span, "-")
				c.Notef(at, "the range %s matches nothing in Debian's cron, and is left out; cronie runs it through Sunday: for that, write %s-7%s and import again", item, firstDay, item[len(span):])
			case column.falls(span):
				c.Notef(at, "the range %s matches nothing in Debian's cron, and is left out: if it was meant to wrap around, add it as two ranges", item)
			case step > column.size:
				kept = append(kept, span+"/"+strconv.Itoa(column.size))
				c.Notef(at, "cron starts a step over after %d, so %s only ever matched its first value, as does %s now: for a true interval, use every", column.size, item, kept[len(kept)-1])
			default:
				kept = append(kept, item)
			}
		}
		fields[i] = strings.Join(kept, ",")
	}
	// Unless one starts with "*", either day field is enough.
	for empty, other := range map[int]int{dayOfMonth: dayOfWeek, dayOfWeek: dayOfMonth} {
		if fields[empty] == "" && fields[other] != "" && fields[other][0] != '*' {
			fields[empty] = "*"
		}
	}
	return !slices.Contains(fields, "")
}

// namesNoDate reports whether a refused schedule is February 31 or the like, with which people switch a job off.
func namesNoDate(fields []string) bool {
	validWithAny := func(field int) bool {
		widened := slices.Clone(fields)
		widened[field] = "*"
		return check(widened) == nil
	}
	return len(fields) == fieldCount && validWithAny(month) && validWithAny(dayOfMonth)
}

func check(fields []string) error {
	_, err := scheduler.ParseCron(strings.Join(fields, " "), time.UTC)
	return err
}
