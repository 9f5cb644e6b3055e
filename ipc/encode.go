package ipc

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"strconv"
)

// A line is built by begin, any fields, then end.

func begin(line []byte, op string) []byte {
	return append(append(append(line, `{"op":"`...), op...), '"')
}

// withRaw adds a field whose value is JSON, unless that is empty.
func withRaw(line []byte, name string, value []byte) []byte {
	if len(value) == 0 {
		return line
	}
	return append(withName(line, name), value...)
}

func withText(line []byte, name, text string) []byte {
	line, _ = jsontext.AppendQuote(withName(line, name), text) // bad UTF-8 is replaced
	return line
}

func withNumber(line []byte, name string, n uint64) []byte {
	return strconv.AppendUint(withName(line, name), n, 10)
}

func withName(line []byte, name string) []byte {
	return append(append(append(line, `,"`...), name...), `":`...)
}

func end(line []byte) []byte { return append(line, "}\n"...) }

func replyLine(line, id, data []byte, failure *Error) []byte {
	line = withRaw(begin(line, "reply"), "id", id)
	if failure == nil {
		failure = checkSize(data)
	}
	if failure != nil {
		const maxText = 64 << 10
		encoded, _ := json.Marshal(Error{clip(failure.Code, maxText), clip(failure.Message, maxText)}) // two strings always encode
		return end(withRaw(line, "error", encoded))
	}
	return end(withRaw(line, "data", data))
}

func checkSize(data []byte) *Error {
	if len(data) > MaxData {
		return Errorf(CodeTooLarge, "%d bytes of data do not fit in a line of 16 MiB", len(data))
	}
	return nil
}

// oneLine checks data that does not come from a parsed line.
func oneLine(data json.RawMessage) ([]byte, *Error) {
	if len(data) == 0 {
		return nil, nil
	}
	if !data.IsValid(allowDuplicateNames) {
		return nil, Errorf(CodeBadMessage, "the data is not valid JSON in UTF-8")
	}
	if bytes.IndexByte(data, '\n') >= 0 {
		data = data.Clone()
		_ = data.Compact() // it is valid
	}
	return data, nil
}

func clip(text string, limit int) string {
	if len(text) > limit {
		return text[:limit] + "…"
	}
	return text
}
