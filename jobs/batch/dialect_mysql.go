package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// mysqlDialect serves MariaDB too.
type mysqlDialect struct{}

var (
	mysqlKeyTypes = strings.Fields(`tinyint smallint mediumint int bigint decimal char varchar binary varbinary
		date datetime timestamp time year uuid inet4 inet6`)
	mysqlClasses = newClassTable(map[valueClass]string{
		classNumber:     "tinyint smallint mediumint int bigint decimal year",
		classFloat32:    "float",
		classFloat64:    "double",
		classBit:        "bit",
		classText:       "varchar tinytext text mediumtext longtext enum set json",
		classPaddedText: "char",
		classBinary:     "binary varbinary tinyblob blob mediumblob longblob",
		classLocalTime:  "date datetime time",
		classInstant:    "timestamp",
	})
	// Every byte sequence that these can store converts to utf8mb4 and back.
	losslessCharsets = strings.Fields("utf8 utf8mb3 utf8mb4 latin1 binary")
	durableEngines   = strings.Fields("innodb rocksdb tokudb")
)

func (mysqlDialect) readColumns(ctx context.Context, db pool.Querier, table string) (columns []column, err error) {
	rows, err := fetch(ctx, db, "SHOW FULL COLUMNS FROM "+quotedTable(pool.MySQL, table))
	for _, row := range rows {
		name, declared, collation, null, extra := row[0], row[1], row[2], row[3], strings.ToLower(row[6])
		sizedType, _, _ := strings.Cut(declared, " ")
		col := column{
			name: name, declaration: declared + " " + collation, nullable: null == "YES",
			generated: strings.Contains(extra, " generated"), invisible: strings.Contains(extra, "invisible"), numbered: strings.Contains(extra, "auto_increment"),
		}
		col.charset, _, _ = strings.Cut(collation, "_")
		col.typeName, _, _ = strings.Cut(sizedType, "(")
		col.class = mysqlClasses.getClass(col.typeName)
		switch {
		case col.typeName == "decimal":
			col.compareAs = "CAST(? AS " + sizedType + ")" // as text it would be compared as a double
		case col.typeName == "float":
			col.readAs = "? + 0e0" // the server prints only six digits of a FLOAT
		case col.class == classInstant:
			col.auxiliaryAs = "UNIX_TIMESTAMP(?)"
		case col.charset != "" && !slices.Contains(losslessCharsets, col.charset):
			col.auxiliaryAs = "CAST(? AS BINARY) <=> CAST(CONVERT(CONVERT(? USING utf8mb4) USING " + col.charset + ") AS BINARY)"
		}
		if !slices.Contains(mysqlKeyTypes, col.typeName) {
			col.unfit = unfitType(col.typeName)
		} else if strings.Contains(extra, "on update") {
			col.unfit = "changes with every update"
		}
		columns = append(columns, col)
	}
	return columns, err
}

func (mysqlDialect) readKeyConstraints(ctx context.Context, db pool.Querier, table string, c *catalog) error {
	rows, err := fetch(ctx, db, "SHOW INDEX FROM "+quotedTable(pool.MySQL, table))
	for _, row := range rows {
		nonUnique, name, column, prefix, method := row[1], row[2], row[4], row[7], row[10]
		if prefix != "" || method != "BTREE" && method != "LSMTREE" {
			column = ""
		}
		if !isHiddenIndex(row) {
			c.addIndexColumn(index{name: name, primary: name == "PRIMARY", unique: nonUnique == "0"}, column)
		}
	}
	return err
}

// isHiddenIndex takes a row of SHOW INDEX. Its 14th column is Ignored in MariaDB, where it
// is the last, and Visible in MySQL, where more follow.
func isHiddenIndex(row []string) bool {
	return len(row) == 14 && row[13] == "YES" || len(row) > 14 && row[13] != "YES"
}

func fetchMySQLTable(ctx context.Context, db pool.Querier, selected, table string) ([][]string, error) {
	schema, name := splitName(table)
	return fetch(ctx, db, "SELECT "+selected+" FROM information_schema.TABLES WHERE TABLE_SCHEMA = IF(? = '', DATABASE(), ?) AND TABLE_NAME = ?", schema, schema, name)
}

func (mysqlDialect) hasTable(ctx context.Context, db pool.Querier, table string) (bool, error) {
	rows, err := fetchMySQLTable(ctx, db, "1", table)
	return len(rows) > 0, err
}

