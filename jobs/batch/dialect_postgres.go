package batch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduld/scheduld/jobs/pool"
)

type postgresDialect struct{}

var (
	postgresKeyTypes = strings.Fields(`int2 int4 int8 oid numeric bool text varchar bpchar citext name bytea uuid
		date time timestamp timestamptz inet`)
	postgresClasses = newClassTable(map[valueClass]string{
		classNumber:     "int2 int4 int8 oid numeric",
		classFloat32:    "float4",
		classFloat64:    "float8",
		classBool:       "bool",
		classText:       "text varchar citext name enum uuid json jsonb",
		classPaddedText: "bpchar",
		classBinary:     "bytea",
		classLocalTime:  "date timestamp time",
		classInstant:    "timestamptz",
	})
)

// withPartitions defines "tree" as the table $1 and all that inherit from it.
const withPartitions = `WITH RECURSIVE tree (oid) AS (
	SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid) `

func (postgresDialect) readColumns(ctx context.Context, db pool.Querier, table string) (columns []column, err error) {
	// Since version 18, attnotnull is also true for a constraint that is NOT VALID.
	rows, err := fetch(ctx, db, `
		WITH RECURSIVE base (attnum, oid) AS (
			SELECT attnum, atttypid FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
			UNION ALL SELECT attnum, typbasetype FROM base JOIN pg_type t USING (oid) WHERE typtype = 'd')
		SELECT a.attname, CASE t.typtype WHEN 'e' THEN 'enum' ELSE t.typname END, format_type(a.atttypid, a.atttypmod), a.attgenerated,
			a.attnotnull AND NOT EXISTS (
				SELECT 1 FROM pg_constraint WHERE conrelid = a.attrelid AND contype = 'n' AND NOT convalidated AND a.attnum = ANY (conkey))
		FROM pg_attribute a JOIN base USING (attnum) JOIN pg_type t ON t.oid = base.oid AND t.typtype <> 'd'
		WHERE a.attrelid = $1::regclass ORDER BY a.attnum`, quotedTable(pool.Postgres, table))
	for _, row := range rows {
		col := column{name: row[0], typeName: row[1], class: postgresClasses.getClass(row[1]), declaration: row[2], generated: row[3] != "", nullable: row[4] == "f"}
		if col.class == classInstant {
			col.auxiliaryAs = "EXTRACT(EPOCH FROM ?)"
		}
		if !slices.Contains(postgresKeyTypes, col.typeName) {
			col.unfit = unfitType(col.typeName)
		}
		columns = append(columns, col)
	}
	return columns, err
}

func (postgresDialect) readKeyConstraints(ctx context.Context, db pool.Querier, table string, c *catalog) error {
	quoted := quotedTable(pool.Postgres, table)
	rows, err := fetch(ctx, db, `SELECT 1 FROM pg_inherits JOIN pg_class c ON c.oid = inhparent WHERE c.oid = $1::regclass AND c.relkind = 'r'`, quoted)
	if err != nil {
		return err
	}
	c.inherited = len(rows) > 0
	rows, err = fetch(ctx, db, `
		SELECT c.relname, i.indisprimary, i.indisunique, a.attname
		FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am m ON m.oid = c.relam
		CROSS JOIN unnest(i.indkey) WITH ORDINALITY k (attnum, position)
		LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
		WHERE i.indrelid = $1::regclass AND i.indisvalid AND i.indpred IS NULL AND m.amname = 'btree' AND k.position <= i.indnkeyatts
		ORDER BY c.relname, k.position`, quoted)
	for _, row := range rows {
		c.addIndexColumn(index{name: row[0], primary: row[1] == "t", unique: row[2] == "t"}, row[3])
	}
	return err
}

func (d postgresDialect) hasTable(ctx context.Context, db pool.Querier, table string) (bool, error) {
	schema, err := d.resolveSchema(ctx, db, table)
	return schema != "", err
}

func (postgresDialect) resolveSchema(ctx context.Context, db pool.Querier, table string) (string, error) {
	schemas, err := fetchColumn(ctx, db, `SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)`,
		quotedTable(pool.Postgres, table))
	return strings.Join(schemas, ""), err
}

