package ipc_test

import (
	"encoding/json"
	"testing"

	"github.com/scheduld/scheduld/ipc"
)

// Whatever a worker writes, it is answered in JSON, and its successor is served.
func FuzzAWorkersLines(f *testing.F) {
	for _, seed := range []string{
		`{"op":"task","id":1,"to":"w","data":[1],"timeout":"1ns"}` + "\n" + `{"op":"reply","id":1}`,
		`{"op":"broadcast","id":"b","timeout":"0s"}` + "\r\n" + `{"op":"send","to":"w/0","data":"\u0000"}`,
		`{"op":"ready","concurrency":1e3}{"op":"ready"}`, `{"op":"reply","id":"1","error":7}`, "\xff\n\n{",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		h := newHub(t, 1)
		w := h.ready(0, 1)
		const last = `"the last request of all, whose id no mutation finds"`
		go w.say("%s\n"+`{"op":"nothing","id":%s}`, lines, last)
		for answered := false; !answered; {
			line, err := w.lines.ReadBytes('\n')
			var reply struct{ ID json.RawMessage }
			if err != nil || json.Unmarshal(line, &reply) != nil {
				t.Fatalf("it was sent %q, %v", line, err)
			}
			answered = string(reply.ID) == last
		}
		w.Close()
		if load := h.Load("w"); load.Running > 0 {
			t.Errorf("its tasks outlived it: %+v", load)
		}
		if h.ready(0, ipc.MaxConcurrency); h.Load("w").Capacity != ipc.MaxConcurrency {
			t.Error("its successor is not served")
		}
	})
}
