package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func works(rows []row) (all []string) {
	for _, w := range rows {
		all = append(all, w.Work)
	}
	return all
}

func TestMergeReplacesWholeCases(t *testing.T) {
	var all results
	all.merge(results{Machines: []string{"one"}, Rows: []row{{Case: "soak", Work: "kept"}, {Case: "command", Work: "old"}, {Case: "command", Work: "old too"}}})
	all.merge(results{Machines: []string{"one"}, Rows: []row{{Case: "command", Work: "new"}}})
	if got := works(all.Rows); !slices.Equal(got, []string{"new", "kept"}) || len(all.Machines) != 1 {
		t.Errorf("got %q on %q", got, all.Machines)
	}
}

func TestPageKeepsItsProse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	writeFile(path, "above\n"+beginMarker+"\nstale\n"+endMarker+"\nbelow\n")
	all := results{Rows: []row{{Case: "command", Work: "fresh"}}}
	all.writePage(path)
	all.writePage(path)
	if got, want := string(must(os.ReadFile(path))), "above\n"+beginMarker+"\n\n"+all.markdown()+"\n"+endMarker+"\nbelow\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	writeFile(path, "no markers\n")
	if attempt(func() { all.writePage(path) }) == nil {
		t.Error("a page without markers was written")
	}
}

func TestWorstFirstFromSavedResults(t *testing.T) {
	against := func(work string, u unit, other float64, goal target) row {
		return judge(row{Work: work, Unit: u, Ours: figure{Value: 6}, Others: []figure{{Name: "other", Value: other}}}, goal)
	}
	all := results{Rows: []row{
		against("floor", seconds, 1, noTarget), against("idle", times, 0, limit(12)),
		against("time", seconds, 6, ratio(0.5)), against("rate", perSecond, 6, ratio(4)), against("alone", seconds, 0, noTarget),
	}}
	path := filepath.Join(t.TempDir(), "saved.json")
	all.writeJSON(path)
	all = decode[results](must(os.ReadFile(path)))
	var got []string
	for _, line := range strings.Split(strings.TrimSpace(all.worstFirst()), "\n")[2:] {
		cells := strings.Fields(strings.ReplaceAll(line, "|", ""))
		got = append(got, cells[1]+" "+cells[0])
	}
	if want := []string{"rate 4×", "time 2×", "idle 0.5×", "floor 6×"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