func (postgresDialect) readStorage(ctx context.Context, db pool.Querier, table string) (s storage, err error) {
	rows, err := fetch(ctx, db, withPartitions+`
		SELECT nspname, relname, current_database() || '.' || c.oid,
			CASE WHEN relkind = 'f' THEN 'a foreign table' WHEN relkind NOT IN ('r', 'p') THEN 'a view'
				WHEN relkind = 'r' AND relpersistence <> 'p' THEN 'UNLOGGED' END,
			EXISTS (SELECT 1 FROM pg_subscription_rel WHERE srrelid = c.oid), current_setting('synchronous_commit')
		FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace ORDER BY c.oid <> $1::regclass, c.oid`, quotedTable(pool.Postgres, table))
	for i, row := range rows {
		if i == 0 {
			s = storage{schema: row[0], name: row[1], asyncCommit: row[5] == "off"}
		}
		s.relationIDs = append(s.relationIDs, row[2])
		s.subscribed = s.subscribed || row[4] == "t"
		switch {
		case row[3] == "" || s.nonDurableReason != "":
		case i == 0:
			s.nonDurableReason = "is " + row[3]
		default:
			s.nonDurableReason = fmt.Sprintf("has the partition %s, which is %s", row[1], row[3])
		}
	}
	return s, err
}

func (postgresDialect) readIdentity(ctx context.Context, db pool.Querier) (databaseIdentity, error) {
	rows, err := fetch(ctx, db, `SELECT current_database(), system_identifier, EXTRACT(EPOCH FROM pg_postmaster_start_time()), pg_is_in_recovery() FROM pg_control_system()`)
	if err != nil {
		return databaseIdentity{}, err
	}
	row := rows[0]
	id := databaseIdentity{Name: row[0], Instance: row[1] + " " + row[2], Lineage: row[1], ReplicationID: row[1]}
	if row[3] == "t" {
		id.Upstreams = []string{row[1]}
	}
	return id, nil
}

// checkDeleteEffectsVisible cannot fail, since every user may read the catalog.
func (postgresDialect) checkDeleteEffectsVisible(context.Context, pool.Querier, storage) error {
	return nil
}

func (postgresDialect) readDeleteEffects(ctx context.Context, db pool.Querier, table storage) (effects deleteEffects, err error) {
	quoted := quotedTable(pool.Postgres, table.schema+"."+table.name)
	// In tgtype, 8 is DELETE. So is '4' in ev_type.
	effects.triggers, err = fetchColumn(ctx, db, withPartitions+`
		SELECT 'trigger ' || tgname FROM pg_trigger JOIN tree ON tgrelid = tree.oid WHERE NOT tgisinternal AND tgtype & 8 <> 0 AND tgenabled <> 'D'
		UNION SELECT 'rule ' || rulename FROM pg_rewrite WHERE ev_class = $1::regclass AND ev_type = '4' AND ev_enabled <> 'D' ORDER BY 1`, quoted)
	if err != nil {
		return effects, err
	}
	// A key has a copy for each partition on either side; only the original counts.
	rows, err := fetch(ctx, db, withPartitions+`
		SELECT k.oid, n.nspname || '.' || c.relname, (k.conrelid = $1::regclass)::int, (k.confdeltype = 'c')::int, own.attname, other.attname,
			row_security_active(k.conrelid)::int
		FROM pg_constraint k JOIN tree ON k.confrelid = tree.oid JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		CROSS JOIN unnest(k.conkey, k.confkey) pair (own, other)
		JOIN pg_attribute own ON own.attrelid = k.conrelid AND own.attnum = pair.own
		JOIN pg_attribute other ON other.attrelid = k.confrelid AND other.attnum = pair.other
		WHERE k.confdeltype IN ('c', 'n', 'd')
			AND NOT EXISTS (SELECT 1 FROM pg_constraint original JOIN tree t ON original.confrelid = t.oid WHERE original.oid = k.conparentid)
		ORDER BY 1, own.attnum`, quoted)
	effects.foreignKeys = groupForeignKeys(rows)
	return effects, err
}

func (postgresDialect) runDeferredConstraints(ctx context.Context, tx pool.Querier) error {
	return execute(ctx, tx, pool.Statement{SQL: "SET CONSTRAINTS ALL IMMEDIATE"})
}

func (postgresDialect) requestDurableCommit(ctx context.Context, tx pool.Querier) error {
	return execute(ctx, tx, pool.Statement{SQL: "SET LOCAL synchronous_commit = local"})
}

func (postgresDialect) waitForDurableCommit(context.Context, pool.Querier) error { return nil }

func (postgresDialect) getCheckpointTableDDL() string {
	return "CREATE TABLE IF NOT EXISTS scheduld_checkpoints (pass text NOT NULL, table_index integer NOT NULL, " +
		"chunk bigint NOT NULL, job text NOT NULL, receipt bytea, PRIMARY KEY (pass, table_index, chunk))"
}

func (postgresDialect) getShareLockClause() string { return " FOR SHARE" }

func (postgresDialect) getExplainPrefix() string { return "EXPLAIN " }
