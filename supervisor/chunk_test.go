package supervisor

import (
	"bytes"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func TestChunkDataEqualsInputForAnyPartialDelivery(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var input, data []byte
		p, writeEnd, err := (&Spawner{maxLine: 8}).newPipe(Stdout, func(chunk Chunk) { data = append(data, chunk.Data...) })
		if err != nil {
			t.Fatal(err)
		}
		defer unix.Close(writeEnd)
		defer unix.Close(p.fd)
		for _, write := range rapid.SliceOf(rapid.SliceOfN(rapid.SampledFrom([]byte("aa\n\x80\x80\xe2")), 1, 20)).Draw(t, "writes") {
			input = append(input, write...)
			if _, err := unix.Write(writeEnd, write); err != nil {
				t.Fatal(err)
			}
			timerExpires := rapid.Bool().Draw(t, "timerExpires")
			p.mu.Lock()
			p.read()
			if timerExpires {
				p.partialDeadline = time.Now()
			}
			p.mu.Unlock()
			if timerExpires {
				p.deliverPartialLine()
			}
		}
		p.flush()
		if !bytes.Equal(data, input) {
			t.Fatalf("delivered %q, expected %q", data, input)
		}
	})
}
