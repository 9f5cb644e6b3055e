package batch

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"strconv"

	"github.com/scheduld/scheduld/jobs/pool"
)

// A typedValue is a value as its database printed it, with what is needed to interpret that.
type typedValue struct {
	pool.Value
	class valueClass
	// unixTime is set for classInstant.
	unixTime []byte
}

// isPreserved reports whether stored is the same number, instant, time, text or bytes as source.
// It is false in doubt, which keeps the row in the source.
func isPreserved(source, stored typedValue) bool {
	if source.Type == pool.Null || stored.Type == pool.Null {
		return source.Type == stored.Type
	}
	source, stored = source.normalizeBits(stored.class), stored.normalizeBits(source.class)
	sameBytes := bytes.Equal(source.Bytes, stored.Bytes)
	switch {
	case source.class == classInstant && stored.class == classInstant:
		return isZeroDate(source.Bytes) == isZeroDate(stored.Bytes) && bytes.Equal(trimFraction(source.unixTime), trimFraction(stored.unixTime))
	case source.Type == pool.Float:
		return isFloatPreserved(source, stored)
	case source.Type == pool.Bool || stored.Type == pool.Bool:
		return sameBytes || bytes.Equal(convertBoolToInteger(source.Value).Bytes, convertBoolToInteger(stored.Value).Bytes)
	case source.isNumber() && stored.Type == pool.Float:
		return isNumberPreservedAsFloat(source, stored)
	case source.isNumber():
		return sameBytes || isDecimal(source.Bytes) && bytes.Equal(trimFraction(source.Bytes), trimFraction(stored.trimPadding()))
	case source.class == classPaddedText:
		return bytes.Equal(source.trimPadding(), bytes.TrimRight(stored.Bytes, " "))
	case stored.class == classPaddedText:
		return bytes.Equal(source.Bytes, stored.trimPadding())
	case !sameBytes && source.isTime() && stored.isTime():
		// Without its offset, only a time in UTC still identifies its instant.
		return bytes.Equal(normalizeTime(bytes.TrimSuffix(source.Bytes, []byte("+00"))), normalizeTime(stored.trimOffset()))
	}
	return sameBytes
}

// appendMatchKey appends bytes that are equal for any source and stored value for which
// [isPreserved] is true, unless one is a float. otherClass is that of the other of the two.
func (v typedValue) appendMatchKey(key []byte, otherClass valueClass) []byte {
	v = v.normalizeBits(otherClass)
	text := convertBoolToInteger(v.Value).Bytes
	if v.class == classInstant && otherClass == classInstant {
		text = v.unixTime
	} else if v.class == classInstant && otherClass == classLocalTime {
		text = v.trimOffset()
	}
	return append(append(key, normalizeTime(bytes.TrimRight(text, " "))...), 0)
}

func (v typedValue) isNumber() bool { return v.Type == pool.Integer || v.class == classNumber }
func (v typedValue) isTime() bool   { return v.class == classLocalTime || v.class == classInstant }

func (v typedValue) normalizeBits(otherClass valueClass) typedValue {
	if v.class == classBit && otherClass != classBinary {
		v.Value = convertBitsToInteger(v.Value)
	}
	return v
}

func (v typedValue) trimPadding() []byte {
	if v.class != classPaddedText {
		return v.Bytes
	}
	return bytes.TrimRight(v.Bytes, " ")
}

var utcOffset = regexp.MustCompile(`[+-]\d\d(:\d\d){0,2}$`)

func (v typedValue) trimOffset() []byte {
	if v.class != classInstant {
		return v.Bytes
	}
	return utcOffset.ReplaceAll(v.Bytes, nil)
}

func isZeroDate(text []byte) bool { return bytes.HasPrefix(text, []byte("0000-")) }

func isDecimal(text []byte) bool { return len(bytes.Trim(text, "-.0123456789")) == 0 }

// trimFraction removes the trailing zeros of a decimal fraction.
func trimFraction(text []byte) []byte {
	if bytes.IndexByte(text, '.') < 0 || bytes.ContainsAny(text, "eE") {
		return text
	}
	return bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
}

// normalizeTime makes a date equal to its midnight, and ISO 8601's T equal to a space.
func normalizeTime(text []byte) []byte {
	return bytes.TrimSuffix(bytes.Replace(trimFraction(text), []byte("T"), []byte(" "), 1), []byte(" 00:00:00"))
}

func isFloatPreserved(source, stored typedValue) bool {
	// Text or a decimal must read back as the same float. Another float must be equal to it.
	storedBits := getFloatBits(source.class)
	if stored.Type == pool.Float {
		storedBits = getFloatBits(stored.class)
	}
	expected, sourceErr := strconv.ParseFloat(source.String(), getFloatBits(source.class))
	actual, storedErr := strconv.ParseFloat(string(stored.trimPadding()), storedBits)
	return sourceErr == nil && storedErr == nil &&
		(math.Float64bits(expected) == math.Float64bits(actual) || math.IsNaN(expected) && math.IsNaN(actual))
}

// isNumberPreservedAsFloat accepts the exact number, or for a fraction a float that prints as it.
func isNumberPreservedAsFloat(source, stored typedValue) bool {
	bits := getFloatBits(stored.class)
	actual, err := strconv.ParseFloat(stored.String(), bits)
	if err != nil || math.IsNaN(actual) || math.IsInf(actual, 0) || !isDecimal(source.Bytes) {
		return bytes.Equal(source.Bytes, stored.Bytes)
	}
	expected, valid := new(big.Rat).SetString(source.String())
	printed, _ := new(big.Rat).SetString(strconv.FormatFloat(actual, 'g', -1, bits))
	return valid && (expected.Cmp(new(big.Rat).SetFloat64(actual)) == 0 || !expected.IsInt() && expected.Cmp(printed) == 0)
}
