package sqltext_test

import (
	"testing"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

func TestTraits(t *testing.T) {
	for _, c := range []struct {
		syntax sqltext.Syntax
		sql    string
		want   sqltext.Traits
	}{
		{sqltext.MySQL, "/* SET */ select count(*), 'a\\'; @x' FROM t; -- end", sqltext.Traits{Verb: "SELECT"}},
		{sqltext.MySQL, "SELECT @x := 1", sqltext.Traits{Verb: "SELECT", Stateful: true}},
		{sqltext.MySQL, "SELECT @@warning_count", sqltext.Traits{Verb: "SELECT"}},
		{sqltext.Postgres, "SET LOCAL work_mem = '1GB'", sqltext.Traits{Verb: "SET", MayWrite: true, Scoped: true}},
		{sqltext.Postgres, "SELECT set_config('a.b', f(1, false), true)", sqltext.Traits{Verb: "SELECT", MayWrite: true, Scoped: true}},
		{sqltext.Postgres, "SELECT set_config('a.b', f(1, true), NOT true)", sqltext.Traits{Verb: "SELECT", MayWrite: true, Scoped: true, Stateful: true}},
		{sqltext.Postgres, "SELECT 1 FROM t FOR NO KEY UPDATE", sqltext.Traits{Verb: "SELECT", Scoped: true}},
		{sqltext.MySQL, "USE other", sqltext.Traits{Verb: "USE", Stateful: true, MayWrite: true}},
		{sqltext.Postgres, "SELECT 1 -- a\r, purge()", sqltext.Traits{Verb: "SELECT", MayWrite: true}},
		{sqltext.Postgres, "SELECT purge()", sqltext.Traits{Verb: "SELECT", MayWrite: true}},
		{sqltext.Postgres, "SELECT $a$; DELETE $a$, E'\\';' /* /* ; */ ; */", sqltext.Traits{Verb: "SELECT"}},
		{sqltext.Postgres, "WITH d AS (DELETE FROM t RETURNING id) SELECT 1", sqltext.Traits{Verb: "SELECT", MayWrite: true, Returning: true}},
		{sqltext.SQLite, "WITH RECURSIVE n(i) AS (SELECT 1), m(j) AS (SELECT 2) SELECT CAST(i AS CHAR(3)) FROM n", sqltext.Traits{Verb: "SELECT"}},
		{sqltext.Postgres, "SELECT CASE WHEN (i > 1) THEN 1 END FROM generate_series(1, 9) AS s(i)", sqltext.Traits{Verb: "SELECT"}},
		{sqltext.Postgres, "WITH n(i) AS (SELECT 1, purge()) SELECT 1", sqltext.Traits{Verb: "SELECT", MayWrite: true}},
		{sqltext.Postgres, "WITH n(i) AS (SELECT 1) SELECT i, purge() FROM n", sqltext.Traits{Verb: "SELECT", MayWrite: true}},
		{sqltext.SQLite, "WITH s AS (SELECT 1) UPDATE t SET a = 1; SELECT 1", sqltext.Traits{Verb: "UPDATE", MayWrite: true, Several: true}},
	} {
		if got := c.syntax.Traits(c.sql); got != c.want {
			t.Errorf("%s: got %+v", c.sql, got)
		}
	}
}
