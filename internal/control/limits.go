package control

import (
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
)

// The limits on requests. docs/commands.md states them.
const (
	// maxMessageBody leaves room for the largest message that a worker takes.
	maxMessageBody = ipc.MaxLine
	// maxPlainBody is for any other request, and leaves room for the most names.
	maxPlainBody = 4 << 20
	maxNames     = 25_000
	// maxWord bounds a name, an id, a signal or a duration, since errors repeat those.
	maxWord     = 256
	maxUpcoming = 1000
	// These bound the rate of a throttle, in rows a second.
	minRate, maxRate = 0.001, 1e12
)

func bodyLimit(request any) int {
	if _, isMessage := request.(Message); isMessage {
		return maxMessageBody
	}
	return maxPlainBody
}

func errBodyTooLarge(limit int) error { return usagef("the request is over %d MiB", limit>>20) }

// CheckLimits returns a [UsageError] for the request of any endpoint that is past a limit.
// The daemon calls it for its own sake, and the client to refuse before it sends.
func CheckLimits(request any) error {
	switch r := request.(type) {
	case string:
		return checkWords(r)
	case StatusRequest:
		return checkWords(r.Names...)
	case WhyRequest:
		return checkWords(r.Name)
	case UpcomingRequest:
		return cmp.Or(checkRange("the number of jobs", r.Jobs, 0, maxUpcoming), checkRange("the number of slots", r.Slots, 0, maxUpcoming))
	case history.Query:
		return checkQuery(r)
	case LogsRequest:
		if r.Lines < 0 {
			return usagef("the number of lines cannot be negative")
		}
		return checkWords(r.Names...)
	case ReloadRequest:
		return nil
	case RunRequest:
		return checkWords(r.Job)
	case StopRunRequest:
		return cmp.Or(checkWords(r.Job, r.Run), checkRange("the firmness", r.Firmness, jobs.Interrupt, jobs.Kill))
	case ThrottleRequest:
		return cmp.Or(checkWords(r.Job, r.MaxLag), checkRate(r.MaxRate))
	case PauseRequest:
		return cmp.Or(checkWords(r.Names...), checkWords(r.By))
	case Targets:
		return checkWords(r.Names...)
	case ScaleRequest:
		return cmp.Or(checkWords(r.Name), checkRange("the count", r.Count, 0, process.MaxCount))
	case SignalRequest:
		return cmp.Or(checkWords(r.Names...), checkWords(r.Signal))
	case Message:
		return checkWords(r.To, r.Timeout)
	}
	panic(fmt.Sprintf("control: no limits for %T", request))
}

func checkQuery(q history.Query) error {
	if err := cmp.Or(checkWords(q.Jobs...), checkWords(q.Run)); err != nil {
		return err
	}
	if err := q.Check(); err != nil {
		return UsageError{err}
	}
	return nil
}

func checkRate(rate *float64) error {
	if rate == nil || *rate == 0 || *rate >= minRate && *rate <= maxRate {
		return nil
	}
	return usagef("max_rate must be from %g to %g rows a second, or 0 for no limit", minRate, maxRate)
}

func checkWords(words ...string) error {
	if len(words) > maxNames {
		return usagef("a request takes up to %d names, not %d", maxNames, len(words))
	}
	for _, word := range words {
		if n := utf8.RuneCountInString(word); n > maxWord {
			return usagef("a name or value may have up to %d characters, and %.20q… has %d", maxWord, word, n)
		}
	}
	return nil
}

func checkRange[N ~int](what string, n, least, most N) error {
	if n < least || n > most {
		return usagef("%s must be from %d to %d", what, least, most)
	}
	return nil
}
