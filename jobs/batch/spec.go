package batch

import (
	"cmp"
	"time"
)

// A Spec says what a batch does. It is plain data, so it can be checked without a database.
type Spec struct {
	// Tables are walked one after the other.
	Tables []Table

	// SQL is the cell, unless the batch has a [Cell]: statements that run in one
	// transaction for each chunk. They may hold {table}, {chunk}, {columns} and {rows}.
	SQL []string
	// DeleteSource deletes the rows that {rows} has copied.
	DeleteSource bool
	// SkipVerification deletes them without comparing them with the target's. It also lets a copy
	// alter values, a statement change more rows than its chunk has, and a pass resume on a table that looks restored.
	SkipVerification bool
	// AllowDeleteSideEffects deletes them although a trigger or a foreign key may change other rows.
	AllowDeleteSideEffects bool
	// ID and Schedule separate SQL batches that do the same work; see [Spec.HashWork].
	ID, Schedule string
	// LocalCheckpoint needs no table in the database, and may repeat a chunk.
	LocalCheckpoint bool

	// ChunkSize fixes the rows in a chunk. Without it, chunks aim to take ChunkTime.
	ChunkSize int
	ChunkTime time.Duration
	// ChunkTimeout limits each attempt at a chunk.
	ChunkTimeout time.Duration

	// Retries follow a chunk's failure, after a RetryDelay that doubles. Deadlocks,
	// lock timeouts and lost connections are retried besides.
	Retries    int
	RetryDelay time.Duration
	// Idempotent declares the cell safe to repeat. A chunk is then retried after a partial write,
	// and split to find its failing rows when a [Cell] fails it whole.
	Idempotent bool
	// MaxFailedChunks in a row stop the pass.
	MaxFailedChunks int

	Limits
}

// Limits spare the database. They can be changed while a batch runs, through its [Control].
type Limits struct {
	// Concurrency is the most cells at once.
	Concurrency int
	// MaxRate is in rows a second. Zero means no limit.
	MaxRate float64
	// MaxThreadsRunning holds the batch while the server runs more statements. Zero means no limit.
	MaxThreadsRunning int
	// MaxLag holds it while one of [Batch.Replicas] is further behind.
	MaxLag time.Duration
}

// A Table names the rows to walk.
type Table struct {
	// Name may start with a schema and a dot.
	Name string
	// Where is a condition in SQL.
	Where string
	// Columns default to all, and Key to the primary key.
	Columns, Key []string
	// DiscardColumns are those that [Spec.DeleteSource] may leave uncopied.
	DiscardColumns []string
}

// What the zero values of a [Spec] stand for.
const (
	DefaultConcurrency     = 4
	DefaultMaxFailedChunks = 10
	DefaultMaxLag          = time.Second
	// DefaultSQLChunkTime is short, because the application waits for a chunk's locks.
	DefaultSQLChunkTime = 50 * time.Millisecond
	// DefaultCellChunkTime is for a [Cell].
	DefaultCellChunkTime = 100 * time.Millisecond
)

func (s Spec) withDefaults() Spec {
	s.MaxFailedChunks, s.MaxLag = cmp.Or(s.MaxFailedChunks, DefaultMaxFailedChunks), cmp.Or(s.MaxLag, DefaultMaxLag)
	if len(s.SQL) > 0 {
		s.ChunkTime = cmp.Or(s.ChunkTime, DefaultSQLChunkTime)
	}
	s.ChunkTime = cmp.Or(s.ChunkTime, DefaultCellChunkTime)
	return s
}
