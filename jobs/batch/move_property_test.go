package batch_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

var (
	moveSeed   = flag.Uint64("move-seed", 1, "the seed of TestArchiveNeverLosesARandomValue")
	moveRounds = flag.Int("move-rounds", 120, "its number of tables")
)

type valueKind int

const (
	kindNumber valueKind = iota
	kindFloat32
	kindFloat64
	kindBool
	kindText
	kindBytes
	kindLocalTime
	kindInstant
)

type columnType struct {
	declaration string
	kind        valueKind
}

func listColumnTypes(declarations map[valueKind]string) (types []columnType) {
	for kind := range kindInstant + 1 {
		for declaration := range strings.SplitSeq(declarations[kind], ";") {
			if declaration != "" {
				types = append(types, columnType{declaration, kind})
			}
		}
	}
	return types
}

var columnTypes = map[pool.Kind][]columnType{
	pool.MySQL: listColumnTypes(map[valueKind]string{
		kindNumber: "TINYINT;BIGINT;BIGINT UNSIGNED;DECIMAL(10,2);DECIMAL(40,10)", kindFloat32: "FLOAT", kindFloat64: "DOUBLE",
		kindText: "VARCHAR(6);TEXT;TEXT CHARACTER SET utf8mb3;TEXT CHARACTER SET latin1", kindBytes: "BLOB;BINARY(8)",
		kindLocalTime: "DATE;DATETIME;DATETIME(6)", kindInstant: "TIMESTAMP NULL;TIMESTAMP(6) NULL",
	}),
	pool.Postgres: listColumnTypes(map[valueKind]string{
		kindNumber: "smallint;bigint;numeric(10,2);numeric", kindFloat32: "real", kindFloat64: "double precision", kindBool: "boolean",
		kindText: "varchar(6);text", kindBytes: "bytea", kindLocalTime: "date;timestamp(0);timestamp", kindInstant: "timestamptz(0);timestamptz",
	}),
	pool.SQLite: listColumnTypes(map[valueKind]string{kindNumber: "INTEGER;NUMERIC", kindFloat64: "REAL", kindText: "TEXT", kindBytes: "BLOB"}),
}

// sessionOptions are URL options, of which each round picks one for either side.
var sessionOptions = map[pool.Kind][]string{
	pool.MySQL:    {"", "?sql_mode=NO_ENGINE_SUBSTITUTION", "?sql_mode=NO_BACKSLASH_ESCAPES&time_zone=+05:30", "?sql_mode=TRADITIONAL&time_zone=-08:00"},
	pool.Postgres: {"", "&timezone=Europe/Berlin", "&timezone=America/St_Johns&bytea_output=escape", "&timezone=UTC"},
	pool.SQLite:   {""},
}

