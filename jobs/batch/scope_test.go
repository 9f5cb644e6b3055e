package batch_test

import (
	"testing"

	"github.com/scheduld/scheduld/internal/dbtest"
)

func TestStatementThatLeavesItsChunkIsRolledBack(t *testing.T) {
	const chunkIDs = "(SELECT id FROM (SELECT id FROM {table} WHERE {chunk}) c)"
	dbtest.Each(t, dbtest.SQL, func(t *testing.T, db *dbtest.DB) {
		fill(db, 100)
		for _, statements := range [][]string{
			{"DELETE FROM {table} WHERE EXISTS " + chunkIDs},
			{"DELETE FROM t WHERE id BETWEEN (SELECT MIN(id) FROM " + chunkIDs + " a) AND (SELECT MAX(id) FROM " + chunkIDs + " b)"},
			{increment, "UPDATE t SET n = n + 100"},
		} {
			expectRefusal(t, newBatch(t, db, "id % 10 = 0", statements...), "was rolled back")
			expect(t, db, histogram, "0 100")
		}
		mustRun(t, newBatch(t, db, "id % 10 = 0", "DELETE FROM t WHERE id IN "+chunkIDs), 10)
	})
}
