package scheduler

import "time"

// days is the meaning of a cron expression's two day fields.
type days struct {
	ofMonth        set
	nearestWeekday set // 15W
	last           bool
	lastWeekday    bool // LW

	ofWeek     set
	lastOfWeek set    // 5L
	nthOfWeek  [5]set // 5#3

	// either says that one field's match is enough.
	either bool
}

// in returns the matching days of that month.
func (d *days) in(year int, month time.Month) set {
	lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC)
	m := calendarMonth{length: lastDay.Day()}
	m.firstWeekday = (int(lastDay.Weekday()) + 36 - m.length) % 7
	all := set(1)<<(m.length+1) - 2
	if d.either {
		return all & (d.byMonth(m) | d.byWeek(m))
	}
	return all & d.byMonth(m) & d.byWeek(m)
}

func (d *days) byMonth(m calendarMonth) set {
	matching := d.ofMonth
	if d.last {
		matching |= 1 << m.length
	}
	if d.lastWeekday {
		matching |= 1 << m.nearestWorkingDay(m.length)
	}
	for day, ok := d.nearestWeekday.from(1); ok && day <= m.length; day, ok = d.nearestWeekday.from(day + 1) {
		matching |= 1 << m.nearestWorkingDay(day)
	}
	return matching
}

func (d *days) byWeek(m calendarMonth) set {
	matching := m.daysOn(d.ofWeek) | m.daysOn(d.lastOfWeek)&(week<<(m.length-6))
	for n, weekdays := range d.nthOfWeek {
		matching |= m.daysOn(weekdays) & (week << (7*n + 1))
	}
	return matching
}

// week is seven days in a row.
const week set = 1<<7 - 1

type calendarMonth struct{ length, firstWeekday int }

// daysOn returns those of the days 1 to 35 that fall on one of weekdays.
func (m calendarMonth) daysOn(weekdays set) set {
	first := ((weekdays | weekdays<<7) >> m.firstWeekday & week) << 1
	return first | first<<7 | first<<14 | first<<21 | first<<28
}

// nearestWorkingDay does not leave the month.
func (m calendarMonth) nearestWorkingDay(day int) int {
	switch w := time.Weekday((m.firstWeekday + day - 1) % 7); {
	case w == time.Saturday && day == 1:
		return day + 2
	case w == time.Saturday:
		return day - 1
	case w == time.Sunday && day == m.length:
		return day - 2
	case w == time.Sunday:
		return day + 1
	}
	return day
}
