// Package batch walks the rows of tables by key, and gives them in chunks to cells
// that run in parallel. It spares the database, and resumes after any crash.
//
// A pass is one walk over the tables, up to the greatest keys seen at its start.
// A [Ledger] hands out its chunks. The cell is either a [Cell], which gets each row
// at least once, or [Spec.SQL], which is applied to each row exactly once: the pass
// and its committed chunks are recorded in the database that the SQL writes to, and
// each run rebuilds the ledger from there.
package batch
