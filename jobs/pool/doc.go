// Package pool shares a bounded number of connections to MySQL, MariaDB,
// PostgreSQL, SQLite or Redis.
//
// A caller never holds a connection, and so cannot leak one: it passes a
// statement to [Pool.Query], or a function to [Pool.Transact]. A context that ends
// stops the statement on the server. A write whose reply is lost is reported as
// [ErrUnknownOutcome], and is never sent again. A failure that may have left part of
// its work committed is an [ErrPartialWrite]. A connection whose session a statement may
// have changed is closed instead of being reused, and a statement that would do nothing
// else is rejected; see [CheckStatements].
//
// A [Registry] holds pools by name, and replaces them while they are in use.
package pool