func (mysqlDialect) readStorage(ctx context.Context, db pool.Querier, table string) (storage, error) {
	rows, err := fetchMySQLTable(ctx, db, `IF(@@lower_case_table_names, LOWER(TABLE_SCHEMA), TABLE_SCHEMA), IF(@@lower_case_table_names, LOWER(TABLE_NAME), TABLE_NAME),
		ENGINE, @@innodb_flush_log_at_trx_commit`, table)
	if err != nil || len(rows) == 0 {
		return storage{}, cmp.Or(err, fmt.Errorf("table %s does not exist", table))
	}
	row := rows[0]
	s := storage{schema: row[0], name: row[1], relationIDs: []string{row[0] + "." + row[1]}, asyncCommit: row[3] == "0" || row[3] == "2"}
	if engine := row[2]; engine == "" {
		s.nonDurableReason = "is a view"
	} else if !slices.Contains(durableEngines, strings.ToLower(engine)) {
		s.nonDurableReason = "uses the engine " + engine
	}
	return s, nil
}

var (
	mysqlGTIDSource   = regexp.MustCompile(`([0-9a-f-]{36}):`)
	mariadbGTIDSource = regexp.MustCompile(`\d+-(\d+)-\d+`)
)

func (mysqlDialect) readIdentity(ctx context.Context, db pool.Querier) (databaseIdentity, error) {
	rows, err := fetch(ctx, db, "SELECT DATABASE(), CONCAT_WS(' ', @@hostname, @@port, @@datadir), @@server_id, VERSION()")
	if err != nil {
		return databaseIdentity{}, err
	}
	id := databaseIdentity{Name: rows[0][0], Instance: rows[0][1], Lineage: rows[0][1], ReplicationID: rows[0][2]}
	replicationSQL, gtidSource := "SELECT @@gtid_slave_pos", mariadbGTIDSource
	if !isMariaDB(rows[0][3]) {
		replicationSQL, gtidSource = "SELECT @@global.gtid_executed, @@server_uuid", mysqlGTIDSource
	}
	if rows, err = fetch(ctx, db, replicationSQL); err != nil {
		return id, err
	}
	if len(rows[0]) > 1 {
		serverUUID := rows[0][1]
		id.Instance, id.Lineage, id.ReplicationID = id.Instance+" "+serverUUID, serverUUID, serverUUID
	}
	for _, match := range gtidSource.FindAllStringSubmatch(rows[0][0], -1) {
		if match[1] != id.ReplicationID {
			id.Upstreams = append(id.Upstreams, match[1])
		}
	}
	rows, err = fetch(ctx, db, "SHOW GLOBAL STATUS WHERE Variable_name IN ('wsrep_cluster_state_uuid', 'group_replication_primary_member')")
	for _, row := range rows {
		if group := row[1]; strings.Trim(group, "0-") != "" {
			id.ReplicationID, id.Upstreams = group, append(id.Upstreams, group) // each member replicates from all others
		}
	}
	return id, err
}

func isMariaDB(version string) bool { return strings.Contains(version, "MariaDB") }

// resolveSchema returns nothing, since a name with no schema is always beside the checkpoint table.
func (mysqlDialect) resolveSchema(context.Context, pool.Querier, string) (string, error) {
	return "", nil
}

func (d mysqlDialect) checkDeleteEffectsVisible(ctx context.Context, db pool.Querier, table storage) error {
	grants, err := fetchColumn(ctx, db, "SHOW GRANTS")
	if err != nil {
		return err
	}
	users, err := fetchColumn(ctx, db, "SELECT CURRENT_USER()")
	if err != nil {
		return err
	}
	user, host, _ := strings.CutLast(users[0], "@")
	account := "'" + user + "'@'" + host + "'"
	var missing []string
	// The other catalog tables omit the foreign keys of each table that the user has no privilege on.
	if !hasMySQLPrivilege(grants, "PROCESS", storage{}) {
		missing = append(missing, "GRANT PROCESS ON *.* TO "+account)
	}
	if !hasMySQLPrivilege(grants, "TRIGGER", table) {
		missing = append(missing, "GRANT TRIGGER ON "+quotedTable(pool.MySQL, table.schema+"."+table.name)+" TO "+account)
	}
	if missing != nil {
		return fmt.Errorf("the pool's user cannot see all foreign keys and triggers: run %s", strings.Join(missing, "; "))
	}
	return nil
}

// hasMySQLPrivilege reads the lines of SHOW GRANTS. With the zero table it asks for a global privilege.
func hasMySQLPrivilege(grants []string, privilege string, table storage) (granted bool) {
	for _, grant := range grants {
		code := slices.DeleteFunc(slices.Collect(sqltext.MySQL.Tokens(grant)), func(t sqltext.Token) bool { return !t.IsCode() })
		on := slices.IndexFunc(code, func(t sqltext.Token) bool { return t.Is("ON") })
		if on < 0 || on+3 >= len(code) || !code[on+2].Is(".") || !slices.ContainsFunc(code[:on], func(t sqltext.Token) bool { return t.Is(privilege, "ALL") }) {
			continue
		}
		schema, name := code[on+1], code[on+3]
		schemaPattern := strings.NewReplacer(`\_`, "_", `\%`, "%", "_", "?", "%", "*").Replace(schema.Unquoted())
		matchesPattern, _ := path.Match(schemaPattern, table.schema) // a malformed pattern matches nothing
		switch {
		case schema.Is("*"):
		case table.name == "":
			continue
		case name.Is("*") && matchesPattern, schema.Unquoted() == table.schema && name.Unquoted() == table.name:
		default:
			continue
		}
		granted = code[0].Is("GRANT") // a partial REVOKE follows the global GRANT
	}
	return granted
}

