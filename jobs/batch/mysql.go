package batch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

// zoneOffsets returns the offsets from UTC of a MySQL session, in minutes, for each half-year of the last ten.
func zoneOffsets(ctx context.Context, db *pool.Pool) ([]string, error) {
	const years = 10
	return readZoneOffsets(ctx, db, years)
}

func readZoneOffsets(ctx context.Context, db *pool.Pool, years int) ([]string, error) {
	q := newQuery(pool.MySQL).write("SELECT ")
	q.each(2*years, ", ", func(i int) {
		at := time.Date(time.Now().Year(), time.Month(7-6*i), 15, 0, 0, 0, 0, time.UTC)
		q.write("TIMESTAMPDIFF(MINUTE, ").bind(at.Format(time.DateTime)).write(", FROM_UNIXTIME(").bind(at.Unix()).write("))")
	})
	rows, err := fetch(ctx, db, q.statement().SQL, q.args...)
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// readFixedZone returns the zone of a MySQL session, unless its offset has changed since 1970.
func readFixedZone(ctx context.Context, db *pool.Pool) (*time.Location, error) {
	offsets, err := readZoneOffsets(ctx, db, time.Now().Year()-1969)
	if err != nil {
		return nil, err
	} else if len(slices.Compact(offsets)) > 1 {
		return nil, fmt.Errorf("the time zone of pool %s has no fixed offset, so a copy could shift TIMESTAMP values: add time_zone=+00:00 to its url", db.Config().Name)
	}
	minutes, err := strconv.Atoi(offsets[0])
	return time.FixedZone("", minutes*60), err
}

func hasTimestamp(kind pool.Kind, columns []column) bool {
	return kind == pool.MySQL && slices.ContainsFunc(columns, func(c column) bool { return c.typeName == "timestamp" })
}

// checkKeyZone refuses a TIMESTAMP key where two instants read as the same local time.
func (t *table) checkKeyZone(ctx context.Context) error {
	if !hasTimestamp(t.db.Kind(), t.key) {
		return nil
	}
	offsets, err := zoneOffsets(ctx, t.db)
	if err == nil && len(slices.Compact(offsets)) > 1 {
		err = fmt.Errorf("its key has a TIMESTAMP, which is ambiguous when the clocks change: add time_zone=+00:00 to the url of pool %s", t.db.Config().Name)
	}
	return err
}

// checkCopyZone refuses a copy that would shift TIMESTAMP values.
func (t *table) checkCopyZone(ctx context.Context, target *pool.Pool) error {
	if target.Kind() != pool.MySQL || !hasTimestamp(t.db.Kind(), t.columns[:t.shown]) {
		return nil
	}
	from, err := zoneOffsets(ctx, t.db)
	if err != nil {
		return err
	}
	to, err := zoneOffsets(ctx, target)
	if err == nil && !slices.Equal(from, to) {
		return fmt.Errorf("pools %s and %s are in different time zones, which would shift its TIMESTAMP values: add time_zone=+00:00 to both urls",
			t.db.Config().Name, target.Config().Name)
	}
	return cmp.Or(err, t.checkUnambiguousZone(ctx))
}

// checkUnambiguousZone rejects a copy of TIMESTAMP values as local times, where two instants read as the same.
func (t *table) checkUnambiguousZone(ctx context.Context) error {
	offsets, err := zoneOffsets(ctx, t.db)
	if err == nil && len(slices.Compact(offsets)) > 1 {
		err = fmt.Errorf("its TIMESTAMP values are ambiguous when the clocks change, so a copy could shift them: add time_zone=+00:00 to the url of pool %s, and of any that it is copied to",
			t.db.Config().Name)
	}
	return err
}

// checkKeepsZero refuses a row whose key starts with 0, if an AUTO_INCREMENT column of the target would renumber it.
func (t *table) checkKeepsZero(ctx context.Context, target *pool.Pool) error {
	zero, err := t.fetchKey(ctx, t.filtered(t.from(newQuery(t.db.Kind()).write("SELECT 1")).write(" WHERE ").names(t.key[:1]).write(" = '0'")).write(" LIMIT 1"))
	if zero == nil {
		return err
	}
	mode, err := fetch(ctx, target, "SELECT @@sql_mode")
	if err == nil && !strings.Contains(mode[0][0], "NO_AUTO_VALUE_ON_ZERO") {
		err = fmt.Errorf("its row with %s = 0 would get another number: add sql_mode=%s to the url of pool %s",
			t.key[0].name, strings.TrimSuffix("NO_AUTO_VALUE_ON_ZERO,"+mode[0][0], ","), target.Config().Name)
	}
	return err
}

const fullCharset = "utf8mb4"

// charsetOf returns that in which a pool's text travels.
func charsetOf(ctx context.Context, db *pool.Pool) (string, error) {
	if db.Kind() != pool.MySQL {
		return fullCharset, nil
	}
	rows, err := fetch(ctx, db, "SELECT @@character_set_client, @@character_set_connection, @@character_set_results")
	if err != nil {
		return "", err
	}
	// With no character_set_results, each column is sent in its own character set.
	if i := slices.IndexFunc(rows[0], func(charset string) bool { return charset != fullCharset }); i >= 0 {
		return cmp.Or(rows[0][i], "binary"), nil
	}
	return fullCharset, nil
}

// checkCharset refuses a pool that would put a ? for each character that it lacks, in keys or in whole rows.
func (t *table) checkCharset(ctx context.Context, wholeRows bool) error {
	carried := t.key
	if wholeRows {
		carried = t.columns
	}
	charset, err := charsetOf(ctx, t.db)
	for _, c := range carried {
		if err == nil && charset != fullCharset && !slices.Contains([]string{"", "ascii", charset}, c.charset) {
			return fmt.Errorf("its column %s is in %s, but pool %s reads %s, which can lose characters: remove charset and collation from its url",
				c.name, c.charset, t.db.Config().Name, charset)
		}
	}
	return err
}

// checkCopyCharset refuses a target that would misread the source's text.
func (t *table) checkCopyCharset(ctx context.Context, target *pool.Pool) error {
	from, err := charsetOf(ctx, t.db)
	if err != nil {
		return err
	}
	to, err := charsetOf(ctx, target)
	if err == nil && from != to && (to != fullCharset || !strings.HasPrefix(from, "utf8")) {
		err = fmt.Errorf("pool %s reads %s and pool %s writes %s, which would garble text: remove charset and collation from their urls",
			t.db.Config().Name, from, target.Config().Name, to)
	}
	return err
}

// checkRollsBack refuses a MySQL table whose engine has no transactions.
func checkRollsBack(ctx context.Context, db *pool.Pool, table string) error {
	if db.Kind() != pool.MySQL {
		return nil
	}
	schema, name := splitName(table)
	rows, err := fetch(ctx, db, `
		SELECT t.ENGINE FROM information_schema.TABLES t JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE
		WHERE t.TABLE_SCHEMA = IF(? = '', DATABASE(), ?) AND t.TABLE_NAME = ? AND e.TRANSACTIONS <> 'YES'`, schema, schema, name)
	if err == nil && len(rows) > 0 {
		err = fmt.Errorf("%s uses the engine %s, which cannot roll back: convert it to InnoDB", table, rows[0][0])
	}
	return err
}
