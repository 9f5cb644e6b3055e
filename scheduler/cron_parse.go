package scheduler

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// ParseCron parses five fields, or six with seconds first, to be read in zone.
//
// It accepts names in any case, 0 and 7 for Sunday, "?", "a/step", "L", "LW",
// "15W", "5L", "5#3", "@hourly" and its kin, and a "CRON_TZ=" prefix, which
// overrides zone. It refuses an expression that can never fire, and a step
// wider than its field.
func ParseCron(expr string, zone *time.Location) (*Cron, error) {
	words, zone, err := cutZone(strings.Fields(expr), zone)
	if err != nil {
		return nil, err
	}
	words, err = sixFields(strings.ToLower(strings.Join(words, " ")))
	if err != nil {
		return nil, err
	}
	second, minute, hour, dayOfMonth, month, dayOfWeek := words[0], words[1], words[2], words[3], words[4], words[5]

	c := &Cron{zone: zone, namesTimesOfDay: !isStar(minute) && !isStar(hour)}
	c.days.either = !isStar(dayOfMonth) && !isStar(dayOfWeek)
	for _, err := range []error{
		secondField.each(second, secondField.into(&c.seconds)),
		minuteField.each(minute, minuteField.into(&c.minutes)),
		hourField.each(hour, hourField.into(&c.hours)),
		dayOfMonthField.each(dayOfMonth, c.days.addOfMonth),
		monthField.each(month, monthField.into(&c.months)),
		dayOfWeekField.each(dayOfWeek, c.days.addOfWeek),
	} {
		if err != nil {
			return nil, err
		}
	}
	if _, ok := c.nextLocal(0); !ok {
		return nil, errors.New("it can never fire: none of its months has such a day")
	}
	return c, nil
}

// cutZone takes the prefix off before robfig sees it, which panics on some.
func cutZone(words []string, zone *time.Location) ([]string, *time.Location, error) {
	if len(words) == 0 {
		return words, zone, nil
	}
	key, name, _ := strings.Cut(words[0], "=")
	if key != "CRON_TZ" && key != "TZ" {
		return words, zone, nil
	}
	zone, err := LoadZone(name)
	return words[1:], zone, err
}

// LoadZone is [time.LoadLocation], except that an empty name is an error, and
// the error says what a name looks like.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf(`unknown time zone %q: use a name such as "Europe/Berlin" or "UTC"`, name)
	}
	return zone, nil
}

var shorthands = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

func sixFields(expr string) ([]string, error) {
	switch {
	case shorthands[expr] != "":
		expr = shorthands[expr]
	case expr == "@reboot":
		return nil, errors.New(`@reboot is not a calendar schedule: use after = "0s"`)
	case strings.HasPrefix(expr, "@every"):
		return nil, errors.New(`@every is not a calendar schedule: use an interval, such as every = "90s"`)
	case strings.HasPrefix(expr, "@"):
		return nil, fmt.Errorf("unknown shorthand %q: use @hourly, @daily, @weekly, @monthly or @yearly", expr)
	}
	switch words := strings.Fields(expr); len(words) {
	case 5:
		return append([]string{"0"}, words...), nil
	case 6:
		return words, nil
	default:
		return nil, fmt.Errorf("found %d fields: write minute, hour, day of month, month and day of week, with optional seconds first", len(words))
	}
}

func isStar(word string) bool { return word[0] == '*' || word[0] == '?' }

// A field is one column of an expression.
type field struct {
	name   string
	values string // for error messages
	size   int
	unit   string // of the interval to suggest for too wide a step
	parser cron.Parser
	bits   func(*cron.SpecSchedule) uint64
}

var (
	secondField     = field{"second", "0-59", 60, "s", cron.NewParser(cron.Second), func(s *cron.SpecSchedule) uint64 { return s.Second }}
	minuteField     = field{"minute", "0-59", 60, "m", cron.NewParser(cron.Minute), func(s *cron.SpecSchedule) uint64 { return s.Minute }}
	hourField       = field{"hour", "0-23", 24, "h", cron.NewParser(cron.Hour), func(s *cron.SpecSchedule) uint64 { return s.Hour }}
	dayOfMonthField = field{"day of month", "1-31, L, LW or 15W", 31, "d", cron.NewParser(cron.Dom), func(s *cron.SpecSchedule) uint64 { return s.Dom }}
	monthField      = field{"month", "1-12 or JAN-DEC", 12, "", cron.NewParser(cron.Month), func(s *cron.SpecSchedule) uint64 { return s.Month }}
	// robfig's weekdays end at 6, so ours go through its hours, as numbers.
	dayOfWeekField = field{"day of week", "0-7, SUN-SAT, 5L or 5#3", 7, "d", hourField.parser, hourField.bits}
)

