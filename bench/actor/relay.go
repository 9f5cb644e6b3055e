package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// relay takes two commands as JSON arrays. It starts them as workers, and
// copies each one's lines to the other without looking into them.
func relay(args []string) {
	a, b := startWorker(args[0]), startWorker(args[1])
	go answerLines(a, b, echo)
	answerLines(b, a, echo)
}

func echo(out *bufio.Writer, line []byte) { _, _ = out.Write(line) } // Flush has the error

func startWorker(commandJSON string) io.ReadWriter {
	var command []string
	check(json.Unmarshal([]byte(commandJSON), &command))
	pair := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	ours, theirs := os.NewFile(uintptr(pair[0]), "channel"), os.NewFile(uintptr(pair[1]), "channel")
	defer ours.Close()
	defer theirs.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{theirs}, os.Stderr
	check(cmd.Start())
	return must(net.FileConn(ours))
}

// answerLines calls answer for each line until the input ends, and writes whenever it would have to wait.
func answerLines(from io.Reader, to io.Writer, answer func(out *bufio.Writer, line []byte)) {
	in, out := bufio.NewReaderSize(from, bufferSize), bufio.NewWriterSize(to, bufferSize)
	for {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return
		}
		if answer(out, line); in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}
