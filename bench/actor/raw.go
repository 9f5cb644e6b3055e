package main

import (
	"bufio"
	"bytes"
	"log"
	"os"
	"strconv"
)

// rawWorker speaks the protocol with no JSON parser, so that it costs little beside
// what carries its lines. It cannot tell the daemon from the relay.
func rawWorker(args []string) {
	socket := os.NewFile(3, "channel")
	must(socket.WriteString(`{"op":"ready","concurrency":64}` + "\n"))
	if args[0] == "sink" {
		rawSink(socket)
		return
	}
	drive(&rawChannel{in: bufio.NewReaderSize(socket, bufferSize), out: bufio.NewWriterSize(socket, bufferSize)}, args[3], args)
}

func rawSink(socket *os.File) {
	messages := 0
	answerLines(socket, socket, func(out *bufio.Writer, line []byte) {
		head, data, hasData := splitLine(line)
		_, id, hasID := bytes.Cut(head, []byte(`"id":`))
		if !hasID {
			if hasData {
				messages++
			}
			return
		}
		if string(data) == `"`+askCount+`"` {
			data = strconv.AppendInt(nil, int64(messages), 10)
		} else if !hasData {
			data = []byte("null")
		}
		id, _, _ = bytes.Cut(id, []byte(","))
		writeLine(out, `{"op":"reply","id":`, string(id), `,"data":`, string(data), "}")
	})
}

// splitLine relies on data being a line's last field.
func splitLine(line []byte) (head, data []byte, hasData bool) {
	return bytes.Cut(bytes.TrimSuffix(line, []byte("}\n")), []byte(`,"data":`))
}

func writeLine(out *bufio.Writer, parts ...string) {
	line := out.AvailableBuffer()
	for _, part := range parts {
		line = append(line, part...)
	}
	must(out.Write(append(line, '\n')))
}

// A rawChannel holds data as JSON.
type rawChannel struct {
	in     *bufio.Reader
	out    *bufio.Writer
	lastID int
}

func (c *rawChannel) send(data string) {
	writeLine(c.out, `{"op":"send","to":"sink/0","data":`, data, `}`)
}

func (c *rawChannel) task(data string) string { return string(c.call("task", "sink/0", data)) }

func (c *rawChannel) count() int { return number(c.task(`"` + askCount + `"`)) }

func (c *rawChannel) broadcast(data string) int {
	acked, _, _ := bytes.Cut(c.call("broadcast", "sink", data), []byte(`"missing"`))
	return bytes.Count(acked, []byte(`"sink/`))
}

func (c *rawChannel) call(op, to, data string) []byte {
	c.lastID++
	writeLine(c.out, `{"op":"`, op, `","to":"`, to, `","id":`, strconv.Itoa(c.lastID), `,"data":`, data, `}`)
	check(c.out.Flush())
	for {
		if line := must(c.in.ReadSlice('\n')); bytes.HasPrefix(line, []byte(`{"op":"reply"`)) {
			_, reply, ok := splitLine(line)
			if !ok {
				log.Panicf("the request failed: %s", line)
			}
			return reply
		}
	}
}
