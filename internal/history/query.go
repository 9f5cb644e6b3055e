package history

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/store"
	"github.com/scheduld/scheduld/jobs"
)

const (
	// DefaultLimit stands for a [Query.Limit] of 0.
	DefaultLimit = 20
	// MaxLimit is the most runs that a query may ask for, of all its jobs together.
	MaxLimit    = 100_000
	maxStatuses = 100
)

// A Query selects runs that have ended. Every field is optional.
type Query struct {
	// Jobs each get up to Limit runs. With none, all jobs share it.
	Jobs     []string      `json:"jobs,omitempty"`
	Run      string        `json:"run,omitempty"`
	Statuses []jobs.Status `json:"statuses,omitempty"`
	// Since and Until bound the start, and Until is exclusive.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Limit int       `json:"limit,omitempty"`
	// Local asks a host of a cluster for its own runs, which need no database.
	Local bool `json:"local,omitempty"`
	// NoOutput leaves out the output.
	NoOutput bool `json:"no_output,omitempty"`
}

// Check says what is wrong with q.
func (q Query) Check() error {
	for _, status := range q.Statuses {
		if !slices.Contains(jobs.Endings[:], status) {
			return fmt.Errorf("no run has the status %.40q: use one of %s", status, strings.Trim(fmt.Sprint(jobs.Endings), "[]"))
		}
	}
	if len(q.Statuses) > maxStatuses {
		return fmt.Errorf("a query takes up to %d statuses", maxStatuses)
	}
	if q.Limit < 0 || cmp.Or(q.Limit, DefaultLimit) > MaxLimit/max(len(q.Jobs), 1) {
		return fmt.Errorf("the number of runs must be from 1 to %d in all", MaxLimit)
	}
	return nil
}

// Find returns the newest runs first, job by job.
func (h *History) Find(ctx context.Context, q Query) (runs []Run, err error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	if h.writer != nil && !h.file.Failing() && !h.writer.Flush(store.Patience) {
		h.file.ReportSlow()
	}
	var unwritten []*entry
	if h.file.Failing() {
		unwritten = h.unwritten()
	}
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	names := q.Jobs
	if len(names) == 0 {
		names = []string{""}
	}
	err = h.file.Read(func(db *sql.DB) error {
		runs = []Run{}
		statement, err := db.PrepareContext(ctx, q.statement())
		if err != nil {
			return err
		}
		defer statement.Close()
		for _, job := range names {
			rows, err := statement.QueryContext(ctx, q.Limit, job, q.Run, q.Since.UnixMicro(), q.Until.UnixMicro())
			stored, err := scanRuns(rows, err)
			if err != nil {
				return err
			}
			runs = append(runs, q.merge(stored, unwritten, job)...)
		}
		return nil
	})
	return runs, err
}

// merge adds to the stored runs of a job, or of all, those that wait in memory.
func (q Query) merge(runs []Run, unwritten []*entry, job string) []Run {
	if len(unwritten) == 0 {
		return runs
	}
	stored, added := map[string]bool{}, 0
	for _, r := range runs {
		stored[r.Run] = true
	}
	for _, e := range slices.Backward(unwritten) {
		if r := &e.Run; added < q.Limit && (job == "" || r.Job == job) && q.selects(r) && !stored[r.Run] {
			if runs, added = append(runs, *r), added+1; q.NoOutput {
				runs[len(runs)-1].Output = ""
			}
		}
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return b.Started.Compare(a.Started) })
	return runs[:min(len(runs), q.Limit)]
}

func (q Query) selects(r *Run) bool {
	return (q.Run == "" || r.Run == q.Run) && (len(q.Statuses) == 0 || slices.Contains(q.Statuses, r.Status)) &&
		!r.Started.Before(q.Since) && (q.Until.IsZero() || r.Started.Before(q.Until))
}

const columns = `job, run, status, cause, slot, started, duration_us, attempts, exit_code, row_count, error, note`

// statement takes the newest of each status from an index, so its cost follows the limit and not the table.
func (q Query) statement() string {
	var where strings.Builder
	for _, filter := range []struct {
		applies   bool
		condition string
	}{
		{len(q.Jobs) > 0, "job = ?2"},
		{q.Run != "", "run = ?3"},
		{!q.Since.IsZero(), "seq >= ?4 AND started >= ?4"},
		{!q.Until.IsZero(), "started < ?5"},
	} {
		if filter.applies {
			where.WriteString(" AND " + filter.condition)
		}
	}
	index, output := "runs_by_status", "output"
	if len(q.Jobs) > 0 {
		index = "runs_of_job"
	}
	if q.NoOutput {
		output = "NULL"
	}
	var newest []string
	for _, status := range jobs.Endings {
		if len(q.Statuses) == 0 || slices.Contains(q.Statuses, status) {
			newest = append(newest, fmt.Sprintf("SELECT * FROM (SELECT seq FROM runs INDEXED BY %s WHERE status = '%s'%s ORDER BY seq DESC LIMIT ?1)", index, status, where.String()))
		}
	}
	return fmt.Sprintf("SELECT %s, %s FROM runs WHERE seq IN (%s) ORDER BY seq DESC LIMIT ?1", columns, output, strings.Join(newest, " UNION ALL "))
}

func scanRuns(rows *sql.Rows, err error) ([]Run, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var runs []Run
	for rows.Next() {
		var r Run
		var slot, started, micros int64
		var output []byte
		err := rows.Scan(&r.Job, &r.Run, &r.Status, &r.Trigger, &slot, &started, &micros, &r.Attempts, &r.ExitCode, &r.Rows, &r.Error, &r.Note, &output)
		if err != nil {
			return nil, err
		}
		r.Slot, r.Started, r.Output = time.Unix(0, slot), time.UnixMicro(started), string(output)
		r.DurationMS = event.Milliseconds(time.Duration(micros) * time.Microsecond)
		runs = append(runs, r)
	}
	return runs, rows.Err()
}

// Before is what a job did under earlier daemons.
type Before struct {
	Last        Run
	LastSuccess time.Time
}

// Before waits for nothing, and so knows of no job just after the start.
func (h *History) Before(job string) (Before, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before, ok := h.before[job]
	return before, ok
}

func readBefore(tx *sql.Tx) (map[string]Before, error) {
	rows, err := tx.Query(`SELECT ` + columns + `, NULL FROM runs WHERE seq IN (SELECT seq FROM latest) ORDER BY seq`)
	runs, err := scanRuns(rows, err)
	all := map[string]Before{}
	for _, run := range runs {
		before := Before{Last: run, LastSuccess: all[run.Job].LastSuccess}
		if run.Status == jobs.OK {
			before.LastSuccess = run.Started.Add(run.Duration())
		}
		all[run.Job] = before
	}
	return all, err
}
