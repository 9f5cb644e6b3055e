package recent

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/supervisor"
)

func TestTailIsTheLastWholeLinesThatFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 30
		var tail, all []byte
		for _, lines := range rapid.SliceOfN(rapid.StringMatching(`([a-z]{0,20}\n){1,4}`), 1, 10).Draw(t, "writes") {
			tail, all = appendTail(tail, []byte(lines), limit), append(all, lines...)
		}
		for len(all) > limit {
			_, all, _ = bytes.Cut(all, []byte("\n"))
		}
		if !bytes.Equal(tail, all) {
			t.Fatalf("got %q, want %q", tail, all)
		}
	})
}

func TestTailOfOneLongLineIsCutBetweenCharacters(t *testing.T) {
	if got := string(appendTail(nil, []byte("日本語\n"), 6)); got != "語\n" {
		t.Errorf("got %q", got)
	}
}

func lastOf(r *Recent, n int, name string) (words []string) {
	for _, e := range r.Last(n, time.Now().Add(time.Hour), func(s event.Source) bool { return name == "" || s.Name() == name }) {
		words = append(words, e.String())
	}
	return words
}

func TestAFloodPushesOutOnlyItsOwnLines(t *testing.T) {
	var r Recent
	r.Output(event.Source{Job: "calm"}, supervisor.Stdout, []byte("one\r\ntwo\n"))
	for i := range 100_000 {
		r.Output(event.Source{Process: "flood"}, supervisor.Stdout, fmt.Appendf(nil, "%d\n", i))
	}
	if got := lastOf(&r, 10, "calm"); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("got %q", got)
	}
	if got := lastOf(&r, 2, ""); !slices.Equal(got, []string{"99998", "99999"}) {
		t.Errorf("got %q", got)
	}
	if kept := len(lastOf(&r, 100_000, "flood")); kept > maxBytes/itemBytes {
		t.Errorf("%d lines are kept", kept)
	}
}

func TestLastWordsAreThoseOfTheLastLife(t *testing.T) {
	var r Recent
	web := event.Source{Process: "web", Instance: 1}
	for _, life := range []string{"first\n", "second\n"} {
		r.Output(web, supervisor.Stderr, []byte(life))
		r.Output(web, supervisor.Stdout, []byte(strings.Repeat("noise\n", 10_000)))
		r.Event(event.Event{Source: web, Detail: event.ProcessExited{}})
	}
	r.Output(web, supervisor.Stderr, []byte("still alive\n"))
	if got := r.LastWords(web); got != "second\n" {
		t.Errorf("got %q", got)
	}
}

func TestLongErrorsCountTowardsTheBound(t *testing.T) {
	var r Recent
	var bus event.Bus
	r.Configure(1, func(string) bool { return true })
	bus.Subscribe(&r)
	for range 100 {
		event.Jobs{Bus: &bus}.Finished(jobs.Run{Job: "a"}, jobs.Outcome{Status: jobs.Failed, Err: errors.New(strings.Repeat("x", 1<<20))})
	}
	if kept := strings.Join(lastOf(&r, 100, "a"), ""); len(kept) > maxBytes || !strings.HasSuffix(kept, "x… (1.0 MiB in all)") {
		t.Errorf("%d bytes are kept", len(kept))
	}
}

func TestStdoutDoesNotPushOutTheEndOfStderr(t *testing.T) {
	tail := Tail{Limit: 24}
	tail.Add(supervisor.Stderr, []byte("boom\n"))
	tail.Add(supervisor.Stdout, []byte("one\n"))
	if got := tail.String(); got != "boom\none\n" {
		t.Errorf("got %q", got)
	}
	tail.Add(supervisor.Stdout, []byte("two\nthree\nfour\nfive\nsix\n"))
	if got := tail.String(); got != "boom\n[…]\nfive\nsix\n" {
		t.Errorf("got %q", got)
	}
}
