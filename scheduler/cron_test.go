package scheduler_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/scheduler"
)

func parseTime(text string) time.Time { return testkit.Must(time.Parse(time.RFC3339Nano, text)) }

func cronIn(zone, expr string) *scheduler.Cron {
	return testkit.Must(scheduler.ParseCron(expr, testkit.Must(time.LoadLocation(zone))))
}

func corpus(t *testing.T, name string) []string {
	t.Helper()
	dir := os.Getenv("SCHEDULD_TEST_DATA")
	if dir == "" {
		t.Skip("SCHEDULD_TEST_DATA names no folder with cron corpora")
	}
	text := string(testkit.Must(os.ReadFile(filepath.Join(dir, name))))
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func TestCronCorpus(t *testing.T) {
	for _, row := range corpus(t, "cron_cases.tsv")[1:] {
		cells := strings.Split(row, "\t")
		c, err := scheduler.ParseCron(cells[0], testkit.Must(time.LoadLocation(cells[1])))
		if err != nil {
			t.Errorf("%s: %v", row, err)
		} else if got := c.Next(parseTime(cells[2])); !got.Equal(parseTime(cells[3])) {
			t.Errorf("%s: got %s", row, got.Format(time.RFC3339))
		}
	}
}

func TestInvalidCronCorpus(t *testing.T) {
	for _, expr := range corpus(t, "cron_invalid.txt") {
		if _, err := scheduler.ParseCron(expr, time.UTC); err == nil {
			t.Errorf("%q was accepted", expr)
		}
	}
}

func TestCronSlots(t *testing.T) {
	for _, c := range []struct{ name, zone, expr, from, want string }{
		{"a skipped time fires at the end of the gap", "America/Los_Angeles", "0 2 * * *", "2025-03-08T12:00:00Z", "2025-03-09T10:00:00Z 2025-03-10T09:00:00Z"},
		{"inside the gap", "America/New_York", "30 2 * * *", "2026-03-08T00:00:00Z", "2026-03-08T07:00:00Z 2026-03-09T06:30:00Z"},
		{"a repeated time fires in the first pass", "America/New_York", "30 1 * * *", "2026-11-01T00:00:00Z", "2026-11-01T05:30:00Z 2026-11-02T06:30:00Z"},
		{"hourly over the gap", "America/Los_Angeles", "0 * * * *", "2021-03-14T09:00:00Z", "2021-03-14T10:00:00Z 2021-03-14T11:00:00Z"},
		{"hourly over the repeat", "America/New_York", "0 * * * *", "2026-11-01T04:30:00Z", "2026-11-01T05:00:00Z 2026-11-01T06:00:00Z 2026-11-01T07:00:00Z"},
		{"a change at midnight", "America/Santiago", "0 12 * * sat", "2026-09-05T17:00:00Z", "2026-09-12T15:00:00Z"},
		{"a change of half an hour", "Australia/Lord_Howe", "0 12 * * *", "2026-04-04T02:00:00Z", "2026-04-05T01:30:00Z"},
		{"a missing day", "Pacific/Apia", "0 12 31 * *", "2011-12-29T00:00:00Z", "2011-12-30T22:00:00Z"},
		{"the end of a distant leap year", "Europe/Berlin", "0 0 1 1 *", "2040-12-31T12:00:00Z", "2040-12-31T23:00:00Z 2041-12-31T23:00:00Z"},
		{"five fields", "UTC", "5 5 * * *", "2026-01-01T00:00:00Z", "2026-01-01T05:05:00Z 2026-01-02T05:05:00Z"},
		{"six fields", "UTC", "0 5 5 * * *", "2026-01-01T00:00:00Z", "2026-01-01T05:05:00Z 2026-01-02T05:05:00Z"},
		{"a star step needs both days", "UTC", "0 0 */2 * mon", "2026-01-01T00:00:00Z", "2026-01-05T00:00:00Z 2026-01-19T00:00:00Z"},
		{"either day", "UTC", "0 0 2 * mon", "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z 2026-01-05T00:00:00Z"},
		{"a range up to Sunday", "UTC", "0 0 * * Sat-SUN", "2026-01-01T00:00:00Z", "2026-01-03T00:00:00Z 2026-01-04T00:00:00Z 2026-01-10T00:00:00Z"},
		{"last days", "UTC", "0 0 L,LW * ?", "2026-01-01T00:00:00Z", "2026-01-30T00:00:00Z 2026-01-31T00:00:00Z"},
		{"weekdays in the month", "UTC", "0 0 * * friL,mon#2", "2026-01-01T00:00:00Z", "2026-01-12T00:00:00Z 2026-01-30T00:00:00Z"},
		{"the longest wait", "UTC", "0 0 29 2 */7", "2088-03-01T00:00:00Z", "2128-02-29T00:00:00Z"},
		{"a step as wide as its field", "UTC", "*/60 * * * *", "2026-01-01T00:00:00Z", "2026-01-01T01:00:00Z"},
		{"a zone prefix before a tab", "UTC", "CRON_TZ=Asia/Tokyo\t@Daily", "2026-01-01T00:00:00Z", "2026-01-01T15:00:00Z"},
	} {
		t.Run(c.name, func(t *testing.T) {
			schedule, slot := cronIn(c.zone, c.expr), parseTime(c.from)
			for want := range strings.FieldsSeq(c.want) {
				if slot = schedule.Next(slot); !slot.Equal(parseTime(want)) {
					t.Fatalf("got %s, want %s", slot.UTC().Format(time.RFC3339), want)
				}
			}
		})
	}
}

func TestCronErrorsNameTheWayOut(t *testing.T) {
	for expr, want := range map[string]string{
		"*/90 * * * *":           `every = "90m"`,
		"0 */25 * * *":           `every = "25h"`,
		"0 0 30 2 *":             "never fire",
		"@reboot":                `after = "0s"`,
		"@every 5s":              "every =",
		"*-5 * * * *":            `minute "*-5"`,
		"1,,2 * * * *":           `minute "1,,2"`,
		"0 22-2 * * *":           "rising ranges",
		"0 0 * * 8":              "0-7",
		"0 0 * * sunmon":         "day of week",
		"0 0 1-5W * *":           "day of month",
		"* * * *":                "found 4 fields",
		"":                       "found 0 fields",
		"CRON_TZ=UTC":            "found 0 fields",
		"TZ= * * * * *":          "unknown time zone",
		"CRON_TZ=Mars * * * * *": "unknown time zone",
	} {
		if _, err := scheduler.ParseCron(expr, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", expr, err, want)
		}
	}
}

// The reference walks minute by minute with a clock on the wall, as cron itself does.
func TestCronAgreesWithAWalkOverClockChanges(t *testing.T) {
	zones := []string{"America/New_York", "Europe/Dublin", "Australia/Lord_Howe", "America/Santiago", "Antarctica/Troll", "Africa/Cairo"}
	rapid.Check(t, func(t *rapid.T) {
		zone := testkit.Must(time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone")))
		_, change := time.Date(rapid.IntRange(2024, 2036).Draw(t, "year"), time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, zone).ZoneBounds()
		minute := rapid.IntRange(0, 59).Draw(t, "minute")
		hours := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 2, 3, 23}), 1, 3).Draw(t, "hours")
		hourField, fixed := strings.ReplaceAll(strings.Trim(fmt.Sprint(hours), "[]"), " ", ","), rapid.Bool().Draw(t, "fixed")
		if !fixed {
			hourField, hours = "*/24,"+hourField, append(hours, 0)
		}
		schedule := testkit.Must(scheduler.ParseCron(fmt.Sprintf("%d %s * * *", minute, hourField), zone))
		reading := func(at time.Time) time.Time {
			_, offset := at.In(zone).Zone()
			return at.UTC().Add(time.Duration(offset) * time.Second)
		}
		matches := func(r time.Time) bool { return r.Minute() == minute && slices.Contains(hours, r.Hour()) }

		from := change.Add(-26 * time.Hour)
		furthest, next := reading(from), schedule.Next(from)
		for at := from.Add(time.Minute); at.Before(change.Add(26 * time.Hour)); at = at.Add(time.Minute) {
			due := !fixed && matches(reading(at))
			for fixed && furthest.Before(reading(at)) {
				furthest = furthest.Add(time.Minute)
				due = due || matches(furthest)
			}
			if due != next.Equal(at) {
				t.Fatalf("at %v: due is %v, but the next slot is %v", at, due, next)
			}
			next = schedule.Next(at)
		}
	})
}

func FuzzParseCron(f *testing.F) {
	for _, seed := range []string{"* * * * *", "0 0 L,15W * 5#3", "CRON_TZ=UTC @daily", "1-5/2 */3 ? jan-mar fri-sun"} {
		f.Add(seed)
	}
	from, zone := parseTime("2026-03-01T00:00:00Z"), testkit.Must(time.LoadLocation("UTC"))
	f.Fuzz(func(t *testing.T, expr string) {
		if c, err := scheduler.ParseCron(expr, zone); err == nil && c.Location() == zone && !c.Next(from).After(from) {
			t.Errorf("%q was accepted, but does not fire", expr)
		}
	})
}
