package ipc

import (
	"bytes"
	"encoding/json"
)

func encodeData(value any) ([]byte, *Error) {
	raw, isJSON := value.(json.RawMessage)
	if !isJSON {
		var buffer bytes.Buffer
		encoder := json.NewEncoder(&buffer)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return nil, Errorf(CodeBadMessage, "cannot encode the data: %v", err)
		}
		raw = bytes.TrimSpace(buffer.Bytes())
		return raw, checkSize(raw)
	}
	data, err := oneLine(raw)
	if err != nil {
		return nil, err
	}
	return data, checkSize(data)
}

// decodeData takes nil for data that is not wanted.
func decodeData(data json.RawMessage, into any) error {
	switch into := into.(type) {
	case nil:
		return nil
	case *json.RawMessage:
		*into = data
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return Errorf(CodeBadMessage, "cannot decode the data: %v", err)
	}
	return nil
}
