package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/jobs"
)

// An answer is what came of offering a row.
type answer struct {
	// won says that the row is this run's, and taken that it is another's.
	won, taken bool
	// The rest says what kept the row out.
	holder, waiter *OpenRun
	pause          string
	tooOld         bool
}

// decide only decides: which status to offer next, or why there is no run.
func (a answer) decide(k *claim, offered string) (next string, refusal error) {
	switch {
	case a.won:
		return offered, nil
	case a.taken:
		return "", jobs.ErrElsewhere
	case a.pause != "":
		return "", errors.New("paused " + a.pause)
	case a.tooOld:
		return "", fmt.Errorf("the slot is over %s old by the database's clock, and a later one has been claimed", duration.Format(claimWindow))
	case a.holder == nil:
		return running, nil // it has ended in between
	case k.Trigger != jobs.ToTakeOver && a.waiter == nil && k.mayWait():
		return queued, nil
	}
	return string(jobs.Skipped), nil
}

// offer inserts the run's row: one round trip and one commit. If that does not
// say that it won, the row is read back, since a lost reply may hide a win.
func (c *Cluster) offer(ctx context.Context, k *claim, status string) (found answer, err error) {
	now := c.Now()
	var turn any
	if status == queued {
		turn = waits
	} else if status == running && k.Overlap != jobs.OverlapAllow {
		turn = holds
	}
	k.started = now
	old := k.isSlot() && now.Sub(k.Slot) > claimWindow/2
	condition, conditionArgs := c.mayClaim(k, status, old)
	args := append(c.key(k, k.ID, k.lease.token, status, turn, now.UnixMicro(), AsJSON(c.detail(k))), conditionArgs...)
	err = persist(ctx, func() error {
		return c.use(ctx, func(d *db) {
			found = answer{won: d.exec(`{insert new} INTO scheduld_runs (cluster, job, slot, ticket, run, token, status, turn, started, detail)
				SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM (SELECT 1) one WHERE `+condition+` {if new}`, args...)}
			if !found.won {
				found = c.readBack(d, k, old)
			}
		})
	})
	if err != nil {
		err = cmp.Or(context.Cause(ctx), unreachable(err))
	}
	return found, err
}

// mayClaim returns the condition of an offer, besides the unique keys. old says that its slot may be beyond claimWindow.
func (c *Cluster) mayClaim(k *claim, status string, old bool) (condition string, args []any) {
	condition = "1 = 1"
	if k.isSlot() {
		// Claims are pruned, and so an old slot's row proves nothing by its absence.
		condition = `NOT EXISTS (SELECT 1 FROM scheduld_marks WHERE cluster = ? AND kind = 'pause' AND name = ?) AND ({now} < ?`
		if args = append(args, c.opts.Name, k.Job, k.Slot.Add(claimWindow).UnixMicro()); old {
			condition += ` OR NOT EXISTS (` + laterSlots + `)`
			args = append(args, c.key(k)[:3]...)
		}
		condition += ")"
	}
	if status == running && k.mayWait() {
		// The run that waits goes first, though its host may not have seen yet that the job is free.
		condition += ` AND NOT EXISTS (SELECT 1 FROM scheduld_runs WHERE cluster = ? AND job = ? AND turn = ?)`
		args = append(args, c.opts.Name, k.Job, waits)
	}
	return condition, args
}

// readBack finds out why an offer inserted no row.
func (c *Cluster) readBack(d *db, k *claim, old bool) (found answer) {
	for _, r := range d.query(`SELECT run, token FROM scheduld_runs`+whereClaim, c.key(k)...) {
		run, token := r.text(), r.text()
		won := run == k.ID && token == k.lease.token
		return answer{won: won, taken: !won}
	}
	if found.holder, found.waiter = c.turns(d, k.Job); found.holder == nil && found.waiter != nil {
		c.promote(d, found.waiter)
	}
	if k.isSlot() {
		found.pause = c.readMark(d, Pause, k.Job).Note
		found.tooOld = old && c.Now().Sub(k.Slot) >= claimWindow && len(d.query(laterSlots+` LIMIT 1`, c.key(k)[:3]...)) > 0
	}
	return found
}

// skip claims a slot as skipped, so that one host tells of it, and a slower one does not run it after all.
func (c *Cluster) skip(ctx context.Context, k *claim, found answer) error {
	reason := fmt.Sprintf("run %s on %s is still going after %s", found.holder.Run.Run, found.holder.Host, duration.Rough(max(0, k.started.Sub(found.holder.Started))))
	if found.waiter != nil {
		reason += ", and another waits for it"
	}
	if k.Trigger == jobs.ToTakeOver {
		return jobs.ErrElsewhere
	} else if k.isSlot() {
		if found, err := c.offer(ctx, k, string(jobs.Skipped)); err == nil && found.taken {
			return jobs.ErrElsewhere
		}
		c.noteRow(k.Job)
	}
	return errors.New(reason)
}
