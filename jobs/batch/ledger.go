package batch

import (
	"context"
	"errors"
)

// A Ledger remembers each job's latest pass, and hands out its chunks. It is safe
// for concurrent use. Package ledgertest holds what every ledger must pass.
type Ledger interface {
	// Join starts a run's work on a job, and frees the claims of runs that are gone.
	// It returns [ErrBusy] if the ledger cannot take another run of that job.
	Join(ctx context.Context, job string) (leave func(), err error)

	// Latest returns nil if the job has had no pass.
	Latest(ctx context.Context, job string) (*Pass, error)
	// Begin durably makes pass its job's latest, with the progress that it has.
	Begin(ctx context.Context, pass Pass) error
	// Reopen lets what has failed be claimed again, and so undoes End.
	Reopen(ctx context.Context, pass string) error
	// End durably records that nothing is left to claim.
	End(ctx context.Context, pass string) error

	// Plan stores the chunk that follows its table's cursor, numbers it, and moves
	// the cursor. A chunk that needs no claim only moves the cursor. If the cursor is no longer
	// at chunk.After, it stores nothing. It returns the table as it then is.
	Plan(ctx context.Context, chunk Chunk) (TableState, error)
	// Claim takes the oldest chunk that is neither claimed nor failed, or returns nil.
	Claim(ctx context.Context, pass string, table int) (*Chunk, error)
	// Finish settles a claim. Each failed row becomes a failed chunk of its own.
	Finish(ctx context.Context, chunk Chunk, outcome Outcome) error

	// ListChunks returns the chunks of a pass that are not done, by table and number.
	ListChunks(ctx context.Context, pass string) ([]Chunk, error)
	// Failures lists what has failed in a job's latest pass, up to limit if that is positive.
	Failures(ctx context.Context, job string, limit int) ([]Failure, error)
	// Prune calls drop with each Checkpointed pass of the job whose checkpoints no cell can need
	// any more, until drop has succeeded for it.
	Prune(ctx context.Context, job string, drop func(pass string) error) error
}

// A SharedLedger is worked by the runs of several hosts at once: one that leads,
// and any number with the occasion [Assist].
type SharedLedger interface {
	Ledger
	// ClaimWithin is like Claim, but keeps all runs together to the Concurrency
	// and MaxRate of limits, where those are set. hold says which of them it met.
	ClaimWithin(ctx context.Context, pass string, table int, limits Limits) (chunk *Chunk, hold string, err error)
	// Hosts says how many share the work.
	Hosts() int
}

// ErrBusy says that another run is working on the batch.
var ErrBusy = errors.New("another run is working on this batch")

// A Pass is one walk over a batch's tables.
type Pass struct {
	// ID is random, so that installations which share a database share no checkpoints.
	ID, Job string
	// Definition has a digest of each setting that must not change during the pass, and annotations.
	Definition map[string]string
	// Checkpointed says that the database that it changes has checkpoints in format 1 under its ID.
	Checkpointed bool
	Ended        bool
	Tables       []TableState
	// Pending holds the chunks that wait before the cursors. Only [Ledger.Begin] reads it.
	Pending []Chunk
}

// A TableState is how far a pass has come in one table.
type TableState struct {
	Name       string
	KeyColumns []string
	// Cursor is where the last chunk ends, and End where the walk does. Each is nil for none.
	Cursor, End Key
	// Planned counts the rows up to the cursor, and Done those that cells have handled.
	Planned, Done int64
	// LastChunk is the highest number that is taken. Only [Ledger.Begin] reads it.
	LastChunk int64
	// Open counts the chunks that wait or are claimed. Only [Ledger.Latest] gives these three.
	Open, FailedChunks, FailedRows int64
}

func (t TableState) walked() bool   { return t.Cursor.Equal(t.End) }
func (t TableState) finished() bool { return t.walked() && t.Open == 0 }

func (p *Pass) done() (rows int64) {
	for _, t := range p.Tables {
		rows += t.Done
	}
	return rows
}

func (p *Pass) failed() (chunks, rows int64) {
	for _, t := range p.Tables {
		chunks, rows = chunks+t.FailedChunks, rows+t.FailedRows
	}
	return chunks, rows
}

// A Chunk is the work of one cell.
type Chunk struct {
	Pass string
	// Table is a place in [Pass.Tables].
	Table int
	// Number is unique in its table and pass.
	Number int64
	Range
	// Rows is how many matched when it was cut.
	Rows int64
	// FailedBefore says that an earlier run gave up on it. To a cell, any earlier attempt counts.
	FailedBefore bool
	// LastError is why. It is set in [Pass.Pending], and by [Ledger.ListChunks].
	LastError string
	// KeepEmpty has [Ledger.Plan] store it even with no rows, so that it gets a checkpoint.
	KeepEmpty bool
}

// NeedsClaim reports whether [Ledger.Plan] stores the chunk.
func (c Chunk) NeedsClaim() bool { return c.Rows > 0 || c.KeepEmpty }

// An Outcome is what came of a chunk.
type Outcome struct {
	// Error is set if all of it failed.
	Error string
	// Rows counts those that were handled, without FailedRows.
	Rows       int64
	FailedRows []FailedRow
}

// A FailedRow is a single row that a cell could not handle.
type FailedRow struct {
	Key   Key    `json:"key"`
	Error string `json:"error"`
}

// A Failure is a failed chunk, or a failed row.
type Failure struct {
	Table      string
	KeyColumns []string
	Range
	Rows  int64
	Error string
}

// Key says which rows failed, as in "id = 7" or "100 < id <= 200".
func (f Failure) Key() string { return f.Describe(f.KeyColumns) }