var errBadItem = errors.New("not valid")

// each calls add for every item of a comma-separated list.
func (f field) each(list string, add func(item string) error) error {
	for item := range strings.SplitSeq(list, ",") {
		switch err := add(item); {
		case errors.Is(err, errBadItem):
			return fmt.Errorf("%s %q is not valid: use %s, alone or in lists, rising ranges and steps", f.name, list, f.values)
		case err != nil:
			return fmt.Errorf("%s %q: %w", f.name, list, err)
		}
	}
	return nil
}

func (f field) into(s *set) func(string) error {
	return func(item string) error {
		values, err := f.parse(item)
		*s |= values
		return err
	}
}

// plainItem is stricter than robfig, which reads "*-5" as "*" and "" as nothing.
var plainItem = regexp.MustCompile(`^(?:[*?]|[0-9a-z]+(?:-[0-9a-z]+)?)(?:/([0-9]+))?$`)

func (f field) parse(item string) (set, error) {
	match := plainItem.FindStringSubmatch(item)
	if match == nil {
		return 0, errBadItem
	}
	if step, _ := strconv.Atoi(match[1]); step > f.size {
		advice := "list the values instead"
		if f.unit != "" {
			advice = fmt.Sprintf(`use an interval, every = "%d%s"`, step, f.unit)
		}
		return 0, fmt.Errorf("the field starts over after %d, so a step of %d does not mean what it says: %s", f.size, step, advice)
	}
	parsed, err := f.parser.Parse(item)
	spec, ok := parsed.(*cron.SpecSchedule)
	if err != nil || !ok {
		return 0, errBadItem
	}
	const robfigStarBit = 1 << 63
	return set(f.bits(spec) &^ robfigStarBit), nil
}

func (d *days) addOfMonth(item string) error {
	switch day, nearest := strings.CutSuffix(item, "w"); {
	case item == "l":
		d.last = true
	case item == "lw":
		d.lastWeekday = true
	case nearest && isNumber(day):
		return dayOfMonthField.into(&d.nearestWeekday)(day)
	default:
		return dayOfMonthField.into(&d.ofMonth)(item)
	}
	return nil
}

var (
	weekdayName    = regexp.MustCompile(`\b(?:sun|mon|tue|wed|thu|fri|sat)(?:l\b|\b)`)
	weekdayNumbers = strings.NewReplacer("sun", "0", "mon", "1", "tue", "2", "wed", "3", "thu", "4", "fri", "5", "sat", "6")
	weekdayInMonth = regexp.MustCompile(`^([0-9]+)(?:l|#([1-5]))$`)
)

func (d *days) addOfWeek(item string) error {
	item = weekdayName.ReplaceAllStringFunc(item, weekdayNumbers.Replace)
	target := &d.ofWeek
	if match := weekdayInMonth.FindStringSubmatch(item); match != nil {
		item, target = match[1], &d.lastOfWeek
		if nth := match[2]; nth != "" {
			target = &d.nthOfWeek[nth[0]-'1']
		}
	}
	weekdays, err := dayOfWeekField.parse(closeWeekRange(item))
	if err == nil && weekdays>>8 != 0 {
		return errBadItem
	}
	*target |= weekdays&0x7f | weekdays>>7
	return err
}

// closeWeekRange spells out the ranges that end on Sunday, as day 7.
func closeWeekRange(item string) string {
	span, step, stepped := strings.Cut(item, "/")
	first, last, isRange := strings.Cut(span, "-")
	switch {
	case span == "*" || span == "?":
		span = "0-7"
	case stepped && !isRange, last == "0" && first != "0":
		span = first + "-7"
	}
	if stepped {
		return span + "/" + step
	}
	return span
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
