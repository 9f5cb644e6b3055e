package crontab_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/importers/crontab"
	"github.com/scheduld/scheduld/internal/importers/importertest"
)

func TestCronieOptionsAreRemovedAndNoted(t *testing.T) {
	for _, c := range []struct {
		options       crontab.Options
		line          string
		expectedNotes []string
	}{
		{asRoot, "0 1 * * * -n echo -n $A", []string{"a:2: the option -n"}},
		{crontab.Options{}, "@daily\t-n\techo -n $A", []string{"a:2: the option -n"}},
		{asSystem, "0 1 * * * root -q -n echo -n $A", []string{"a:2: the option -n", "a:2: the option -q"}},
		{asSystem, "-0 1 * * * root echo -n $A", []string{"a:2: the leading -"}},
		{asRoot, "-@daily echo -n $A", []string{"a:2: the leading -"}},
	} {
		loaded, result := load(t, c.options, "HOME=/\n"+c.line)
		if args := loaded.Jobs[0].Action.(config.CommandAction).Args; args[len(args)-1] != "echo -n $A" {
			t.Errorf("%s: runs %q", c.line, args)
		}
		importertest.ExpectRemarks(t, result.Notes, c.expectedNotes...)
	}
}

func TestCronieRandomRangesResolveWithinBounds(t *testing.T) {
	for _, c := range []struct {
		schedule              string
		fieldIndex, low, high int
	}{
		{"6~15 * * * *", 0, 6, 15}, {"~ * * * *", 0, 0, 59}, {"~3 * * * *", 0, 0, 3}, {"0 20~ * * *", 1, 20, 23},
		{"0 0 ~ 2 *", 2, 1, 28}, {"0 0 30~ * *", 2, 30, 30}, {"0 0 1 oct~ *", 3, 10, 12}, {"0 0 * * Mon~fri", 4, 1, 5},
	} {
		var source strings.Builder
		for jobIndex := range 600 {
			fmt.Fprintf(&source, "%s ~/job%d\n", c.schedule, jobIndex)
		}
		loaded, result := load(t, asRoot, source.String())
		var values []int
		for _, job := range loaded.Jobs {
			value, err := strconv.Atoi(strings.Fields(job.When.Text)[c.fieldIndex])
			if err != nil {
				t.Fatal(err)
			}
			values = append(values, value)
		}
		if low, high := slices.Min(values), slices.Max(values); low != c.low || high != c.high {
			t.Errorf("%s: got values from %d to %d, expected %d to %d", c.schedule, low, high, c.low, c.high)
		}
		importertest.ExpectRemarks(t, result.Notes[:1], "a:1: the random range")
		if _, repeated := load(t, asRoot, source.String()); !slices.Equal(repeated.TOML, result.TOML) {
			t.Errorf("%s: a second import differs", c.schedule)
		}
	}
	if loaded, _ := load(t, asRoot, "1,7~7,30-40 2~2 * * * true"); loaded.Jobs[0].When.Text != "1,7,30-40 2 * * *" {
		t.Errorf("a list became %q", loaded.Jobs[0].When.Text)
	}
}

func TestCronieRangeEndingOnSundayNamesItsReplacement(t *testing.T) {
	for weekdays, replacement := range map[string]string{"mon-sun": "mon-7", "5-0": "5-7", "Tue-SUN/2": "Tue-7/2"} {
		_, result := load(t, asRoot, "0 0 * * "+weekdays+" true")
		if notes := config.Problems(result.Notes).Error(); !strings.Contains(notes, "cronie runs it through Sunday: for that, write "+replacement+" ") {
			t.Errorf("%s: got notes %s", weekdays, notes)
		}
		loaded, result := load(t, asRoot, "0 0 * * "+replacement+" true")
		if schedule := loaded.Jobs[0].When.Text; schedule != "0 0 * * "+replacement || len(result.Notes) > 0 {
			t.Errorf("%s became %q, with notes %v", replacement, schedule, result.Notes)
		}
	}
}

func TestCronieInvalidExtensionsAreRejected(t *testing.T) {
	for line, expected := range map[string]string{
		"15~6 * * * * true":    "schedule: 15~6 is not a valid random range",
		"0~60 * * * * true":    "schedule: 0~60 is not a valid random range",
		"0~59/10 * * * * true": "schedule: 0~59/10 is not a valid random range",
		"@daily -s true":       `the command starts with the unsupported option "-s"`,
		"@daily -n":            "has no command",
		"-":                    "is not a line of a crontab",
	} {
		_, err := convert(asRoot, line)
		problems, _ := errors.AsType[config.Problems](err)
		importertest.ExpectRemarks(t, problems, "a:1: "+expected)
	}
}
