package history

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

// A row is what the writer stores of an entry. It reads the run without the lock.
type row struct {
	*Run
	entry *entry
}

// take empties the queue into a batch.
func (h *History) take() ([]row, Settings) {
	h.mu.Lock()
	defer h.mu.Unlock()
	batch := make([]row, len(h.queue))
	for i, e := range h.queue {
		batch[i], e.queued, e.taken = row{&e.Run, e}, false, true
		if e.Status == running {
			batch[i].Run = new(e.Run) // only a run that has yet to end can change
		}
	}
	h.writing, h.queue, h.queuedBytes = h.queue, nil, 0
	return batch, h.settings
}

func (h *History) flush() error {
	h.file.Check()
	batch, settings := h.take()
	if len(batch) == 0 && (h.opened || settings.Off) && !h.file.Failing() {
		return nil
	}

	err := h.file.Write(func(tx *sql.Tx) error {
		if !h.opened {
			if err := h.takeOver(tx, settings); err != nil {
				return err
			}
		}
		return h.write(tx, batch, settings.Keep)
	})
	h.opened = h.opened || err == nil

	h.mu.Lock()
	dropped := 0
	if h.writing = nil; err != nil {
		h.putBack(batch)
	} else {
		dropped, h.dropped = h.dropped, 0
	}
	h.mu.Unlock()
	h.reportDropped(dropped)
	return err
}

func (h *History) reportDropped(runs int) {
	if runs > 0 {
		h.file.Bus.Announce(event.Warning("history.dropped",
			fmt.Errorf("the history lacks %s, as it could not be written in time", english.Plural(runs, "run", ""))))
	}
}

// unwritten returns the runs that have ended, and so no longer change, but may not be in the file yet.
func (h *History) unwritten() []*entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := slices.DeleteFunc(slices.Clone(h.writing), func(e *entry) bool { return e.queued })
	return slices.DeleteFunc(append(taken, h.queue...), func(e *entry) bool { return e.Status == running })
}

// putBack puts a batch that failed ahead of what has come since.
func (h *History) putBack(batch []row) {
	var queue []*entry
	for _, r := range batch {
		if e := r.entry; !e.queued {
			e.queued, queue, h.queuedBytes = true, append(queue, e), h.queuedBytes+e.cost()
		}
	}
	h.queue = append(queue, h.queue...)
}

// takeOver tidies up after earlier daemons.
func (h *History) takeOver(tx *sql.Tx, settings Settings) error {
	if err := tx.QueryRow(`SELECT max(coalesce(max(seq), 0), ?) FROM runs`, h.lastSeq).Scan(&h.lastSeq); err != nil {
		return err
	}
	_, err := tx.Exec(`
		INSERT INTO latest SELECT job, ?1, max(seq), count(*) FROM runs INDEXED BY runs_by_status WHERE status = ?2 GROUP BY job
		ON CONFLICT DO UPDATE SET seq = max(seq, excluded.seq), stored = stored + excluded.stored;
		UPDATE runs SET status = ?1, error = 'the daemon ended before the run did' WHERE status = ?2`, jobs.Interrupted, running)
	if err != nil {
		return err
	}
	before, err := readBefore(tx)
	if err != nil {
		return err
	}
	for job, b := range before {
		if time.Since(b.Last.Started) > store.ForgetAfter && !settings.Defined(job) {
			if _, err := tx.Exec(`DELETE FROM runs WHERE job = ?1; DELETE FROM latest WHERE job = ?1`, job); err != nil {
				return err
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.before = before
	return nil
}

func (h *History) write(tx *sql.Tx, batch []row, keep int) error {
	// REPLACE first copies each page that it touches to a journal, so only a run that may be there already gets it.
	const into = ` INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	insert, err := tx.Prepare(`INSERT` + into)
	if err != nil {
		return err
	}
	replace, err := tx.Prepare(`REPLACE` + into)
	if err != nil {
		return err
	}
	firstNew := h.lastSeq + 1
	for _, r := range batch {
		if r.entry.seq == 0 {
			h.lastSeq = max(h.lastSeq+1, r.Started.UnixMicro())
			r.entry.seq = h.lastSeq
		}
	}
	// In a large file each job has its own page of the index. In this order that page is written
	// once, so a longer queue costs less for each run, and a writer that is behind catches up.
	byJob := slices.Clone(batch)
	slices.SortFunc(byJob, func(a, b row) int {
		return cmp.Or(strings.Compare(a.Job, b.Job), cmp.Compare(a.entry.seq, b.entry.seq))
	})

	added := tallies{}
	for _, r := range byJob {
		statement := insert
		if r.entry.seq < firstNew {
			statement = replace
		}
		_, err := statement.Exec(r.entry.seq, r.Job, r.Run.Run, string(r.Status), string(r.Trigger), r.Slot.UnixNano(), r.Started.UnixMicro(),
			r.Duration().Round(time.Microsecond).Microseconds(), r.Attempts, r.ExitCode, r.Rows, r.Error, r.Note, []byte(r.Output))
		if err != nil {
			return err
		}
		if r.Status != running {
			added.count(series{r.Job, r.Status}, r.entry.seq)
		}
	}
	return added.store(tx, keep)
}
