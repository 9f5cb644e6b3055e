package main

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
)

const bufferSize = 64 << 10

// slogLines takes "json" or "text", "direct" or "buffered", then a command, and makes one slog call for each of its lines.
func slogLines(args []string) {
	var out io.Writer = os.Stdout
	if args[1] == "buffered" {
		buffer := bufio.NewWriterSize(out, bufferSize)
		defer buffer.Flush()
		out = buffer
	}
	var handler slog.Handler = slog.NewJSONHandler(out, nil)
	if args[0] == "text" {
		handler = slog.NewTextHandler(out, nil)
	}
	logger := slog.New(handler).With("process", "chatty", "instance", 0, "stream", "stdout")

	child := exec.Command(args[2], args[3:]...)
	lines := bufio.NewScanner(must(child.StdoutPipe()))
	lines.Buffer(make([]byte, bufferSize), bufferSize)
	check(child.Start())
	for lines.Scan() {
		logger.LogAttrs(context.Background(), slog.LevelInfo, "output", slog.String("line", lines.Text()))
	}
	check(child.Wait())
}
