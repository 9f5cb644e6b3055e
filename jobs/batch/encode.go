package batch

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A rowEncoder converts the values that a target column would misread in the form that the source gave.
type rowEncoder struct {
	targetKind pool.Kind
	// targetZone is that of a MySQL target's session, if instants from another product are copied.
	targetZone *time.Location
	// pairs are those that need it.
	pairs []columnPair
}

func (c *sqlCell) newRowEncoder(ctx context.Context, t *table, pairs []columnPair) (e rowEncoder, err error) {
	e.targetKind = c.target.Kind()
	sameProduct := t.db.Kind() == e.targetKind
	for _, pair := range pairs {
		source, target := pair.source.class, pair.target.class
		if source == classInstant && !sameProduct {
			switch {
			case e.targetKind == pool.MySQL && target == classInstant:
				e.targetZone, err = readFixedZone(ctx, c.target)
			case t.db.Kind() == pool.MySQL && (e.targetKind != pool.Postgres || target != classInstant && target != classUnknown):
				err = t.checkUnambiguousZone(ctx)
			}
			if err != nil {
				return e, err
			}
		}
		// SQLite's values have types of their own, whatever their column's is.
		isCarriedAsIs := source == target && t.db.Kind() != pool.SQLite && source != classFloat32 && source != classFloat64 && pair.source.auxiliaryAs == "" ||
			sameProduct && (e.targetKind == pool.SQLite || source == classInstant)
		if !isCarriedAsIs {
			e.pairs = append(e.pairs, pair)
		}
	}
	return e, nil
}

// encodeRows returns the rows as the target must be given them.
func (e rowEncoder) encodeRows(rows Rows) (Rows, error) {
	if len(e.pairs) == 0 {
		return rows, nil
	}
	encoded := Rows{rows.table, slices.Clone(rows.values)}
	var failed failedRowsError
	for i := range rows.Len() {
		row := encoded.whole(i)
		for _, pair := range e.pairs {
			value, auxiliary := row[pair.sourceIndex], row[pair.sourceAuxiliaryIndex]
			if pair.source.charset != "" && pair.sourceAuxiliaryIndex > 0 && auxiliary.Int() == 0 {
				failed = append(failed, FailedRow{cloneKey(rows.key(i)), fmt.Sprintf("column %s has bytes that are no characters in %s", pair.source.name, pair.source.charset)})
				break
			}
			row[pair.sourceIndex] = e.encodeValue(pair, value, auxiliary)
		}
	}
	if failed != nil {
		return encoded, failed
	}
	return encoded, nil
}

func (e rowEncoder) encodeValue(pair columnPair, v, auxiliary pool.Value) pool.Value {
	source, target := pair.source.class, pair.target.class
	isTextTarget := target == classText || target == classPaddedText
	if source == classBit && target != classBinary && target != classUnknown {
		v = convertBitsToInteger(v)
	}
	switch {
	case v.Type == pool.Null:
	case source == classInstant && target != classBinary:
		v.Bytes = e.encodeInstant(pair, v.Bytes, auxiliary.Bytes)
	case target == classBinary:
		v.Type = pool.Binary
	case v.Type == pool.Binary:
		// PostgreSQL would store the hexadecimal spelling of a binary argument.
		if e.targetKind == pool.Postgres && target != classUnknown || isTextTarget && utf8.Valid(v.Bytes) {
			v.Type = pool.Text
		}
	case v.Type == pool.Bool && (target == classNumber || target == classFloat32 || target == classFloat64):
		v = convertBoolToInteger(v)
	case v.Type == pool.Float:
		v = e.encodeFloat(v, source, target)
	case v.Type == pool.Integer && isTextTarget:
		v.Type = pool.Text // MySQL would take a number for the index of an ENUM member
	}
	return v
}

func (e rowEncoder) encodeFloat(v pool.Value, source, target valueClass) pool.Value {
	number, _ := strconv.ParseFloat(v.String(), getFloatBits(source)) // a server printed it
	isText := target == classText || target == classPaddedText
	isFinite := !math.IsNaN(number) && !math.IsInf(number, 0)
	if source == classFloat32 && isFinite && !isText && target != classNumber && target != classUnknown {
		// The shortest spelling of a float32 is another number as a float64.
		v.Bytes = strconv.AppendFloat(nil, number, 'g', -1, 64)
	}
	// Bound as a number, NaN is NULL in SQLite, and -0 is an integer literal in MySQL.
	if isText || math.IsNaN(number) || e.targetKind == pool.MySQL && (!isFinite || number == 0) {
		v.Type = pool.Text
	}
	return v
}

// encodeInstant takes an instant as the source's session printed it, and as Unix time.
func (e rowEncoder) encodeInstant(pair columnPair, text, unixTime []byte) []byte {
	wholeSeconds, fraction, _ := bytes.Cut(unixTime, []byte("."))
	seconds, err := strconv.ParseInt(string(wholeSeconds), 10, 64)
	switch target := pair.target.class; {
	case e.targetKind == pool.MySQL && target == classLocalTime:
		return bytes.TrimSuffix(text, []byte("+00"))
	case err != nil || unixTime[0] == '-': // the target judges it
	case e.targetKind == pool.MySQL && target == classInstant:
		return fmt.Appendf(nil, "%s.%s", time.Unix(seconds, 0).In(e.targetZone).Format(time.DateTime), append(bytes.Clone(fraction), "000000"...)[:6])
	case e.targetKind == pool.Postgres && (target == classInstant || target == classUnknown):
		// MySQL prints no offset.
		if localTime, err := time.Parse(time.DateTime, string(text)); err == nil {
			zone := time.FixedZone("", int(localTime.Unix()-seconds))
			return localTime.In(zone).AppendFormat(bytes.Clone(text), "-07:00:00")
		}
	}
	return text
}

func getFloatBits(class valueClass) int {
	if class == classFloat32 {
		return 32
	}
	return 64
}

func convertBitsToInteger(v pool.Value) pool.Value {
	if v.Type != pool.Binary {
		return v
	}
	return pool.Value{Type: pool.Integer, Bytes: new(big.Int).SetBytes(v.Bytes).Append(nil, 10)}
}

func convertBoolToInteger(v pool.Value) pool.Value {
	switch {
	case v.Type != pool.Bool:
		return v
	case v.String() == "t":
		return pool.IntegerValue(1)
	}
	return pool.IntegerValue(0)
}
