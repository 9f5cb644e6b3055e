package main

import "testing"

func TestJudge(t *testing.T) {
	slow, fast := figure{Name: "slow", Value: 8}, figure{Name: "fast", Value: 2}
	missing := figure{Name: "missing", NotRun: "not run"}
	for name, c := range map[string]struct {
		unit    unit
		others  []figure
		target  target
		ratio   float64
		verdict verdict
	}{
		"the lowest time is the rival":      {seconds, []figure{slow, fast}, ratio(0.25), 0.5, notMet},
		"the highest rate is the rival":     {perSecond, []figure{slow, fast}, ratio(0.25), 0.125, notMet},
		"a named rival":                     {seconds, []figure{slow, fast, missing}, ratio(0.25).to("slow"), 0.125, met},
		"a missing peer might be the best":  {seconds, []figure{slow, missing}, ratio(0.25), 0.125, unknown},
		"a limit needs no peer":             {seconds, []figure{missing}, limit(1), 0, met},
		"a row without a target has no say": {seconds, []figure{fast}, noTarget, 0.5, ""},
	} {
		got := judge(row{Unit: c.unit, Ours: figure{Value: 1}, Others: c.others}, c.target)
		if got.Ratio != c.ratio || got.Verdict != c.verdict {
			t.Errorf("%s: got %v and %q, want %v and %q", name, got.Ratio, got.Verdict, c.ratio, c.verdict)
		}
	}
}
