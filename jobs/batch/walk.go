package batch

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
)

// lookEvery is how soon a waiting batch notices a change of its controls or of the load.
const lookEvery = 25 * time.Millisecond

// A walk is a run's work on one table. One goroutine owns it: that cuts chunks, starts
// a goroutine for each that it claims, and hears back from them.
type walk struct {
	*run
	position int
	table    *table
	walker   *walker
	sizer    sizer
	// state is read by the count too.
	state atomic.Pointer[TableState]

	inFlight int
	// sharedHold says how other hosts held up the last claim.
	sharedHold string
	endings    chan ending
	// usual is how long the last chunk that succeeded took.
	usual time.Duration
	// locked is how long SQLite's lock has been held since the last rest.
	locked time.Duration
	// restUntil puts off the next claim.
	restUntil time.Time
}

func (r *run) walkTable(ctx context.Context, position int) error {
	state := r.pass.Tables[position]
	if state.finished() && r.Course != NewPass {
		return nil
	}
	w := &walk{run: r, position: position, table: r.tables[position], endings: make(chan ending)}
	w.walker, w.sizer = newWalker(w.table, state.End), sizer{rows: 1, target: r.ChunkTime, ceiling: r.ChunkTimeout / 2}
	if r.sql != nil {
		w.sizer.rows = 4
	}
	w.state.Store(&state)

	var helpers sync.WaitGroup
	helping, stopHelpers := context.WithCancel(ctx)
	helpers.Go(func() { w.count(helping) })
	helpers.Go(func() { w.report(helping) })
	began := time.Now()
	err := w.finish(ctx)
	stopHelpers()
	helpers.Wait()
	r.Progress(w.track(func(p *Progress) {
		if now := progressOf(r.pass.Tables[position]); now.Done {
			*p = now
		}
		p.RowsPerSecond = float64(p.Rows-state.Done) / time.Since(began).Seconds()
	}))
	return err
}

// finish returns nil once the ledger has nothing left for the table.
func (w *walk) finish(ctx context.Context) error {
	for {
		if err := w.dispatch(ctx); err != nil {
			w.windDown(fmt.Errorf("table %s: %w", w.table.Name, err))
		}
		for w.inFlight > 0 {
			w.note(<-w.endings)
		}
		if err := w.refresh(ctx); err != nil || w.pass.Tables[w.position].finished() {
			return err
		}
		// Unless this run is ending, the rest is claimed by another that shares the ledger.
		if w.learn(w.pass.Tables[w.position]); !backoff.Sleep(w.winding, lookEvery) {
			return context.Cause(w.winding)
		}
	}
}

// dispatch starts chunks until none is left to claim, or the run winds down. It cuts
// the next chunk while the cells work.
func (w *walk) dispatch(ctx context.Context) error {
	// waiting counts the chunks that are known to await a claim.
	for waiting := w.pass.Tables[w.position].Open; waiting > 0 || !w.state.Load().walked(); {
		if !w.await(waiting > 0) {
			return nil
		}
		if waiting == 0 {
			var err error
			if waiting, err = w.plan(); err != nil {
				return err
			}
			continue
		}
		chunk, hold, err := w.claim(w.position)
		switch w.sharedHold = hold; {
		case err != nil:
			return err
		case hold != "":
			w.restUntil = time.Now().Add(lookEvery)
		case chunk == nil:
			waiting = 0 // other runs have them
		default:
			waiting--
			w.countInFlight(+1)
			w.debt.rows += float64(chunk.Rows)
			splitter := w.newChunkSplitter(ctx, *chunk)
			go func() { w.endings <- w.work(ctx, splitter) }()
		}
	}
	return nil
}

// plan cuts and stores the next stretch, and returns 1 if it has to be claimed, or else 0.
func (w *walk) plan() (int64, error) {
	chunk := Chunk{Pass: w.pass.ID, Table: w.position, KeepEmpty: w.recorder != nil}
	size := w.chunkSize(w.Control.Snapshot().Limits)
	if w.ChunkSize == 0 {
		size = min(size, w.sizer.takeChunkSize())
	}
	err := persist(w.winding, patiently, func() (err error) {
		chunk.Range, chunk.Rows, err = w.walker.cut(w.winding, w.state.Load().Cursor, size)
		return err
	})
	if err != nil {
		return 0, err
	}
	state, err := w.Ledger.Plan(w.winding, chunk)
	if err != nil {
		return 0, err
	}
	if w.learn(state); !state.Cursor.Equal(chunk.Through) {
		w.walker.window = nil // another run has moved the cursor, perhaps beyond it
		return 1, nil
	}
	if chunk.NeedsClaim() {
		return 1, nil
	}
	return 0, nil
}

