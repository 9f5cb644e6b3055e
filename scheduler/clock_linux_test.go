package scheduler

import "testing"

func TestRingTime(t *testing.T) {
	const now, second = int64(1e18), int64(1e9)
	for name, c := range map[string]struct{ alarm, lastRang, want int64 }{
		"a distant alarm is announced":   {now + second, now, now + second - lead},
		"and then rings on time":         {now + lead, now, now + lead},
		"dense alarms share a ring":      {now + 1, now, now + minGap},
		"one that is past rings at once": {now - 1, now - second, now - 1},
		"so it does after a step back":   {now, now + second, now},
	} {
		if got := ringTime(c.alarm, now, c.lastRang); got != c.want {
			t.Errorf("%s: it rings in %d ns, want %d", name, got-now, c.want-now)
		}
	}
}
