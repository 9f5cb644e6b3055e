package scheduler

import (
	"fmt"
	"testing"
	"time"
)

func TestTheDayFieldsMeanWhatTheCalendarSays(t *testing.T) {
	isWorking := func(day time.Time) bool { return day.Weekday()%6 != 0 }
	// nearestWorking looks one day to each side and then two, within the month.
	nearestWorking := func(to time.Time) time.Time {
		for _, offset := range []int{0, -1, 1, -2, 2} {
			if day := to.AddDate(0, 0, offset); day.Month() == to.Month() && isWorking(day) {
				return day
			}
		}
		panic(to)
	}
	cases := map[string]func(day time.Time) bool{
		"L * *": func(day time.Time) bool { return day.AddDate(0, 0, 1).Day() == 1 },
		"LW * *": func(day time.Time) bool {
			return day.Equal(nearestWorking(day.AddDate(0, 0, 1-day.Day()).AddDate(0, 1, -1)))
		},
		"31 * 2": func(day time.Time) bool { return day.Day() == 31 || day.Weekday() == time.Tuesday },
	}
	for n := 1; n <= 31; n++ {
		cases[fmt.Sprintf("%dW * *", n)] = func(day time.Time) bool {
			named := day.AddDate(0, 0, n-day.Day())
			return named.Month() == day.Month() && day.Equal(nearestWorking(named))
		}
	}
	for w := range time.Weekday(7) {
		cases[fmt.Sprintf("* * %d", w)] = func(day time.Time) bool { return day.Weekday() == w }
		cases[fmt.Sprintf("* * %dL", w)] = func(day time.Time) bool { return day.Weekday() == w && day.AddDate(0, 0, 7).Month() != day.Month() }
		for n := 1; n <= 5; n++ {
			cases[fmt.Sprintf("* * %d#%d", w, n)] = func(day time.Time) bool { return day.Weekday() == w && (day.Day()+6)/7 == n }
		}
	}
	for fields, matches := range cases {
		c, err := ParseCron("0 0 "+fields, time.UTC)
		if err != nil {
			t.Fatal(err)
		}
		// The calendar repeats after 28 years.
		for day := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 2029; day = day.AddDate(0, 0, 1) {
			if got := c.days.in(day.Year(), day.Month()).has(day.Day()); got != matches(day) {
				t.Fatalf("%q on %s: %v", fields, day.Format("Mon 2006-01-02"), got)
			}
		}
	}
}