func pickRandom[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func generateValue(random *rand.Rand, kind valueKind) any {
	if random.IntN(12) == 0 {
		return nil
	}
	switch kind {
	case kindNumber:
		return pickRandom(random, "0", "1", "-128", "1.2345", "1.10", "16777217", "9007199254740993", "18446744073709551615", "123456789012345678901234567",
			strconv.FormatInt(random.Int64()>>random.IntN(63), 10), fmt.Sprintf("%d.%d", random.IntN(1000), random.IntN(1000)))
	case kindFloat32, kindFloat64:
		return pickRandom(random, 0.1, 500000.5, 1234567.5, 1e-30, 3e38, 1e300, 2, random.NormFloat64()*1e6, random.Float64())
	case kindBool:
		return random.IntN(2) == 0
	case kindText:
		return pickRandom(random, "", "a ", "007", "1e3", "1.50", `C:\101`, `\x41`, "it's", "é", "😀", "line\r\n", "2024-03-31 02:30:00", "longer than six", "a\x00b")
	case kindBytes:
		return pickRandom(random, []byte{}, []byte("12"), []byte("plain"), []byte(`\\`), []byte{0xff, 0, 0xfe}, []byte("é😀"), []byte("8 bytes!"))
	default:
		instant := time.Unix(random.Int64N(2e9), random.Int64N(2)*random.Int64N(1e6)*1000).UTC()
		return pickRandom(random, "2024-03-31 02:30:00", "2024-10-27 00:30:00", "2024-10-27 01:30:00", "2024-01-01 00:00:00", instant.Format("2006-01-02 15:04:05.999999"))
	}
}

// An observedValue is read by the test's own SQL, in UTC.
type observedValue struct {
	pool.Value
	kind valueKind
}

func readColumnValues(t *testing.T, db *dbtest.DB, table string, column columnType) map[int64]observedValue {
	selected := db.Pick("v", "v", "+v")
	if column.kind == kindFloat32 {
		selected = db.Pick("v + 0e0", "v::float8", "")
	}
	values := map[int64]observedValue{}
	_, err := db.Pool.Query(t.Context(), pool.Statement{SQL: "SELECT id, " + selected + " FROM " + table}, func(row pool.Row) error {
		if _, repeated := values[row.Values[0].Int()]; repeated {
			return fmt.Errorf("row %s is there twice", row.Values[0])
		}
		values[row.Values[0].Int()] = observedValue{pool.Value{Type: row.Values[1].Type, Bytes: bytes.Clone(row.Values[1].Bytes)}, column.kind}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func (v observedValue) parseNumber() *big.Rat {
	text := v.String()
	if v.kind == kindBool || v.Type == pool.Bool {
		text = map[string]string{"t": "1", "f": "0"}[text]
	}
	number, _ := new(big.Rat).SetString(text)
	return number
}

func (v observedValue) parseTime() (parsed time.Time) {
	for _, layout := range []string{time.DateOnly, time.DateTime, time.DateTime + "-07", time.DateTime + "-07:00"} {
		if parsed, err := time.Parse(layout, v.String()); err == nil {
			return parsed
		}
	}
	return parsed
}

// holdsSameValue is the test's oracle, and shares no code with the product's comparison.
func holdsSameValue(source, stored observedValue) bool {
	isTime := func(v observedValue) bool { return v.kind >= kindLocalTime }
	switch {
	case source.Type == pool.Null || stored.Type == pool.Null:
		return source.Type == stored.Type
	case isTime(source) && (source.kind == kindInstant) != (stored.kind == kindInstant), source.kind == kindText && stored.kind == kindInstant:
		// A local time names an instant only in its session's zone, so just the offset may differ.
		difference := source.parseTime().Sub(stored.parseTime())
		return difference%(30*time.Minute) == 0 && difference.Abs() <= 8*time.Hour
	case isTime(source):
		return source.parseTime().Equal(stored.parseTime())
	case source.kind == kindBool && stored.String() == source.String():
		return true
	case source.kind > kindBool && stored.kind != kindBool && stored.kind != kindFloat32:
		return bytes.Equal(source.Bytes, stored.Bytes)
	}
	return holdsSameNumber(source, stored)
}

func holdsSameNumber(source, stored observedValue) bool {
	expected, actual := source.parseNumber(), stored.parseNumber()
	if expected == nil || actual == nil {
		return false
	}
	asFloat32 := func(n *big.Rat) float32 { f, _ := n.Float32(); return f }
	switch {
	case source.kind == kindFloat32 && stored.Type != pool.Float:
		return asFloat32(expected) == asFloat32(actual)
	case source.Type != pool.Float && stored.kind == kindFloat32 && !expected.IsInt():
		printed, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(asFloat32(actual)), 'g', -1, 32))
		return expected.Cmp(printed) == 0 || expected.Cmp(actual) == 0
	case source.Type == pool.Float || stored.Type == pool.Float && expected.IsInt():
		storedFloat, _ := actual.Float64()
		sourceFloat, exact := expected.Float64()
		return sourceFloat == storedFloat && (exact || source.Type == pool.Float)
	}
	return expected.Cmp(actual) == 0
}

func TestArchiveNeverLosesARandomValue(t *testing.T) {
	var sources, targets []*dbtest.DB
	dbtest.Each(t, dbtest.SQL, func(_ *testing.T, db *dbtest.DB) {
		sources, targets = append(sources, db.Database(t)), append(targets, db.Database(t))
	})
	pools := map[string]*pool.Pool{}
	openPool := func(random *rand.Rand, db *dbtest.DB) *pool.Pool {
		url := db.URL + pickRandom(random, sessionOptions[db.Pool.Kind()]...)
		if pools[url] == nil {
			pools[url] = dbtest.Open(t, pool.Config{Name: url, URL: url, Size: 3})
		}
		return pools[url]
	}
	for _, db := range append(sources, targets...) {
		db.Pool = dbtest.Open(t, pool.Config{URL: db.URL + db.Pick("?time_zone=+00:00", "&timezone=UTC", "")})
	}
	var movedCount, keptCount int
	for round := range *moveRounds {
		random := rand.New(rand.NewPCG(*moveSeed, uint64(round)))
		source, target := pickRandom(random, sources...), pickRandom(random, targets...)
		sourceType := pickRandom(random, columnTypes[source.Pool.Kind()]...)
		targetType := pickRandom(random, columnTypes[target.Pool.Kind()]...)
		for attempt := 0; attempt < 8 && round%3 > 0 && targetType.kind != sourceType.kind; attempt++ {
			targetType = pickRandom(random, columnTypes[target.Pool.Kind()]...)
		}
		source.Exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (id INT PRIMARY KEY, v "+sourceType.declaration+")")
		target.Exec("DROP TABLE IF EXISTS t_old", "CREATE TABLE t_old (id INT PRIMARY KEY, v "+targetType.declaration+")")
		for id := range 12 {
			insert := pool.Statement{SQL: "INSERT INTO t VALUES " + source.Pick("(?, ?)", "($1, $2)", "(?, ?)"), Args: []any{id, generateValue(random, sourceType.kind)}}
			if _, err := source.Pool.Query(t.Context(), insert, nil); err != nil && !errors.Is(err, pool.ErrInvalidData) {
				t.Fatal(err)
			}
		}
		original := readColumnValues(t, source, "t", sourceType)

		b := newMove(t, source, target, pickRandom(random, copyRows, getIgnoringInsert(target)))
		b.Source, b.Target, b.ChunkSize = openPool(random, source), openPool(random, target), 12
		description := fmt.Sprintf("round %d: %s in %s to %s in %s", round, sourceType.declaration, b.Source.Config().Name, targetType.declaration, b.Target.Config().Name)
		_, err := b.Run(t.Context(), batch.Fresh)
		kept, moved := readColumnValues(t, source, "t", sourceType), readColumnValues(t, target, "t_old", targetType)
		if err != nil && strings.Contains(err.Error(), "different time zones") && len(kept) == len(original) && len(moved) == 0 {
			continue
		}
		failedKeys := "," + listFailedKeys(t, b) + ","
		for id, value := range original {
			stored, isMoved := moved[id]
			_, isKept := kept[id]
			if isMoved == isKept || isMoved && !holdsSameValue(value, stored) || isKept != strings.Contains(failedKeys, fmt.Sprintf(",id = %d,", id)) {
				t.Errorf("%s: row %d with %q: moved = %t as %q, kept = %t; error: %v", description, id, value, isMoved, stored, isKept, err)
			}
		}
		isSameType := source.Flavor == target.Flavor && sourceType == targetType
		if (err == nil) != (len(kept) == 0) || isSameType && len(kept) > 0 {
			t.Errorf("%s: %d rows were kept; error: %v", description, len(kept), err)
		}
		movedCount, keptCount = movedCount+len(moved), keptCount+len(kept)
	}
	if movedCount <= keptCount || keptCount == 0 {
		t.Errorf("%d rows were moved and %d kept, expected both, and most to move", movedCount, keptCount)
	}
}
