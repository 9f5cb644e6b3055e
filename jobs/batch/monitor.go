package batch

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/jobs/pool"
)

const (
	measureEvery   = 250 * time.Millisecond
	measureTimeout = 2 * time.Second
)

var errNotMeasured = errors.New("no reading has come yet")

// A monitor measures the servers in the background, so that asking it is cheap.
type monitor struct {
	mu   sync.Mutex
	load load
}

// startMonitor measures until ctx ends. It reads running threads only while they are wanted.
func startMonitor(ctx context.Context, running *sync.WaitGroup, servers, replicas []*pool.Pool, wanted func() bool) *monitor {
	servers = slices.DeleteFunc(slices.Compact(servers), func(p *pool.Pool) bool { return p == nil || p.Kind() == pool.SQLite })
	m := &monitor{load: load{make([]reading, len(servers)), make([]reading, len(replicas))}}
	watch := func(into *reading, db *pool.Pool, measure func(context.Context, *pool.Pool) (float64, error)) {
		*into = reading{pool: db.Config().Name, err: errNotMeasured}
		running.Go(func() {
			for again := true; again; again = backoff.Sleep(ctx, measureEvery) {
				limited, cancel := context.WithTimeout(ctx, measureTimeout)
				value, err := measure(limited, db)
				cancel()
				m.mu.Lock()
				into.value, into.err = value, err
				m.mu.Unlock()
			}
		})
	}
	for i, db := range servers {
		watch(&m.load.threads[i], db, func(ctx context.Context, db *pool.Pool) (float64, error) {
			if !wanted() {
				return 0, errNotMeasured
			}
			return threadsRunning(ctx, db)
		})
	}
	for i, db := range replicas {
		watch(&m.load.lags[i], db, newLagReader(db, servers))
	}
	return m
}

func (m *monitor) latest() load {
	m.mu.Lock()
	defer m.mu.Unlock()
	return load{slices.Clone(m.load.threads), slices.Clone(m.load.lags)}
}

// threadsRunning leaves out the one that asks.
func threadsRunning(ctx context.Context, db *pool.Pool) (float64, error) {
	sql := `SHOW GLOBAL STATUS LIKE 'Threads_running'`
	if db.Kind() == pool.Postgres {
		// Without pg_read_all_stats, the sessions of other users show no state, but their locks do.
		sql = `SELECT 'running', COUNT(*) FROM pg_stat_activity a WHERE datname IS NOT NULL AND COALESCE(backend_type, 'client backend') = 'client backend'
			AND COALESCE(state = 'active', EXISTS (SELECT 1 FROM pg_locks l WHERE l.pid = a.pid))`
	}
	rows, err := fetch(ctx, db, sql)
	if err != nil {
		return 0, err
	} else if len(rows) == 0 {
		return 0, errors.New("the server does not tell")
	}
	n, err := strconv.ParseFloat(rows[0][1], 64)
	return n - 1, err
}