// learn takes the table's state from the ledger.
func (w *walk) learn(state TableState) {
	w.state.Store(&state)
	w.track(func(p *Progress) {
		if state.walked() {
			p.Total = state.Planned
		}
		if w.shared != nil {
			p.Rows = state.Done
		}
	})
}

func (w *walk) chunkSize(l Limits) int {
	const chunksPerSecond = 10 // keeps a limited rate smooth
	switch {
	case w.ChunkSize > 0:
		return w.ChunkSize
	case l.MaxRate > 0:
		seconds := max(1.0/chunksPerSecond, 3*w.sizer.fixed.Seconds())
		return int(max(1, min(float64(w.sizer.rows), l.MaxRate*seconds)))
	}
	return w.sizer.rows
}

// await waits until nothing holds the batch. Before a claim it also waits for the rate, and
// for a free cell. It takes endings meanwhile, and reports false if the run winds down first.
func (w *walk) await(toClaim bool) bool {
	for w.winding.Err() == nil {
		now, controls := time.Now(), w.Control.Snapshot()
		limits := w.limits(controls.Override)
		w.debt = w.debt.paidUntil(now, limits.MaxRate)
		owed := 0.0
		if toClaim {
			owed = w.debt.rows
		}
		hold := holdFor(controls.Pause, limits, w.monitor.latest(), owed)
		w.Control.update(func(s *Snapshot) {
			s.Hold, s.Limits, s.ChunkSize = cmp.Or(hold, w.sharedHold), limits, w.chunkSize(limits)
		})

		wait := lookEvery
		switch {
		case owed > 0:
			wait = time.Duration(min(owed/limits.MaxRate, wait.Seconds()) * float64(time.Second))
		case hold != "": // look again soon
		case toClaim && now.Before(w.restUntil):
			wait = w.restUntil.Sub(now)
		case !toClaim || w.inFlight < w.cellsHere(limits, controls.Override):
			return true
		}
		select {
		case e := <-w.endings:
			w.note(e)
		case <-time.After(wait):
		case <-w.winding.Done():
		}
	}
	return false
}

func (w *walk) countInFlight(change int) {
	w.inFlight += change
	w.Control.update(func(s *Snapshot) { s.InFlight = w.inFlight })
}

// note learns from a chunk that has ended.
func (w *walk) note(e ending) {
	w.countInFlight(-1)
	w.Rows += e.Rows
	if w.shared == nil {
		w.track(func(p *Progress) { p.Rows += e.Rows })
	}
	if e.unsettled {
		return
	}
	for _, cost := range e.samples {
		w.sizer = w.sizer.after(cost)
	}
	if len(e.samples) > 0 && e.Error == "" {
		w.usual = e.samples[len(e.samples)-1].took
	}
	if w.locksSQLite() {
		w.restSQLite(e.duration)
	}
	w.countFailures(e)
}

// maxConsecutiveFailedRows stops a pass in which every row fails.
const maxConsecutiveFailedRows = 100_000

// countFailures stops the pass after too many in a row. What failed in an earlier run does not
// count, or it would keep every run from reaching the rest.
func (w *walk) countFailures(e ending) {
	if e.Rows > 0 {
		w.consecutiveFailedRows = 0
	}
	switch {
	case e.Error == "" && e.chunk.Rows > 0:
		w.failedInARow = 0
		w.consecutiveFailedRows += len(e.FailedRows)
	case e.Error != "" && !e.chunk.FailedBefore:
		w.failedInARow++
	}
	stop := func(count int, unit string, keys Range, reason string) {
		w.windDown(fmt.Errorf("stopped after %s in a row %w, the last at %s in %s: %s",
			counted(int64(count), unit), ErrFailed, keys.Describe(namesOf(w.table.key)), w.table.Name, reason))
	}
	if e.Error != "" && w.failedInARow >= w.MaxFailedChunks+int(w.earlierFailedChunks) {
		stop(w.failedInARow, "chunk", e.chunk.Range, e.Error)
	} else if n := len(e.FailedRows); n > 0 && e.Rows == 0 && w.consecutiveFailedRows >= maxConsecutiveFailedRows {
		stop(w.consecutiveFailedRows, "row", Range{Through: e.FailedRows[n-1].Key, Single: true}, e.FailedRows[n-1].Error)
	}
}

// restSQLite leaves gaps for other writers. They do not queue for the lock: they
// poll it, at most 25 ms apart during their first 128 ms.
func (w *walk) restSQLite(took time.Duration) {
	const hold, gap = 35 * time.Millisecond, 27 * time.Millisecond
	if w.locked += took; w.locked >= hold {
		w.locked, w.restUntil = 0, time.Now().Add(gap)
	}
}
