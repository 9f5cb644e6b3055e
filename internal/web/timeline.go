package web

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/duration"
)

const maxLanes = 12

// A timeline has a lane for each of the jobs that fire soonest.
type timeline struct {
	// Span is the one of Spans that is shown.
	Span, Half string
	Spans      []string
	Lanes      []lane
	// More says that further jobs fire in that time.
	More bool
}

type lane struct {
	Job   string
	Next  time.Time
	Slots []percent
	// Dense says that the slots are too many to draw one by one.
	Dense bool
}

func (s *Server) timeline(ctx context.Context, span string) (timeline, error) {
	const maxJobs, maxSlots = 100, 24
	t := timeline{Span: "1h", Spans: []string{"1m", "1h", "1d"}}
	if slices.Contains(t.Spans, span) {
		t.Span = span
	}
	length, _ := duration.Parse(t.Span) // it is one of ours
	t.Half = duration.Format(length / 2)

	now := time.Now()
	all, err := control.Upcoming.Call(ctx, s.client, control.UpcomingRequest{Until: now.Add(length), Jobs: maxJobs, Slots: maxSlots})
	t.Lanes, t.More = chooseLanes(all, now, length), len(all) > maxLanes
	return t, err
}

func chooseLanes(all []control.Firings, now time.Time, length time.Duration) (lanes []lane) {
	for _, firings := range all {
		l := lane{Job: firings.Job, Next: firings.Slots[0], Dense: firings.More}
		for _, slot := range firings.Slots {
			l.Slots = append(l.Slots, share(slot.Sub(now), length))
		}
		lanes = append(lanes, l)
	}
	slices.SortStableFunc(lanes, compareLanes)
	// Jobs that fire all the time must not crowd out the others.
	if dense := slices.IndexFunc(lanes, func(l lane) bool { return !l.Dense }); dense > maxLanes/3 && len(all) > maxLanes {
		lanes = slices.Delete(lanes, max(maxLanes/3, dense-(len(all)-maxLanes)), dense)
	}
	return lanes[:min(len(lanes), maxLanes)]
}

// compareLanes orders dense lanes by name, or they would trade places with each update.
func compareLanes(a, b lane) int {
	switch {
	case a.Dense && b.Dense:
		return strings.Compare(a.Job, b.Job)
	case a.Dense:
		return -1
	case b.Dense:
		return 1
	}
	return a.Next.Compare(b.Next)
}
