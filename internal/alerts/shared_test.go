package alerts

import (
	"testing"
	"time"
)

func TestASharedTroubleIsToldOnce(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	failure, success := news{failures: 1, failedAt: at(0)}, news{succeeded: at(1)}
	type step struct {
		news
		ms     int
		silent bool
		want   Stage
	}
	for name, steps := range map[string][]step{
		"a host reads the clock as earlier": {{failure, 100, false, Failing}, {news{}, 90, false, ""}, {failure, 95, false, ""}},
		"a success follows at once":         {{news{failures: 1, failedAt: at(0), succeeded: at(1)}, 2, false, Failing}, {success, 3, false, Recovered}, {success, 4, false, ""}},
		"a success came before":             {{failure, 2, false, Failing}, {news{succeeded: at(-1)}, 3, false, ""}},
		"its host is stopping":              {{failure, 2, true, ""}, {success, 3, false, Failing}, {success, 4, false, Recovered}},
		"a host comes back after the end":   {{failure, 2, false, Failing}, {success, 3, false, Recovered}, {failure, 4, false, ""}, {news{failures: 1, failedAt: at(2)}, 5, false, Failing}},
		"an old failure arrives late":       {{news{failures: 1, failedAt: at(5)}, 6, false, Failing}, {failure, 7, false, ""}, {success, 8, false, ""}},
	} {
		var r revision
		for i, s := range steps {
			s.sent = r.Sending
			if r = (reviser{remindAfter: time.Hour, silent: s.silent, lease: "a"}).revise(r.note, s.news, at(s.ms)); r.stage != s.want {
				t.Errorf("%s, step %d: got %q, want %q", name, i, r.stage, s.want)
			}
		}
	}
}

func TestNoReminderFollowsASuccessWhileTheFirstAlertIsOnItsWay(t *testing.T) {
	start, v := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), reviser{remindAfter: time.Hour, lease: "a"}
	first := v.revise("", news{failures: 1, failedAt: start}, start)
	n := news{succeeded: start.Add(time.Minute), taken: first.Sending}
	if r := v.revise(first.note, n, start.Add(2*time.Hour)); r.stage != "" {
		t.Errorf("got %q before the first alert was sent", r.stage)
	}
	n.finish(first.Sending)
	if r := v.revise(first.note, n, start.Add(2*time.Hour)); r.stage != Recovered {
		t.Errorf("got %q once it was sent", r.stage)
	}
}

func TestAnAlertOutlivesTheHostThatTookIt(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	type step struct {
		// does is fail, succeed, send (what it took), forget (that it took it), die or look.
		host, does string
		want       Stage
	}
	for name, steps := range map[string][]step{
		"it dies first":             {{"a", "fail", Failing}, {"b", "look", ""}, {"a", "die", ""}, {"b", "look", Failing}, {"c", "look", ""}},
		"it dies afterwards":        {{"a", "fail", Failing}, {"a", "send", ""}, {"a", "die", ""}, {"b", "look", ""}},
		"its heir dies too":         {{"a", "fail", Failing}, {"a", "die", ""}, {"b", "look", Failing}, {"b", "die", ""}, {"c", "look", Failing}},
		"a success comes meanwhile": {{"a", "fail", Failing}, {"b", "succeed", ""}, {"a", "die", ""}, {"b", "look", Failing}, {"b", "send", Recovered}},
		"it is an all-clear":        {{"a", "fail", Failing}, {"a", "send", ""}, {"a", "succeed", Recovered}, {"a", "die", ""}, {"b", "look", Recovered}, {"b", "send", ""}},
		"new trouble comes first":   {{"a", "fail", Failing}, {"a", "send", ""}, {"a", "succeed", Recovered}, {"a", "die", ""}, {"b", "fail", Failing}, {"b", "send", ""}},
		"its reply is lost":         {{"a", "fail", Failing}, {"a", "look", ""}, {"a", "forget", Failing}, {"a", "look", ""}},
	} {
		note, lost, hosts := "", map[string]bool{}, map[string]*news{"a": {}, "b": {}, "c": {}}
		for i, s := range steps {
			n, now := hosts[s.host], start.Add(time.Duration(i)*time.Second)
			switch s.does {
			case "fail":
				n.failures, n.failedAt = 1, now
			case "succeed":
				n.succeeded = now
			case "send":
				n.finish(n.taken)
			case "forget":
				n.taken = delivery{}
			case "die":
				lost[s.host] = true
				continue
			}
			r := reviser{remindAfter: time.Hour, lease: s.host, lost: lost}.revise(note, *n, now)
			n.stored(*n, r)
			if note = r.note; r.stage != s.want {
				t.Errorf("%s, step %d: got %q, want %q", name, i, r.stage, s.want)
			}
		}
	}
}
