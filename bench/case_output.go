package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

var outputCases = []benchCase{
	{"output", usualOutput},
	{"output/shapes", otherOutput},
	{"output/file", atSizes(outputToFile, 100_000, 1_000_000)},
}

// A flood is n lines of a child, for a log in that format.
type flood struct {
	about, format string
	n             int
	line          func(i int) string
}

func usualOutput(r *rig) {
	all := flood{format: "json", n: size(r, 1_000_000, 100_000), line: accessLogLine}.race(r, "direct", "buffered")
	r.report("Child output to labelled JSON, 100-byte lines", perSecond, all.of("rate"), ratio(4).to("slog"))
}

func otherOutput(r *rig) {
	numbered := func(text string, times int) func(int) string {
		return func(i int) string { return fmt.Sprintf("%09d", i) + strings.Repeat(text, times) }
	}
	for _, f := range []flood{
		{"JSON, 10-byte lines", "json", 300_000, numbered("", 0)},
		{"JSON, 1,000-byte lines", "json", 50_000, numbered("some words ", 90)},
		{"JSON, 10,000-byte lines", "json", 5000, numbered("more words", 999)},
		{"JSON, 100-byte lines that are not ASCII", "json", 200_000, numbered("заказ 订单 ✓ 🚚 é", 3)},
		{"JSON, 100-byte lines full of escapes", "json", 200_000, numbered("\x1b[1m\"a\"\t\\b", 9)},
		{"text, 100-byte lines", "text", 200_000, accessLogLine},
	} {
		f.n = size(r, f.n, f.n/50)
		check(r.scoped(func() {
			r.report("Child output to labelled "+f.about, perSecond, f.race(r, "buffered").of("rate"), noTarget)
		}))
	}
}

func outputToFile(r *rig, n int) {
	lines := flood{n: n, line: accessLogLine}.file(r)
	want := must(os.ReadFile(lines))
	child := []string{"sh", "-c", `"$0" && exec cat "$1"`, r.stamper(), lines}
	enter := func(name string, command func(path string) *exec.Cmd) contender {
		return contender{name, func() sample {
			path, stamps := r.tempFile("output", ""), r.newStampFile()
			stamps.start(command(path))
			r.await("the whole output", func() bool { return must(os.Stat(path)).Size() >= int64(len(want)) })
			verify("that the file is the same", bytes.Equal(must(os.ReadFile(path)), want), true)
			return sample{"rate": float64(n) / must(os.Stat(path)).ModTime().Sub(stamps.await(1)[0].At).Seconds()}
		}}
	}
	all := r.race(3,
		enter(ours, func(path string) *exec.Cmd {
			return r.newSite(chattyProcess(child) + fmt.Sprintf("log_file = %q\nlog_rotate = false\n", path)).daemon()
		}),
		enter("a pipe to cat", func(path string) *exec.Cmd {
			return exec.Command("sh", append([]string{"-c", `"$@" | cat >> "$0"; exec sleep 600`, path}, child...)...)
		}),
	)
	r.report(count(n)+" lines of a child to its `log_file`", perSecond, all.of("rate"), noTarget)
}

func chattyProcess(command []string) string {
	return fmt.Sprintf("[process.chatty]\ncommand = %s\nrestart = \"never\"\n", tomlArray(command...))
}

func (f flood) file(r *rig) string {
	var text strings.Builder
	for i := range f.n {
		text.WriteString(f.line(i) + "\n")
	}
	return r.tempFile("lines", text.String())
}

func (f flood) race(r *rig, slogModes ...string) standings {
	child := []string{"cat", f.file(r)}
	contenders := []contender{{ours, func() sample {
		config := fmt.Sprintf("log_format = %q\n", f.format) + chattyProcess(child)
		return f.rate(r, r.newSite(config).daemon())
	}}}
	for _, mode := range slogModes {
		name := map[string]string{"direct": "slog", "buffered": "slog with a write buffer"}[mode]
		contenders = append(contenders, contender{name, func() sample {
			return f.rate(r, exec.Command(r.actor, append([]string{"slog", f.format, mode}, child...)...))
		}})
	}
	return r.race(3, contenders...)
}

// accessLogLine has 100 bytes with its newline, and quotes that JSON must escape.
func accessLogLine(i int) string {
	return fmt.Sprintf(`192.0.2.%03d - - [02/Jan/2006:15:04:05 +0000] "GET /api/orders/%09d/items HTTP/1.1" 200 %07d`, i%250, i, i*7%1_000_000)
}

// rate reads cmd's log from a pipe, and times it from the child's first line to its last.
func (f flood) rate(r *rig, cmd *exec.Cmd) sample {
	pipe, writeEnd, err := os.Pipe()
	check(err)
	defer pipe.Close()
	defer context.AfterFunc(r.ctx, func() { _ = pipe.Close() })()
	check(pipe.SetReadDeadline(time.Now().Add(patience)))
	cmd.Stdout = writeEnd
	r.start(cmd)
	check(writeEnd.Close())

	mark := []byte(map[string]string{"json": `"line":`, "text": "192.0.2."}[f.format])
	log := bufio.NewReaderSize(pipe, 1<<20)
	nextOutput := func() []byte {
		for {
			if line := must(log.ReadSlice('\n')); bytes.Contains(line, mark) {
				return line
			}
		}
	}
	last := nextOutput()
	took := timed(func() {
		for range f.n - 1 {
			last = nextOutput()
		}
	})
	if want := f.line(f.n - 1); f.format == "json" {
		type labelled struct{ Process, Stream, Line string }
		verify("the last line", decode[labelled](last), labelled{"chatty", "stdout", want})
	} else {
		verifyShows("the last line", bytes.ReplaceAll(last, []byte(`\"`), []byte(`"`)), want) // slog quotes it
	}
	return sample{"rate": float64(f.n-1) / took}
}
