package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// A Kind is a sort of mark that all hosts share. Its text is stored.
type Kind string

// The values of [Kind] that are part of each [View].
const (
	Pause    Kind = "pause"
	Throttle Kind = "throttle"
	Trouble  Kind = "trouble"

	lastRun     Kind = "last"
	lastSuccess Kind = "success"
)

// A Mark is a note on a job. At grows with each change. The zero value is no mark.
type Mark struct {
	At   time.Time
	Note string
}

type markKey struct {
	kind Kind
	name string
}

const whereMark = ` WHERE cluster = ? AND kind = ? AND name = ?`

func (c *Cluster) readMark(d *db, kind Kind, name string) (mark Mark) {
	for _, r := range d.query(`SELECT stamp, note FROM scheduld_marks`+whereMark, c.opts.Name, string(kind), name) {
		mark = Mark{r.time(), r.text()}
	}
	return mark
}

// Update replaces a note by what change makes of it; an empty one is none. If
// another host gets in between, change is called again with that host's note.
func (c *Cluster) Update(ctx context.Context, kind Kind, name string, change func(old string) string) error {
	key := []any{c.opts.Name, string(kind), name}
	var offered Mark
	for range 100 {
		var done bool
		err := c.ask(ctx, func(d *db) {
			old := c.readMark(d, kind, name)
			if done = d.err != nil || offered.Note != "" && old.Note == offered.Note && old.At.Equal(offered.At); done {
				return // only the reply was lost
			}
			stamp := max(c.Now().UnixMicro(), old.At.UnixMicro()+1)
			switch offered = (Mark{time.UnixMicro(stamp), change(old.Note)}); {
			case offered.Note == old.Note:
				done = true
			case offered.Note == "":
				done = d.exec(`DELETE FROM scheduld_marks`+whereMark+` AND stamp = ?`, append(key, old.At.UnixMicro())...)
			case old.Note == "":
				done = d.exec(`{insert new} INTO scheduld_marks VALUES (?, ?, ?, ?, ?) {if new}`, append(key, stamp, offered.Note)...)
			default:
				done = d.exec(`UPDATE scheduld_marks SET stamp = ?, note = ?`+whereMark+` AND stamp = ?`, slices.Concat([]any{stamp, offered.Note}, key, []any{old.At.UnixMicro()})...)
			}
		})
		if done || err != nil {
			return err
		}
	}
	return errors.New("other hosts kept changing it")
}

// advanceMarks writes those that are newer than what is there. All hosts lock them in one order.
func (c *Cluster) advanceMarks(d *db, marks map[markKey]Mark) {
	var rows []any
	for _, k := range slices.SortedFunc(maps.Keys(marks), func(a, b markKey) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name)) }) {
		rows = append(rows, c.opts.Name, string(k.kind), k.name, marks[k].At.UnixMicro(), marks[k].Note)
	}
	d.upsert("scheduld_marks", "cluster, kind, name", "cluster, kind, name, stamp, note",
		"note = CASE WHEN {new stamp} > scheduld_marks.stamp THEN {new note} ELSE scheduld_marks.note END, stamp = GREATEST(scheduld_marks.stamp, {new stamp})", rows)
}

// LastSuccess returns when, by this host's clock, a run of the job last succeeded on any host, or the zero time.
func (c *Cluster) LastSuccess(ctx context.Context, job string) (at time.Time, err error) {
	err = c.ask(ctx, func(d *db) { at = c.readMark(d, lastSuccess, job).At })
	if at.IsZero() {
		return at, err
	}
	// The skew is rounded, so that one success has one time.
	return at.Add(time.Now().Round(0).Sub(c.Now()).Round(time.Second)), err
}
