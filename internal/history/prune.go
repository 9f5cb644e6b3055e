package history

import (
	"database/sql"

	"github.com/scheduld/scheduld/jobs"
)

// A series is the runs of one job with one status. Each is pruned by itself, so
// that no flood pushes out another job's runs, or its own rarer outcomes.
type series struct {
	job    string
	status jobs.Status
}

// A tally is what one batch adds to a series.
type tally struct {
	newest int64
	runs   int
}

type tallies map[series]tally

func (all tallies) count(s series, seq int64) {
	t := all[s]
	all[s] = tally{max(t.newest, seq), t.runs + 1}
}

// store adds the tallies to the table latest, and prunes the series that outgrow keep.
func (all tallies) store(tx *sql.Tx, keep int) error {
	// OR FAIL spares SQLite a journal for each statement; any error rolls back the whole transaction.
	addIfRoom, err := tx.Prepare(`UPDATE OR FAIL latest SET seq = max(seq, ?3), stored = stored + ?4
		WHERE job = ?1 AND status = ?2 AND stored + ?4 <= ?5`)
	if err != nil {
		return err
	}
	room := keep + keep/10 // the slack makes pruning rare
	for s, t := range all {
		result, err := addIfRoom.Exec(s.job, string(s.status), t.newest, t.runs, room)
		if err != nil {
			return err
		}
		if updated, _ := result.RowsAffected(); updated == 0 { // the series is new, or full
			if err := addAndPrune(tx, s, t, keep); err != nil {
				return err
			}
		}
	}
	return nil
}

func addAndPrune(tx *sql.Tx, s series, t tally, keep int) error {
	var stored int
	err := tx.QueryRow(`INSERT INTO latest VALUES (?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET seq = max(seq, excluded.seq), stored = stored + excluded.stored RETURNING stored`,
		s.job, string(s.status), t.newest, t.runs).Scan(&stored)
	if err != nil || stored <= keep {
		return err
	}
	_, err = tx.Exec(`
		DELETE FROM runs WHERE seq IN (SELECT seq FROM runs WHERE job = ?1 AND status = ?2 ORDER BY seq LIMIT ?3);
		UPDATE latest SET stored = stored - ?3 WHERE job = ?1 AND status = ?2`, s.job, string(s.status), stored-keep)
	return err
}
