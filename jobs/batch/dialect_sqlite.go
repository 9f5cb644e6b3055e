package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

type sqliteDialect struct{}

// getSQLiteClass follows the rules of column affinity, and recognizes the usual names of time types.
func getSQLiteClass(declaredType string) valueClass {
	contains := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declaredType, part) })
	}
	switch {
	case contains("INT"):
		return classNumber
	case contains("CHAR", "CLOB", "TEXT"):
		return classText
	case contains("BLOB"):
		return classBinary
	case contains("REAL", "FLOAT", "DOUBLE"):
		return classFloat64
	case contains("DATE", "TIME"):
		return classLocalTime
	}
	return classOther
}

func splitSQLiteName(table string) (schema, name string) {
	schema, name = splitName(table)
	return cmp.Or(schema, "main"), name
}

func (sqliteDialect) readColumns(ctx context.Context, db pool.Querier, table string) (columns []column, err error) {
	schema, name := splitSQLiteName(table)
	rows, err := fetch(ctx, db, `SELECT name, upper(type), "notnull", hidden FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1`, name, schema)
	if err != nil || len(rows) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("table %s does not exist", table))
	}
	for _, row := range rows {
		// The plus keeps the driver from parsing times.
		col := column{name: row[0], typeName: row[1], declaration: row[1], class: getSQLiteClass(row[1]), nullable: row[2] == "0", readAs: "+?"}
		col.generated, col.invisible = row[3] != "0", row[3] != "0"
		if col.class == classFloat64 {
			col.unfit = unfitType(col.typeName)
		}
		columns = append(columns, col)
	}
	return columns, nil
}

func (sqliteDialect) readKeyConstraints(ctx context.Context, db pool.Querier, table string, c *catalog) error {
	schema, name := splitSQLiteName(table)
	rows, err := fetch(ctx, db, `
		SELECT '', 1, name, pk FROM pragma_table_info(?1, ?2) WHERE pk > 0 UNION ALL
		SELECT l.name, l."unique", i.name, i.seqno FROM pragma_index_list(?1, ?2) l, pragma_index_info(l.name, ?2) i
		WHERE NOT l.partial AND l.origin <> 'pk' ORDER BY 1, 4`, name, schema)
	if err != nil {
		return err
	}
	for _, row := range rows {
		indexName, columnName := row[0], row[2]
		c.addIndexColumn(index{name: indexName, primary: indexName == "", unique: row[1] == "1"}, columnName)
		i := slices.IndexFunc(c.columns, func(col column) bool { return col.name == columnName })
		if indexName != "" || !c.columns[i].nullable {
			continue
		}
		// SQLite allows NULL in a primary key, so few declare NOT NULL.
		nulls, err := db.Query(ctx, newQuery(pool.SQLite).write("SELECT 1 FROM ").table(table).write(" WHERE ").name(columnName).write(" IS NULL LIMIT 1").statement(), nil)
		if err != nil {
			return err
		}
		c.columns[i].nullable = nulls.Returned > 0
	}
	return nil
}

func (sqliteDialect) hasTable(ctx context.Context, db pool.Querier, table string) (bool, error) {
	rows, err := fetch(ctx, db, `SELECT 1 FROM sqlite_schema WHERE name = ?`, table)
	return len(rows) > 0, err
}

func (sqliteDialect) resolveSchema(context.Context, pool.Querier, string) (string, error) {
	return "", nil
}

var (
	sqliteReplaceClause = regexp.MustCompile(`(?i)\bCONFLICT\s+REPLACE\b`)
	errSQLiteAsync      = errors.New("a power loss could undo the target's commits: remove the synchronous pragma from its url")
)

