package batch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/jobs/pool"
)

// A Batch is a [Spec], with what it needs to run.
type Batch struct {
	// Name is what the ledger knows it by.
	Name string
	Spec
	Ledger Ledger
	// Source is where rows are read. Target is where [Spec.SQL] runs, and defaults to Source.
	Source, Target *pool.Pool
	// Cell gets the rows, if there is no SQL. All that follows is optional.
	Cell Cell

	// Slot is the scheduled time of the run. A slot whose SQL pass has completed gets no second one.
	Slot time.Time
	// Capacity replaces [DefaultConcurrency], and is asked again for every chunk.
	Capacity func() int
	// Replicas hold the batch while one of them lags, or its lag cannot be read.
	Replicas []*pool.Pool
	Control  *Control
	// Progress is called every ProgressEvery, and when the work on a table ends. Calls do not overlap.
	Progress      func(Progress)
	ProgressEvery time.Duration
	// WindDown is closed to end the run once its chunks in flight have finished.
	WindDown <-chan struct{}
}

// A Report is what a run has to show. It counts even beside an error.
type Report struct {
	Course Course
	// Note is the course in words.
	Note string
	// Rows counts those that this run handled, with those of the runs that assisted it.
	Rows int64
}

// The errors of a run that leaves work for the next.
var (
	ErrInterrupted = errors.New("interrupted")
	ErrFailed      = errors.New("failed")
)

var errNoLedger = errors.New("a batch needs a Ledger")

// Run starts or resumes a pass, and works until it ends. It refuses what it can before
// any row changes. Once ctx ends it stops at once, on the servers too. However it
// ends, the next run does only what is left.
func (b Batch) Run(ctx context.Context, occasion Occasion) (Report, error) {
	if b.Ledger == nil {
		return Report{}, errNoLedger
	} else if err := b.settle(); err != nil {
		return Report{}, err
	}
	leave, err := b.Ledger.Join(ctx, b.Name)
	if err != nil {
		return Report{}, err
	}
	defer leave()
	r, err := b.prepare(ctx, occasion)
	// A pass that completed in format 1 has no record yet, and gets one.
	if err == nil && (r.Course != Nothing || r.recorder != nil && r.recorder.importsPrevious) {
		err = r.perform(ctx)
	}
	return r.Report, err
}

// settle fills in the defaults, and checks what needs no I/O.
func (b *Batch) settle() error {
	switch {
	case b.Name == "" || b.Source == nil:
		return errors.New("a batch needs a Name and a Source")
	case (b.Cell == nil) == (len(b.SQL) == 0):
		return errors.New("a batch needs either SQL or a Cell")
	}
	b.Spec, b.Target, b.Control = b.withDefaults(), cmp.Or(b.Target, b.Source), cmp.Or(b.Control, &Control{})
	if b.Progress == nil {
		b.Progress = func(Progress) {}
	}
	var replicas []pool.Config
	for _, replica := range b.Replicas {
		replicas = append(replicas, replica.Config())
	}
	var found []error
	for _, problem := range b.Check(b.Source.Config(), b.Target.Config(), replicas...) {
		found = append(found, problem)
	}
	return errors.Join(found...)
}

// CheckTables makes the checks of a new pass that need the databases. It changes nothing, and needs no Ledger.
func (b Batch) CheckTables(ctx context.Context) error {
	if err := b.settle(); err != nil {
		return err
	}
	r, err := b.newRun(ctx)
	if err != nil {
		return err
	}
	return r.examineTables(ctx)
}

func (b *Batch) newRun(ctx context.Context) (*run, error) {
	r := &run{Batch: b}
	r.shared, _ = b.Ledger.(SharedLedger)
	if b.Cell != nil {
		r.apply = feed(b.Cell)
		return r, nil
	}
	err := persist(ctx, briefly, func() (err error) {
		r.sql, err = newSQLCell(ctx, b)
		return err
	})
	r.apply = r.sql.apply
	return r, err
}

// prepare decides on the course and examines the tables. It changes nothing.
func (b *Batch) prepare(ctx context.Context, occasion Occasion) (*run, error) {
	r, err := b.newRun(ctx)
	if err != nil {
		return r, err
	}
	if r.pass, err = b.Ledger.Latest(ctx, b.Name); err != nil {
		return r, err
	}
	if r.sql != nil && r.sql.log != nil {
		r.recorder = &recorder{run: r, log: r.sql.log, previous: r.pass}
		err = persist(ctx, briefly, func() error { return r.recorder.chooseCourse(ctx, occasion) })
	} else {
		r.Course, r.Note, err = decide(r.pass, b.hashLedgerDefinition(), occasion)
	}
	if err != nil || r.Course == Nothing {
		return r, err
	}
	if err := r.examineTables(ctx); err != nil || r.shared == nil || r.recorder != nil {
		return r, err
	}
	return r, r.checkSharedSource(ctx)
}

// checkSharedSource keeps a host from working on a pass of another database. It writes no token, so
// that a cell needs no write privilege and may read a replica.
func (r *run) checkSharedSource(ctx context.Context) error {
	var current databaseIdentity
	err := persist(ctx, briefly, func() (err error) {
		current, err = readDatabaseIdentity(ctx, r.Source)
		return err
	})
	original, known := getAnnotation[databaseIdentity](r.pass, annotationSource)
	switch {
	case err != nil:
		return err
	case r.Course == NewPass:
		setAnnotation(r.pass, annotationSource, current)
	case r.Course == Help && !current.hasSameRows(original), known && !current.mayBeSame(original):
		return describeOtherDatabase(r.Source)
	}
	return nil
}

func (r *run) examineTables(ctx context.Context) error {
	if r.Course == NewPass {
		r.pass = &Pass{ID: rand.Text(), Job: r.Name, Definition: r.hashLedgerDefinition(), Tables: make([]TableState, len(r.Tables))}
	}
	for i, spec := range r.Tables {
		if err := persist(ctx, briefly, func() error { return r.examine(ctx, i) }); err != nil {
			return fmt.Errorf("table %s: %w", spec.Name, err)
		}
	}
	return nil
}

func (r *run) examine(ctx context.Context, position int) error {
	t, err := inspect(ctx, r.Source, r.Tables[position])
	if err == nil && r.sql != nil {
		t, err = r.sql.prepareTable(ctx, t, r.tables)
	}
	if err == nil {
		err = t.checkCharset(ctx, r.sql == nil || r.sql.statements.uses(rowsSlot))
	}
	if err != nil {
		return err
	}
	state := &r.pass.Tables[position]
	if r.Course == NewPass {
		state.Name, state.KeyColumns = t.Name, namesOf(t.key)
		if state.End, err = t.greatestKey(ctx); err != nil {
			return err
		}
	} else if !slices.Equal(state.KeyColumns, namesOf(t.key)) {
		return fmt.Errorf("%w (its key was %s): start over with --fresh", ErrChanged, tuple(state.KeyColumns))
	}
	r.tables = append(r.tables, t)
	return nil
}

// How long the batch's own statements are retried after a deadlock or a lost server.
var (
	briefly   = backoff.Retry{Times: 5, Delay: 10 * time.Millisecond}  // 0.3 s
	patiently = backoff.Retry{Times: 12, Delay: 10 * time.Millisecond} // 41 s
)

func persist(ctx context.Context, retry backoff.Retry, try func() error) error {
	return retryIf(ctx, retry, pool.Transient, try)
}

func retryIf(ctx context.Context, retry backoff.Retry, isRetryable func(error) bool, try func() error) error {
	return retry.Do(ctx, func(int) error { return try() }, func(err error, _ time.Duration) bool { return isRetryable(err) })
}
