package cluster

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
)

func FuzzStoredJSONIsASCIIAndExact(f *testing.F) {
	f.Add("é😀\x00\\u00e9 \xff")
	f.Fuzz(func(t *testing.T, text string) {
		stored := AsJSON(shape{Name: text, End: batch.Key{{Type: pool.Text, Bytes: []byte(text)}}})
		if strings.ContainsFunc(stored, func(r rune) bool { return r < ' ' || r > unicode.MaxASCII }) {
			t.Fatalf("%q is not printable ASCII", stored)
		}
		var read shape
		if err := json.Unmarshal([]byte(stored), &read); err != nil || read.Name != string([]rune(text)) || read.End[0].String() != text {
			t.Fatalf("%s is read as %+v: %v", stored, read, err)
		}
	})
}
