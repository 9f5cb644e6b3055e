package supervisor

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestSplittingKeepsEveryByteAndEveryShortLine(t *testing.T) {
	const limit = 8
	rapid.Check(t, func(t *rapid.T) {
		reads := rapid.SliceOf(rapid.SliceOf(rapid.SampledFrom([]byte("aaa\n\x80\xe2")))).Draw(t, "reads")
		var delivered, rest []byte
		for _, read := range reads {
			rest = splitLines(append(rest, read...), limit, func(lines []byte, _ bool) { delivered = append(delivered, lines...) })
		}
		pieces := bytes.Split(append(delivered, rest...), []byte("\n"))
		for line := range bytes.SplitSeq(bytes.Join(reads, nil), []byte("\n")) {
			for whole := len(line) <= limit; ; {
				piece := pieces[0]
				if len(piece) > limit || !bytes.HasPrefix(line, piece) || whole && len(piece) != len(line) {
					t.Fatalf("%q became %q", line, piece)
				}
				if pieces, line = pieces[1:], line[len(piece):]; len(line) == 0 {
					break
				}
			}
		}
		if len(pieces) > 0 {
			t.Fatalf("extra lines: %q", pieces)
		}
	})
}