func (mysqlDialect) readDeleteEffects(ctx context.Context, db pool.Querier, table storage) (effects deleteEffects, err error) {
	effects.triggers, err = fetchColumn(ctx, db, `SELECT CONCAT('trigger ', TRIGGER_NAME) FROM information_schema.TRIGGERS
		WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ? AND EVENT_MANIPULATION LIKE '%DELETE%' ORDER BY 1`, table.schema, table.name)
	if err != nil {
		return effects, err
	}
	versions, err := fetchColumn(ctx, db, "SELECT VERSION()")
	if err != nil {
		return effects, err
	}
	dictionary := "information_schema.INNODB_FOREIGN"
	qualify := func(name string) string { return "INSERT(" + name + ", LOCATE('/', " + name + "), 1, '.')" }
	if isMariaDB(versions[0]) {
		// MariaDB stores "schema/table" in the encoding of file names, where @002e is a dot.
		dictionary = "information_schema.INNODB_SYS_FOREIGN"
		qualify = func(name string) string {
			return "CONVERT(CONVERT(BINARY REPLACE(" + name + ", '/', '@002e') USING filename) USING utf8mb4)"
		}
	}
	// In TYPE, 1 is ON DELETE CASCADE and 2 is ON DELETE SET NULL.
	rows, err := fetch(ctx, db, fmt.Sprintf(`
		SELECT k.ID, %s, k.FOR_NAME = k.REF_NAME, k.TYPE & 1, c.FOR_COL_NAME, c.REF_COL_NAME, 0
		FROM %[2]s k JOIN %[2]s_COLS c ON CAST(c.ID AS BINARY) = CAST(k.ID AS BINARY)
		WHERE %[3]s = ? AND k.TYPE & 3 ORDER BY 1, c.POS`, qualify("k.FOR_NAME"), dictionary, qualify("k.REF_NAME")), table.schema+"."+table.name)
	effects.foreignKeys = groupForeignKeys(rows)
	return effects, err
}

func (mysqlDialect) runDeferredConstraints(context.Context, pool.Querier) error { return nil }

// requestDurableCommit does nothing, since innodb_flush_log_at_trx_commit is global.
func (mysqlDialect) requestDurableCommit(context.Context, pool.Querier) error { return nil }

// waitForDurableCommit waits for InnoDB's periodic flush of its redo log.
func (mysqlDialect) waitForDurableCommit(ctx context.Context, db pool.Querier) error {
	const pollInterval = 50 * time.Millisecond
	var commitLSN uint64
	for {
		status, err := fetchMap(ctx, db, "SHOW GLOBAL STATUS LIKE 'Innodb%lsn%'")
		if err != nil {
			return err
		}
		currentLSN, currentErr := strconv.ParseUint(cmp.Or(status["Innodb_lsn_current"], status["Innodb_redo_log_current_lsn"]), 10, 64)
		flushedLSN, flushedErr := strconv.ParseUint(cmp.Or(status["Innodb_lsn_flushed"], status["Innodb_redo_log_flushed_to_disk_lsn"]), 10, 64)
		if currentErr != nil || flushedErr != nil {
			return errors.New("the target does not report when its redo log is on disk: set innodb_flush_log_at_trx_commit = 1 there")
		}
		commitLSN = cmp.Or(commitLSN, currentLSN)
		if flushedLSN >= commitLSN {
			return nil
		}
		if !backoff.Sleep(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
}

func (mysqlDialect) getCheckpointTableDDL() string {
	return "CREATE TABLE IF NOT EXISTS scheduld_checkpoints (pass VARBINARY(64) NOT NULL, table_index INT NOT NULL, " +
		"chunk BIGINT NOT NULL, job VARBINARY(255) NOT NULL, receipt LONGBLOB, PRIMARY KEY (pass, table_index, chunk)) ENGINE = InnoDB"
}

func (mysqlDialect) getShareLockClause() string { return " LOCK IN SHARE MODE" }

// getExplainPrefix avoids MySQL's tree format, which fails on an INSERT into a view.
func (mysqlDialect) getExplainPrefix() string { return "EXPLAIN FORMAT = TRADITIONAL " }
