package alerts

import (
	"encoding/json"
	"time"

	"github.com/scheduld/scheduld/internal/cluster"
)

// A sharedTrouble is stored as JSON.
type sharedTrouble struct {
	trouble
	// EndedAt is the success that last ended it.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Sending is the alert that a host has taken, until its job has run.
	Sending delivery `json:"sending,omitzero"`
}

func readTrouble(note string) (t sharedTrouble) {
	_ = json.Unmarshal([]byte(note), &t) // no note is no trouble
	return t
}

// A delivery is one host's taking of an alert. The zero value is none.
type delivery struct {
	Stage Stage  `json:"stage"`
	Lease string `json:"lease"`
	// At is in microseconds since the Unix epoch.
	At int64 `json:"at"`
}

// news is what this host has yet to add to a shared trouble, and its last success.
type news struct {
	failures            int
	failedAt, succeeded time.Time
	failure, success    report
	// onlyOverdue says that no run has failed.
	onlyOverdue bool
	// taken is the last alert that this host gave to its courier. sent is the same once that is done, until it is stored.
	taken, sent delivery
}

// stored takes out of n the part that has led to a revision in the database.
func (n *news) stored(part news, r revision) {
	if n.failures -= part.failures; n.sent == part.sent {
		n.sent = delivery{}
	}
	if r.stage != "" {
		n.taken = r.Sending
	}
}

func (n *news) finish(d delivery) {
	if d == n.taken {
		n.sent = d
	}
}

// applyTo takes one step, so that a failure is told even if a success has followed it.
// A host that was out of reach brings old failures.
func (n *news) applyTo(t *sharedTrouble) {
	switch {
	case n.failures == 0:
		// A trouble is told before it can end.
		if t.Active && t.Told && t.Sending.Stage != Failing && n.succeeded.After(t.FailedAt) {
			t.Active, t.Report, t.EndedAt = false, n.success, n.succeeded
		}
	case n.failedAt.Before(t.EndedAt): // another host has told of that spell
	case t.Active && n.failedAt.Before(t.FailedAt):
		t.Count += n.failures
	default:
		t.raise(n.failedAt, n.failure)
		t.Count += n.failures - 1
	}
}

// A reviser decides what this host makes of a stored trouble. It does no I/O.
type reviser struct {
	remindAfter time.Duration
	// silent leaves any alert to the other hosts.
	silent bool
	// lease is this host's, and lost holds some that have ended.
	lease string
	lost  map[string]bool
}

// A revision is a stored trouble after some news, and the alert that is then due.
type revision struct {
	sharedTrouble
	note    string
	stage   Stage
	changed bool
}

func (v reviser) revise(note string, n news, now time.Time) (r revision) {
	old := readTrouble(note)
	r.sharedTrouble = old
	if lead := r.ToldAt.Sub(now); lead > 0 && lead < time.Minute {
		now = r.ToldAt // two readings of the clock differ a little; it was not set back
	}
	if r.Sending == n.sent {
		r.Sending = delivery{}
	}
	n.applyTo(&r.sharedTrouble)
	if v.isAbandoned(r.Sending, n) {
		r.untell()
	}
	// A trouble that is over, and waits only for its first alert to be sent, needs no reminder.
	over := r.Sending.Stage == Failing && n.succeeded.After(r.FailedAt)
	if stage, _ := r.due(now, v.remindAfter); stage != "" && !v.silent && !over {
		r.told(now, stage)
		if r.stage, r.Sending = stage, (delivery{stage, v.lease, now.UnixMicro()}); stage == Reminder {
			r.Sending = delivery{} // another follows anyway
		}
	}
	if r.Active || r.Told || r.PaidUntil.After(now) || r.Sending != (delivery{}) {
		r.note = cluster.AsJSON(r.sharedTrouble)
	}
	r.changed = r.stage != "" || r.Active != old.Active || r.Sending != old.Sending || r.note == ""
	return r
}

// isAbandoned reports whether nobody will send an alert: its host is gone, or is this one and never heard that it had taken it.
func (v reviser) isAbandoned(d delivery, n news) bool {
	return d != delivery{} && (v.lost[d.Lease] || d.Lease == v.lease && d != n.taken)
}

// untell makes the alert that is being sent due again. New trouble takes the place of an all-clear.
func (t *sharedTrouble) untell() {
	t.Told = t.Sending.Stage == Recovered && !t.Active
	t.Sending, t.PaidUntil = delivery{}, t.PaidUntil.Add(-flapGap)
}
