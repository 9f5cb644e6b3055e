package action

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"math"
	"strconv"
	"strings"

	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs/pool"
)

const (
	// maxRequestValues bounds a request's memory: a decoded value takes a hundred bytes, and can be sent in two.
	maxRequestValues = 1_000_000
	// maxStatements leaves room for rows in a line that has all their answers.
	maxStatements = 50_000
)

type statementRequest struct {
	SQL  string            `json:"sql"`
	Args []json.RawMessage `json:"args"`
}

// A poolRequest is a message with the op "query" or "redis".
type poolRequest struct {
	Pool    string          `json:"pool"`
	Timeout json.RawMessage `json:"timeout"`
	statementRequest
	Statements []statementRequest  `json:"statements"`
	Commands   [][]json.RawMessage `json:"commands"`
}

// UnmarshalJSON counts before it decodes.
func (m *poolRequest) UnmarshalJSON(data []byte) error {
	if hasTooManyValues(data) {
		return ipc.Errorf(ipc.CodeTooLarge, "the request has over %d values: send it in parts", maxRequestValues)
	}
	type fields poolRequest // without this method
	if err := json.Unmarshal(data, (*fields)(m)); err != nil {
		return err
	} else if len(m.Statements) > maxStatements {
		return ipc.Errorf(ipc.CodeTooLarge, "the request has over %d statements: send it in parts", maxStatements)
	}
	return nil
}

// hasTooManyValues counts the items of all lists.
func hasTooManyValues(data []byte) bool {
	if len(data) < maxRequestValues {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for values := 0; values <= maxRequestValues; {
		within, _ := decoder.StackIndex(decoder.StackDepth())
		if token, err := decoder.ReadToken(); err != nil {
			return false
		} else if within == '[' && token.Kind() != ']' {
			values++
		}
	}
	return true
}

// decodeArgs reads strings and {"base64": …} itself, and leaves other JSON to literal.
func decodeArgs(raw []json.RawMessage, literal func(text string) (any, bool)) ([]any, error) {
	args := make([]any, len(raw))
	for i, value := range raw {
		var ok bool
		switch value[0] {
		case '"':
			var text string
			ok = json.Unmarshal(value, &text) == nil
			args[i] = text
		case '{':
			var binary map[string][]byte
			ok = json.Unmarshal(value, &binary) == nil && len(binary) == 1 && binary["base64"] != nil
			args[i] = binary["base64"]
		case '[':
		default:
			args[i], ok = literal(string(value))
		}
		if !ok {
			return nil, ipc.Errorf(ipc.CodeBadMessage, `argument %d must be a string, a number or {"base64": …}; encode anything else as a string`, i+1)
		}
	}
	return args, nil
}

func redisArg(text string) (any, bool) { return text, text != "null" }

func sqlArg(text string) (any, bool) {
	switch text {
	case "null":
		return nil, true
	case "true", "false":
		return text == "true", true
	}
	if integer := (pool.Value{Type: pool.Integer, Bytes: []byte(text)}).Arg(); integer != text {
		return integer, true
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && holdsExactly(f, text) {
		return f, true
	}
	return text, true // so that a DECIMAL gets every digit
}

// holdsExactly reports whether f, which was parsed from text, prints as the same number.
func holdsExactly(f float64, text string) bool {
	const safeLength, leastNormal = 16, 0x1p-1022 // 15 digits survive in any float but the very smallest
	digits, _, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) <= safeLength && (math.Abs(f) >= leastNormal || strings.Trim(digits, "-0.") == "") {
		return true
	}
	return strconv.FormatFloat(f, 'g', -1, 64) == text || strconv.FormatFloat(f, 'f', -1, 64) == text
}
