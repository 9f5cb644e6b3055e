package batch

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

func TestACellMustBeConfinedToItsChunk(t *testing.T) {
	const remove, keys = "DELETE FROM t WHERE ", "(SELECT id FROM t WHERE {chunk})"
	for want, statements := range map[error][]string{
		nil: {
			remove + "(({chunk}) AND (a OR NOT b))", remove + "a BETWEEN 1 AND 2 AND {chunk} && b", remove + "{chunk} AND a OR {chunk} AND b",
			remove + "a = 1. AND {chunk} AND t.end = t.limit", remove + "{chunk} ORDER BY a OR b", remove + "{chunk} RETURNING a OR b",
			remove + "u.parent IN " + keys, remove + "(a, b) IN (" + keys + ") AND NOT {chunk}", remove + "id = ANY (ARRAY" + keys + ")",
			remove + "EXISTS (SELECT 1 FROM u WHERE u.id = t.u AND {chunk})", remove + "id IN (SELECT id FROM " + keys + " c)",
			"WITH gone AS (DELETE FROM t WHERE {chunk} RETURNING *) INSERT INTO u SELECT * FROM gone",
			"INSERT INTO u SELECT * FROM t WHERE {chunk} ON DUPLICATE KEY UPDATE a = a OR b", "INSERT INTO u " + keys + " UNION ALL " + keys,
			"SELECT 1 FROM t WHERE {chunk} EXCEPT SELECT 2", "SELECT 1 FROM t WHERE {chunk} FOR UPDATE", "SET @a = " + keys,
			"UPDATE t JOIN u ON t.u = u.id AND {chunk} LEFT JOIN v ON a OR b SET n = 1", "UPDATE t LEFT JOIN u ON a SET n = 1 WHERE {chunk}",
			"UPDATE totals SET n = n + (SELECT COUNT(*) FROM {table} WHERE {chunk}) WHERE id = 1 LIMIT 1",
			"UPDATE {table} SET n = 1 FROM " + keys + " c WHERE c.id = {table}.id", "INSERT INTO u VALUES (1, 0) ON DUPLICATE KEY UPDATE n = n + " + keys,
			"MERGE INTO u USING " + keys + " c ON u.id = c.id WHEN NOT MATCHED THEN INSERT VALUES (c.id)",
			"MERGE INTO u USING " + keys + " c ON u.id = c.id WHEN NOT MATCHED BY SOURCE AND {chunk} THEN DELETE",
			remove + "payload->>'order' IN " + keys, remove + "id / 2 + 1 IN " + keys, remove + "{chunk} IS TRUE", remove + "{chunk} AND offset > 5",
			remove + "id BETWEEN " + keys + " AND " + keys, "WITH c AS " + keys + " INSERT INTO u SELECT id FROM c UNION ALL SELECT -id FROM C",
			"WITH RECURSIVE c (id) AS (SELECT id FROM t WHERE {chunk} UNION SELECT u.id FROM u JOIN c ON u.parent = c.id) DELETE FROM u WHERE id IN (SELECT id FROM c)",
		},
		errUnconfined: {
			remove + "({chunk}) OR x", remove + "x XOR (a AND ({chunk}))", remove + "{chunk} || x", remove + "{chunk} AND LEFT(a, 1) = t.order OR x",
			remove + "NOT ({chunk})", remove + "NOT {chunk}", remove + "!{chunk}", remove + "{chunk} = 0", remove + "({chunk}) IS NOT TRUE",
			remove + "0 BETWEEN 0 AND {chunk}", remove + "IF({chunk}, 1, 1)", remove + "CASE WHEN a AND {chunk} AND b THEN 0 ELSE 1 END",
			remove + "id NOT IN " + keys, remove + "NOT EXISTS " + keys, remove + "id IN " + keys + " OR x", remove + "id <= " + keys,
			remove + "id IN (SELECT id FROM t WHERE {chunk} UNION SELECT 1)", remove + "x ORDER BY {chunk}",
			"UPDATE {table} SET n = {chunk}", "UPDATE {table} SET n = " + keys, "UPDATE t LEFT JOIN u ON {chunk} SET n = 1",
			"INSERT INTO u SELECT id FROM t EXCEPT " + keys, "MERGE INTO u USING t ON {chunk} WHEN NOT MATCHED THEN INSERT VALUES (t.id)",
			"WITH saved AS (INSERT INTO u SELECT * FROM t WHERE {chunk}) " + remove + "{chunk} AND a OR b",
			"INSERT INTO u SELECT id, " + keys + " FROM t WHERE ({chunk}) AND a OR b", "WITH c AS " + keys + " SELECT id FROM c UNION SELECT id FROM d",
			"MERGE INTO u USING " + keys + " c ON u.id = c.id WHEN NOT MATCHED BY SOURCE THEN DELETE",
			remove + "a > b IN " + keys, remove + "a->'b' >= " + keys, remove + "id NOT BETWEEN " + keys + " AND " + keys, remove + "id BETWEEN 0 AND " + keys,
			remove + "id IN " + keys + " IS NOT TRUE",
		},
		errLimited: {
			remove + "({chunk}) LIMIT 1", remove + "id IN " + keys + " LIMIT 1", remove + "id IN (SELECT id FROM t WHERE {chunk} FETCH FIRST 1 ROW ONLY)",
			"INSERT INTO u SELECT * FROM " + keys + " c LIMIT 1", "INSERT INTO u SELECT * FROM t WHERE {chunk} ORDER BY id OFFSET 5",
		},
	} {
		for _, sql := range statements {
			if _, err := parseCell(sqltext.MySQL, []string{sql}); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", sql, err, want)
			}
		}
	}
}

func TestLimitsOfASpec(t *testing.T) {
	const remove = "DELETE FROM t WHERE {chunk} AND "
	db, half := pool.Config{URL: "sqlite:a"}, strings.Repeat(" ", maxSQLSize/2)
	nested := func(n int) string { return strings.Repeat("(", n) + "1" + strings.Repeat(")", n) }
	for _, c := range []struct {
		where string
		sql   []string
		size  int
		want  string
	}{
		{half + half[1:] + "1", []string{remove + nested(maxNesting)}, maxChunkSize, "[]"},
		// Work that grew with the square of the length would take hours here.
		{"", []string{remove + strings.Repeat("UPDATE t SET ", 80_000)}, 0, "[]"},
		{"", []string{"UPDATE " + strings.Repeat("t ", 200_000) + "SET " + strings.Repeat("u.a=1,", 100_000) + " WHERE {chunk}"}, 0, "[]"},
		{half + half + "1", []string{remove + "1"}, 0, "where: is longer than 1 MiB"},
		{"", []string{remove + half + "1", remove + half + "1"}, 0, "sql: is longer than 1 MiB"},
		{nested(maxNesting + 1), []string{remove + "1"}, 0, "nested more than 1000 deep"},
		{"", []string{remove + strings.Repeat("CASE ", maxNesting+1)}, 0, "nested more than 1000 deep"},
		{"", []string{"DELETE FROM t \x00 WHERE {chunk}"}, 0, "has a NUL"},
		{"", []string{remove + "1"}, maxChunkSize + 1, "chunk_size: must be at most"},
	} {
		spec := Spec{Tables: []Table{{Name: "t", Where: c.where, Key: []string{"id"}}}, SQL: c.sql, ChunkSize: c.size}
		if got := fmt.Sprint(spec.Check(db, db)); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
