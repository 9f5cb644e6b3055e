package alerts

import (
	"encoding/json"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

// A Stage says what an alert is.
type Stage string

// The values of [Stage].
const (
	Failing   Stage = "failing"
	Reminder  Stage = "reminder"
	Recovered Stage = "recovered"
	Succeeded Stage = "succeeded"
)

const (
	// A job that flaps gets burst alerts at once, and then one each flapGap on average.
	burst   = 6
	flapGap = 5 * time.Minute
	// maxReminderGap caps the doubling of the time between reminders.
	maxReminderGap = 24 * time.Hour
)

// A trouble is what is known, and what has been told, of one job, one process
// or the configuration. It is stored as JSON.
type trouble struct {
	Active bool `json:"active"`
	// Told says that the last alert said it was active.
	Told      bool      `json:"told"`
	Since     time.Time `json:"since"`
	FailedAt  time.Time `json:"failed_at"`
	Count     int       `json:"count"`
	ToldAt    time.Time `json:"told_at"`
	Reminders int       `json:"reminders"`
	// PaidUntil is when all the alerts so far have been paid for, at one each flapGap.
	PaidUntil time.Time `json:"paid_until"`
	// Report is the latest news.
	Report report `json:"report"`
}

// A report is an event as JSON, and what an alert adds to it.
type report struct {
	Event  json.RawMessage `json:"event"`
	Host   string          `json:"host"`
	Words  string          `json:"words"`
	Output string          `json:"output,omitempty"`
}

func (t *trouble) raise(now time.Time, r report) {
	if !t.Active && !t.Told {
		t.Since, t.Count = now, 0
	}
	t.Active, t.FailedAt, t.Report = true, now, r
	t.Count++
}

// due only decides: which alert to send now, or else how long until one may be, or neither.
func (t *trouble) due(now time.Time, remindAfter time.Duration) (stage Stage, wait time.Duration) {
	switch {
	case t.Active && t.Told:
		gap := backoff.Doubling{First: remindAfter, Max: max(remindAfter, maxReminderGap)}.Delay(min(t.Reminders, 40))
		stage, wait = Reminder, t.ToldAt.Add(gap).Sub(now)
	case t.Active:
		// Only an all-clear waits its turn, so that no trouble goes untold.
		stage = Failing
	case t.Told:
		stage, wait = Recovered, t.PaidUntil.Sub(now)-(burst-1)*flapGap
	}
	if wait > 0 && !now.Before(t.ToldAt) { // or else the clock was set back
		return "", wait
	}
	return stage, 0
}

func (t *trouble) told(now time.Time, stage Stage) {
	if t.Told, t.ToldAt = t.Active, now; stage == Reminder {
		t.Reminders++
		return
	}
	if t.Reminders = 0; t.PaidUntil.Before(now) || t.PaidUntil.Sub(now) > 2*burst*flapGap {
		t.PaidUntil = now
	}
	t.PaidUntil = t.PaidUntil.Add(flapGap)
}
