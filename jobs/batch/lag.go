package batch

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

var (
	errNotReplica         = errors.New("it is not a replica")
	errReplicationStopped = errors.New("its replication is stopped")
)

// newLagReader returns a function that measures a replica's lag in seconds. It is not safe for
// concurrent use. Any of primaries may be the server that the replica follows.
func newLagReader(replica *pool.Pool, primaries []*pool.Pool) func(context.Context, *pool.Pool) (float64, error) {
	if replica.Kind() != pool.Postgres {
		return readMySQLLag
	}
	reader := &postgresLagReader{primaries: slices.DeleteFunc(slices.Clone(primaries), func(p *pool.Pool) bool { return p.Kind() != pool.Postgres })}
	return reader.readLag
}

// readMySQLLag returns the worst lag of the replica's sources.
func readMySQLLag(ctx context.Context, replica *pool.Pool) (worst float64, err error) {
	versions, err := fetchColumn(ctx, replica, "SELECT VERSION()")
	if err != nil {
		return 0, err
	}
	sql := "SHOW REPLICA STATUS"
	if isMariaDB(versions[0]) {
		sql = "SHOW ALL SLAVES STATUS" // without ALL, it omits named sources
	}
	var lags []string
	readLags := func(row pool.Row) error {
		if i := slices.IndexFunc(row.Columns, func(name string) bool { return strings.HasPrefix(name, "Seconds_Behind_") }); i >= 0 {
			lags = append(lags, row.Values[i].String())
		}
		return nil
	}
	if _, err = replica.Query(ctx, pool.Statement{SQL: sql}, readLags); err != nil && !isMariaDB(versions[0]) {
		if _, olderErr := replica.Query(ctx, pool.Statement{SQL: "SHOW SLAVE STATUS"}, readLags); olderErr == nil { // before MySQL 8.0.22
			err = nil
		}
	}
	if err == nil && len(lags) == 0 {
		err = errNotReplica
	}
	for _, lag := range lags {
		seconds, notANumber := strconv.ParseFloat(lag, 64)
		if notANumber != nil {
			return 0, errReplicationStopped
		}
		worst = max(worst, seconds)
	}
	return worst, err
}

// A postgresLagReader also counts WAL that the replica has not received, which only the primary knows of.
type postgresLagReader struct {
	primaries []*pool.Pool
	// unreplayed holds the primary's positions that the replica has not reached, oldest first.
	unreplayed []walPosition
}

type walPosition struct {
	lsn    int64
	seenAt time.Time
}

// A replica that has replayed all it got is not behind in replaying, however old that is.
const postgresReplicaStatus = `
	SELECT system_identifier, pg_last_wal_replay_lsn() - '0/0', EXISTS (SELECT 1 FROM pg_stat_wal_receiver),
		CASE WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() THEN 0
			ELSE EXTRACT(EPOCH FROM now() - COALESCE(pg_last_xact_replay_timestamp(), pg_postmaster_start_time())) END
	FROM pg_control_system() WHERE pg_is_in_recovery()`

func (r *postgresLagReader) readLag(ctx context.Context, replica *pool.Pool) (float64, error) {
	rows, err := fetch(ctx, replica, postgresReplicaStatus)
	switch {
	case err != nil:
		return 0, err
	case len(rows) == 0:
		return 0, errNotReplica
	case rows[0][2] != "t":
		return 0, errReplicationStopped
	}
	systemID := rows[0][0]
	replayedLSN, _ := strconv.ParseInt(rows[0][1], 10, 64) // the server printed both
	lag, _ := strconv.ParseFloat(rows[0][3], 64)
	r.unreplayed = slices.DeleteFunc(r.unreplayed, func(p walPosition) bool { return p.lsn <= replayedLSN })
	if len(r.unreplayed) > 0 {
		lag = max(lag, time.Since(r.unreplayed[0].seenAt).Seconds())
	}
	for _, primary := range r.primaries {
		positions, err := fetchColumn(ctx, primary,
			`SELECT pg_current_wal_flush_lsn() - '0/0' FROM pg_control_system() WHERE NOT pg_is_in_recovery() AND system_identifier = $1`, systemID)
		if err != nil {
			return 0, err
		}
		for _, position := range positions {
			lsn, _ := strconv.ParseInt(position, 10, 64)
			if len(r.unreplayed) == 0 || lsn > r.unreplayed[len(r.unreplayed)-1].lsn {
				r.unreplayed = append(r.unreplayed, walPosition{lsn, time.Now()})
			}
		}
	}
	return lag, nil
}
