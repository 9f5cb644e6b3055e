package batch

import (
	"context"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A dialect holds the catalog queries and server-specific operations of one database product.
type dialect interface {
	// readColumns is cheap enough to run for each chunk.
	readColumns(ctx context.Context, db pool.Querier, table string) ([]column, error)
	// readKeyConstraints adds to c what the choice of a key depends on.
	readKeyConstraints(ctx context.Context, db pool.Querier, table string, c *catalog) error
	readStorage(ctx context.Context, db pool.Querier, table string) (storage, error)
	readIdentity(ctx context.Context, db pool.Querier) (databaseIdentity, error)
	// resolveSchema returns the schema that table resolves to, if one checkpoint table can serve several.
	resolveSchema(ctx context.Context, db pool.Querier, table string) (string, error)
	hasTable(ctx context.Context, db pool.Querier, table string) (bool, error)

	// checkDeleteEffectsVisible fails if readDeleteEffects could miss something for lack of a privilege.
	checkDeleteEffectsVisible(ctx context.Context, db pool.Querier, table storage) error
	readDeleteEffects(ctx context.Context, db pool.Querier, table storage) (deleteEffects, error)

	// runDeferredConstraints runs the checks and triggers that would otherwise wait for COMMIT.
	runDeferredConstraints(ctx context.Context, tx pool.Querier) error
	// requestDurableCommit precedes a COMMIT under [storage.asyncCommit], and waitForDurableCommit follows it.
	requestDurableCommit(ctx context.Context, tx pool.Querier) error
	waitForDurableCommit(ctx context.Context, db pool.Querier) error

	getCheckpointTableDDL() string
	getExplainPrefix() string
	// getShareLockClause ends a SELECT that keeps its rows from changing until COMMIT.
	getShareLockClause() string
}

var dialects = map[pool.Kind]dialect{
	pool.MySQL:    mysqlDialect{},
	pool.Postgres: postgresDialect{},
	pool.SQLite:   sqliteDialect{},
}

func getDialect(db *pool.Pool) dialect { return dialects[db.Kind()] }

// storage describes where and how a table's rows are kept.
type storage struct {
	schema, name string
	// relationIDs identify the table and its partitions within one server.
	relationIDs []string
	// nonDurableReason is empty for a base table that is transactional and survives a crash.
	nonDurableReason string
	// asyncCommit means that COMMIT returns before the transaction is on disk.
	asyncCommit bool
	// subscribed means that logical replication writes to the table.
	subscribed bool
	// replacesOnConflict means that a plain INSERT deletes the rows that it conflicts with.
	replacesOnConflict bool
}

// deleteEffects lists what a DELETE on one table does besides deleting its rows.
type deleteEffects struct {
	// triggers describes each trigger and rule, as in "trigger audit".
	triggers    []string
	foreignKeys []foreignKey
}

// A foreignKey refers to a table, and deletes or updates its own rows when that table's are deleted.
type foreignKey struct {
	table                      string
	selfReferencing, cascades  bool
	columns, referencedColumns []string
	// rowsHidden means that row-level security hides some of its rows from the pool's user.
	rowsHidden bool
}

// groupForeignKeys takes one row for each column of each key, ordered by key: the key's id, its
// table, selfReferencing, cascades, the column, the referenced column and rowsHidden.
func groupForeignKeys(rows [][]string) (keys []foreignKey) {
	for i, row := range rows {
		if i == 0 || row[0] != rows[i-1][0] {
			keys = append(keys, foreignKey{table: row[1], selfReferencing: row[2] == "1", cascades: row[3] == "1", rowsHidden: row[6] == "1"})
		}
		key := &keys[len(keys)-1]
		key.columns = append(key.columns, row[4])
		key.referencedColumns = append(key.referencedColumns, row[5])
	}
	return keys
}

// fetch returns a small result as text.
func fetch(ctx context.Context, db pool.Querier, sql string, args ...any) (rows [][]string, err error) {
	_, err = db.Query(ctx, pool.Statement{SQL: sql, Args: args}, func(row pool.Row) error {
		texts := make([]string, len(row.Values))
		for i, v := range row.Values {
			texts[i] = v.String()
		}
		rows = append(rows, texts)
		return nil
	})
	return rows, err
}

// fetchColumn returns the first value of each row.
func fetchColumn(ctx context.Context, db pool.Querier, sql string, args ...any) (values []string, err error) {
	rows, err := fetch(ctx, db, sql, args...)
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values, err
}

// fetchMap returns the second value of each row by its first.
func fetchMap(ctx context.Context, db pool.Querier, sql string, args ...any) (map[string]string, error) {
	rows, err := fetch(ctx, db, sql, args...)
	values := map[string]string{}
	for _, row := range rows {
		values[row[0]] = row[1]
	}
	return values, err
}

func execute(ctx context.Context, db pool.Querier, statement pool.Statement) error {
	_, err := db.Query(ctx, statement, nil)
	return err
}
