package ipc

import (
	"bytes"
	"encoding/json"
	"testing"
)

// Whatever the parser accepts, the standard library must read the same way.
func FuzzEnvelope(f *testing.F) {
	for _, seed := range []string{
		`{"op":"send","to":"w/0","data":{"a":[1,2.5e3,"\u00e9"]}}`, `{"op":"reply","id":7,"error":{"code":"x","message":"y"}}`,
		` { "\u006fp" : "task" , "id":"a", "timeout":"1s" } `, `{"op":"a","op":"b","data":1,"data":null}`, `{"op":"x",}`, `[]`, `{"op"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var (
			p parser
			e envelope
		)
		original := bytes.Clone(line)
		failure := p.parse(line, &e)
		if !bytes.Equal(line, original) {
			t.Fatalf("the line was changed to %q", line)
		}
		if e.id != nil && !json.Valid(replyLine(nil, e.id, e.data, failure)) {
			t.Fatal("its reply is not JSON")
		}
		if failure != nil {
			return
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(line, &fields); err != nil {
			t.Fatal(err)
		}
		for name, got := range map[string][]byte{"id": e.id, "data": e.data, "error": e.error, "timeout": e.timeout} {
			if want := fields[name]; string(want) != "null" && !bytes.Equal(got, want) {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		if op := string(e.op); json.Unmarshal(fields["op"], &op) != nil || op != string(e.op) {
			t.Errorf("op is %q, want %s", e.op, fields["op"])
		}
		_, _ = e.timeoutOr(0)
		if got := e.failure(); (got != nil) != (e.error != nil) {
			t.Errorf("the error %s became %v", e.error, got)
		}
	})
}
