package batch

import (
	"fmt"
	"math"
	"slices"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A SpecError is a reason to refuse a batch.
type SpecError struct {
	// Key is the setting at fault, as a job's configuration spells it: "sql",
	// "batch.concurrency", "batch.tables[1].where".
	Key string
	// Problem includes the fix.
	Problem string
}

func (e SpecError) Error() string { return e.Key + ": " + e.Problem }

type problems []SpecError

func (p *problems) addIf(wrong bool, key, format string, args ...any) {
	if wrong {
		*p = append(*p, SpecError{key, fmt.Sprintf(format, args...)})
	}
}

// Check returns all that is wrong with s on those pools, as far as that shows without
// I/O. target is where s.SQL runs, and is ignored if there is none.
func (s Spec) Check(source, target pool.Config, replicas ...pool.Config) []SpecError {
	var found problems
	if !source.Kind().IsSQL() {
		return []SpecError{{"batch.pool", "must name a MySQL, PostgreSQL or SQLite pool"}}
	}
	s.checkNumbers(&found)
	s.checkTables(&found, source.Kind())
	for _, replica := range replicas {
		found.addIf(replica.Kind() != pool.MySQL && replica.Kind() != pool.Postgres, "batch.replicas",
			"pool %s has no lag to read: name a MySQL or PostgreSQL replica", replica.Name)
	}
	found.addIf(s.MaxThreadsRunning > 0 && source.Kind() == pool.SQLite && (len(s.SQL) == 0 || target.Kind() == pool.SQLite),
		"batch.max_threads_running", "SQLite has no such measure: use max_rate")
	switch {
	case len(s.SQL) == 0:
		found.addIf(s.DeleteSource, "batch.delete_source", "needs an sql cell that copies {rows}")
	case !target.Kind().IsSQL():
		found.addIf(true, "pool", "must name a MySQL, PostgreSQL or SQLite pool")
	default:
		s.checkSQL(&found, source, target)
	}
	return found
}

const maxChunkSize = 10_000_000

func (s Spec) checkNumbers(found *problems) {
	for _, setting := range []struct {
		key   string
		value float64
	}{
		{"batch.concurrency", float64(s.Concurrency)},
		{"batch.chunk_size", float64(s.ChunkSize)},
		{"batch.chunk_time", float64(s.ChunkTime)},
		{"batch.chunk_timeout", float64(s.ChunkTimeout)},
		{"batch.max_rate", s.MaxRate},
		{"batch.max_threads_running", float64(s.MaxThreadsRunning)},
		{"batch.max_lag", float64(s.MaxLag)},
		{"batch.max_failed_chunks", float64(s.MaxFailedChunks)},
	} {
		found.addIf(setting.value < 0 || math.IsNaN(setting.value), setting.key, "must be positive")
	}
	found.addIf(s.ChunkSize > maxChunkSize, "batch.chunk_size", "must be at most %d", maxChunkSize)
}

func (s Spec) checkTables(found *problems, kind pool.Kind) {
	found.addIf(len(s.Tables) == 0, "batch.tables", `is empty: add one, as in tables = [{ name = "events" }]`)
	for i, t := range s.Tables {
		key := fmt.Sprintf("batch.tables[%d].", i)
		found.addIf(t.Name == "", key+"name", "is missing")
		_, err := parseWhere(kind.Syntax(), t.Where)
		found.addIf(err != nil, key+"where", "%v", err)
		found.addIf(hasRepeats(t.Columns), key+"columns", "names a column twice")
		found.addIf(len(t.DiscardColumns) > 0 && !s.DeleteSource, key+"discard_columns", "has no effect without delete_source: list the columns to copy in columns")
		found.addIf(hasRepeats(t.Key), key+"key", "names a column twice")
	}
}

func hasRepeats(names []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}

func (s Spec) checkSQL(found *problems, source, target pool.Config) {
	cell, err := parseCell(target.Kind().Syntax(), s.SQL)
	if err != nil {
		found.addIf(true, "sql", "%v", err)
		return
	}
	found.addIf(s.DeleteSource && !cell.uses(rowsSlot), "batch.delete_source", "needs a cell that copies {rows}; to delete only, write DELETE FROM {table} WHERE {chunk}")
	found.addIf(cell.uses(chunkSlot) && source.Kind() != target.Kind(), "sql",
		"{chunk} is a condition in the SQL of pool %s, which pool %s does not speak: use {rows}", source.Name, target.Name)
	for _, t := range s.Tables {
		err := cell.checkKeepsKey(t.Name, t.Key)
		found.addIf(err != nil, "sql", "%v", err)
	}
	holding := []pool.Config{target}
	if s.DeleteSource && source.Name != target.Name {
		holding = append(holding, source)
	}
	for _, config := range holding {
		size := config.WithDefaults().Size
		found.addIf(size < s.Concurrency, "batch.concurrency", "%d cells need a connection each, but pool %s has size %d: raise size to %d, or lower concurrency",
			s.Concurrency, config.Name, size, s.Concurrency+1)
	}
}
