package event

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap/zapcore"

	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/batch"
)

// Progress emits that of a batch.
func (j Jobs) Progress(run jobs.Run, p batch.Progress) {
	j.Bus.emit(OfRun(run), ProgressOf(p), run.Quiet)
}

// ProgressOf returns p as a detail.
func ProgressOf(p batch.Progress) BatchProgress {
	return BatchProgress{Table: p.Table, Rows: p.Rows, Total: p.Total, RowsPerSecond: p.RowsPerSecond, Done: p.Done}
}

// BatchProgress is how far a pass has come in one table.
type BatchProgress struct {
	routine
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// Total is 0 until the rows have been counted.
	Total         int64   `json:"total"`
	RowsPerSecond float64 `json:"rows_per_s"`
	Done          bool    `json:"done"`
}

// Left estimates the time to the table's end. It is 0 if that is not known.
func (d BatchProgress) Left() time.Duration {
	if d.Done || d.RowsPerSecond <= 0 || d.Total <= d.Rows {
		return 0
	}
	const year = 365 * 24 * 3600
	return time.Duration(min(float64(d.Total-d.Rows)/d.RowsPerSecond, year) * float64(time.Second))
}

func (BatchProgress) Kind() string { return "batch.progress" }

func (d BatchProgress) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	enc.AddString("table", d.Table)
	enc.AddInt64("rows", d.Rows)
	enc.AddInt64("total", d.Total)
	enc.AddFloat64("rows_per_s", math.Round(d.RowsPerSecond*10)/10)
	enc.AddBool("done", d.Done)
	return nil
}

func (d BatchProgress) String() string { return d.Table + ": " + d.Figures() }

// CountRows says "1 row" or "5,000 rows".
func CountRows(n int64) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), "row", "")
}

// Figures says "1,000 of 5,000 rows, 500/s, 8s left".
func (d BatchProgress) Figures() string {
	text := CountRows(d.Rows)
	if d.Total > d.Rows {
		text = humanize.Comma(d.Rows) + " of " + CountRows(d.Total)
	}
	text += fmt.Sprintf(", %s/s", humanize.Comma(int64(math.Round(d.RowsPerSecond))))
	if left := d.Left(); left > 0 {
		text += ", " + duration.Rough(left) + " left"
	} else if d.Done {
		text += ", done"
	}
	return text
}
