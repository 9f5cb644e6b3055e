package logs

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/printable"
	"github.com/scheduld/scheduld/supervisor"
)

// A Format turns events into lines.
type Format struct {
	encoder zapcore.Encoder
	isJSON  bool
}

// TimeLayout is RFC 3339, to the microsecond.
const TimeLayout = "2006-01-02T15:04:05.000000Z07:00"

// JSON is one object a line.
func JSON() Format {
	return Format{isJSON: true, encoder: zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		TimeKey: "time", EncodeTime: zapcore.TimeEncoderOfLayout(TimeLayout),
		LevelKey: "level", EncodeLevel: zapcore.LowercaseLevelEncoder,
		MessageKey: "event",
	})}
}

// Text is for people.
func Text(colour bool) Format {
	return Format{encoder: zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", EncodeTime: zapcore.TimeEncoderOfLayout(time.DateTime + ".000"),
		LevelKey: "level", EncodeLevel: func(level zapcore.Level, enc zapcore.PrimitiveArrayEncoder) {
			name := fmt.Sprintf("%-5s", level.CapitalString())
			if code := colourCodes[level]; colour && code != "" {
				name = "\x1b[" + code + "m" + name + "\x1b[0m"
			}
			enc.AppendString(name)
		},
		MessageKey: "message", ConsoleSeparator: " ",
	})}
}

var colourCodes = map[zapcore.Level]string{zapcore.WarnLevel: "33", zapcore.ErrorLevel: "1;31"}

// Journal is text for journald, which adds the time and takes the level from a prefix.
func Journal() Format {
	priorities := map[zapcore.Level]string{zapcore.DebugLevel: "<7>", zapcore.InfoLevel: "<6>", zapcore.WarnLevel: "<4>", zapcore.ErrorLevel: "<3>"}
	return Format{encoder: zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		LevelKey: "level", EncodeLevel: func(level zapcore.Level, enc zapcore.PrimitiveArrayEncoder) {
			enc.AppendString(priorities[level] + level.CapitalString())
		},
		MessageKey: "message", ConsoleSeparator: " ",
	})}
}

// Append appends the line for e.
func (f Format) Append(dst []byte, e event.Event) []byte {
	entry := zapcore.Entry{Time: e.Time, Level: e.Level(), Message: e.Kind()}
	var fields []zapcore.Field
	if f.isJSON {
		fields = []zapcore.Field{zap.Inline(e)}
	} else {
		entry.Message = words(e)
	}
	line, _ := f.encoder.EncodeEntry(entry, fields) // no detail returns an error
	defer line.Free()
	return append(dst, line.Bytes()...)
}

func words(e event.Event) string {
	kind := e.Kind()
	if output, ok := e.Detail.(event.Output); ok {
		kind = string(output.Stream)
	}
	label := e.Label()
	if label != "" {
		label += ": "
	}
	return fmt.Sprintf("%-16s %s%s", kind, label, printable.String(e.String()))
}

// AppendOutput appends a line for each of a child's. What they share is encoded once.
func (f Format) AppendOutput(dst []byte, at time.Time, source event.Source, stream supervisor.Stream, lines []byte) []byte {
	ending := "\n"
	if f.isJSON {
		ending = "}\n"
	}
	// The head is the line of an empty output, cut where the text goes.
	head := f.Append(make([]byte, 0, 256), event.Event{Time: at, Source: source, Detail: event.Output{Stream: stream}})
	head = bytes.TrimSuffix(head[:len(head)-len(ending)], []byte(`""`))

	for line := range strings.Lines(string(lines)) {
		line = strings.TrimSuffix(line[:len(line)-1], "\r")
		if dst = append(dst, head...); f.isJSON {
			dst = json.AppendEscape(dst, line, 0)
		} else {
			dst = printable.Append(dst, []byte(line))
		}
		dst = append(dst, ending...)
	}
	return dst
}
