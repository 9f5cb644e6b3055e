package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/event"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestBarsNeedNoScreenSize(t *testing.T) {
	screen := testkit.Must(os.Create(filepath.Join(t.TempDir(), "screen")))
	defer screen.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = screen
	b := newBars()
	b.show(event.BatchProgress{Table: "goods", Rows: 7, Total: 7, Done: true})
	b.finish()
	if drawn := string(testkit.Must(os.ReadFile(screen.Name()))); !strings.Contains(drawn, "goods 100 %") {
		t.Errorf("drew %q", drawn)
	}
}
