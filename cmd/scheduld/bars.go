package main

import (
	"io"
	"os"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/printable"
)

// bars draws the progress of a batch on a terminal, a line for each table. What is written to it appears above them.
type bars struct {
	*mpb.Progress
	tables map[string]*bar
}

type bar struct {
	*mpb.Bar
	figures atomic.Value
}

func newBars() *bars {
	var screen io.Writer = os.Stdout
	if columns, rows, _ := term.GetSize(int(os.Stdout.Fd())); columns == 0 || rows == 0 {
		screen = struct{ io.Writer }{screen} // mpb draws nothing on a terminal that has no size, as in some containers
	}
	return &bars{mpb.New(mpb.WithOutput(screen), mpb.WithAutoRefresh()), map[string]*bar{}}
}

func (b *bars) show(p event.BatchProgress) {
	t := b.tables[p.Table]
	if t == nil {
		t = &bar{}
		t.figures.Store("")
		t.Bar = b.AddBar(0, mpb.BarWidth(30),
			mpb.PrependDecorators(decor.Name(printable.String(p.Table), decor.WCSyncSpaceR), decor.Percentage(decor.WC{W: 5})),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return t.figures.Load().(string) })))
		b.tables[p.Table] = t
	}
	t.figures.Store(p.Figures())
	switch {
	case p.Done && p.Rows >= p.Total:
		t.SetTotal(1, false)
		t.SetCurrent(1)
	case p.Total > 0:
		t.SetTotal(p.Total, false)
		t.SetCurrent(min(p.Rows, p.Total))
	}
}

// finish leaves the bars on the screen as they are.
func (b *bars) finish() {
	for _, t := range b.tables {
		t.Abort(false)
	}
	b.Wait()
}
