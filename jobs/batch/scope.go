package batch

import (
	"fmt"
	"slices"
)

// mayLeaveChunk reports whether the statement updates or deletes rows of t that only a subquery,
// or nothing at all, ties to the chunk. Its text cannot prove that those are the chunk's own rows.
func (c *sqlCell) mayLeaveChunk(statement template, t *table) bool {
	if c.spec.SkipVerification || statement.Verb != "UPDATE" && statement.Verb != "DELETE" || statement.uses(rowsSlot) {
		return false
	}
	topLevel, _ := nest(statement.code(), "")
	return !topLevel.holdsChunk() && slices.Contains(templates{statement}.writtenTables(t.Name), t.Name)
}

// checkChangedRowCount rolls back a statement that has changed more rows than its chunk has.
func checkChangedRowCount(statement template, changed, chunkRows int64) error {
	if changed <= chunkRows {
		return nil
	}
	return fatalError{fmt.Errorf("its %s changed %s for a chunk of %d, and was rolled back: put {chunk} in its own WHERE, or set batch.verify = false if it is meant to reach other rows",
		statement.Verb, counted(changed, "row"), chunkRows)}
}