func (sqliteDialect) readStorage(ctx context.Context, db pool.Querier, table string) (storage, error) {
	schema, name := splitSQLiteName(table)
	rows, err := fetch(ctx, db, `SELECT name, type, rootpage, sql, synchronous < 2 FROM sqlite_schema, pragma_synchronous
		WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE`, name)
	if err != nil || len(rows) == 0 {
		return storage{}, cmp.Or(err, fmt.Errorf("table %s does not exist", table))
	}
	row := rows[0]
	s := storage{schema: schema, name: row[0], relationIDs: []string{row[0]}, asyncCommit: row[4] == "1", replacesOnConflict: sqliteReplaceClause.MatchString(row[3])}
	if row[1] == "view" {
		s.nonDurableReason = "is a view"
	} else if row[2] == "0" {
		s.nonDurableReason = "is a virtual table"
	}
	return s, nil
}

func (sqliteDialect) readIdentity(ctx context.Context, db pool.Querier) (databaseIdentity, error) {
	paths, err := fetchColumn(ctx, db, "SELECT file FROM pragma_database_list WHERE name = 'main'")
	if err != nil {
		return databaseIdentity{}, err
	}
	// The birth time tells a file from a deleted one whose inode it reuses.
	var file unix.Statx_t
	err = unix.Statx(unix.AT_FDCWD, paths[0], 0, unix.STATX_INO|unix.STATX_BTIME, &file)
	return databaseIdentity{Instance: fmt.Sprint(file.Dev_major, file.Dev_minor, file.Ino, file.Btime.Sec, file.Btime.Nsec), Lineage: paths[0]}, err
}

func (sqliteDialect) checkDeleteEffectsVisible(context.Context, pool.Querier, storage) error {
	return nil
}

func (sqliteDialect) readDeleteEffects(ctx context.Context, db pool.Querier, table storage) (effects deleteEffects, err error) {
	rows, err := fetch(ctx, db, `SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY 1`, table.name)
	if err != nil {
		return effects, err
	}
	for _, row := range rows {
		if isDeleteTrigger(row[1]) {
			effects.triggers = append(effects.triggers, "trigger "+row[0])
		}
	}
	rows, err = fetch(ctx, db, `
		SELECT c.name || '.' || k.id, c.name, c.name = ?1 COLLATE NOCASE, k.on_delete = 'CASCADE', k."from",
			COALESCE(k."to", (SELECT name FROM pragma_table_info(?1) WHERE pk = k.seq + 1)), 0
		FROM sqlite_schema c, pragma_foreign_key_list(c.name) k, pragma_foreign_keys enforced
		WHERE enforced.foreign_keys AND c.type = 'table' AND k."table" = ?1 COLLATE NOCASE AND k.on_delete IN ('CASCADE', 'SET NULL', 'SET DEFAULT')
		ORDER BY 1, k.seq`, table.name)
	effects.foreignKeys = groupForeignKeys(rows)
	return effects, err
}

func isDeleteTrigger(definition string) bool {
	for token := range sqltext.SQLite.Tokens(definition) {
		if token.Is("DELETE", "INSERT", "UPDATE") {
			return token.Is("DELETE")
		}
	}
	return false
}

func (sqliteDialect) runDeferredConstraints(context.Context, pool.Querier) error { return nil }

// requestDurableCommit fails, since the setting cannot change inside a transaction.
func (sqliteDialect) requestDurableCommit(context.Context, pool.Querier) error { return errSQLiteAsync }

func (sqliteDialect) waitForDurableCommit(context.Context, pool.Querier) error { return nil }

func (sqliteDialect) getCheckpointTableDDL() string {
	return "CREATE TABLE IF NOT EXISTS scheduld_checkpoints (pass TEXT NOT NULL, table_index INTEGER NOT NULL, " +
		"chunk INTEGER NOT NULL, job TEXT NOT NULL, receipt BLOB, PRIMARY KEY (pass, table_index, chunk))"
}

// getShareLockClause returns nothing, since a transaction locks the whole file.
func (sqliteDialect) getShareLockClause() string { return "" }

func (sqliteDialect) getExplainPrefix() string { return "EXPLAIN " }
