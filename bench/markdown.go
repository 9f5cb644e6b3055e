package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

const (
	tableHead = "| Case | Work | scheduld | Peers and floors | Ratio | Target | Verdict |"
	tableRule = "|---|---|--:|---|--:|---|---|"

	beginMarker = "<!-- bench:begin -->"
	endMarker   = "<!-- bench:end -->"
)

// markdown has a table for each section, and then the machine and the versions.
func (all *results) markdown() string {
	var out strings.Builder
	if all.Quick {
		out.WriteString("This holds a quick run, whose sizes are too small to judge by.\n\n")
	}
	for _, s := range sections {
		if rows := all.rowsOf(s.cases...); len(rows) > 0 {
			fmt.Fprintf(&out, "## %s\n\n%s\n%s\n", s.title, tableHead, tableRule)
			for _, w := range rows {
				out.WriteString(w.markdown() + "\n")
			}
			out.WriteString("\n")
		}
	}
	out.WriteString("## The machine and the versions\n\n")
	for _, machine := range all.Machines {
		fmt.Fprintf(&out, "- Machine: %s\n", machine)
	}
	fmt.Fprintf(&out, "- Load at the start: at most %.2f\n", all.Load)
	for _, name := range slices.Sorted(maps.Keys(all.Versions)) {
		fmt.Fprintf(&out, "- %s: %s\n", name, all.Versions[name])
	}
	return out.String()
}

// worstFirst is one table of the rows that have a distance: those with a target, and then the others.
func (all *results) worstFirst() string {
	rows := slices.SortedStableFunc(slices.Values(all.Rows), func(a, b row) int { return cmp.Compare(b.distance(), a.distance()) })
	var judged, others strings.Builder
	for _, w := range rows {
		line := fmt.Sprintf("| %s× %s\n", digits(w.distance()), w.markdown())
		if w.Verdict == met || w.Verdict == notMet {
			judged.WriteString(line)
		} else if w.Rival != "" {
			others.WriteString(line)
		}
	}
	return "| Distance " + tableHead + "\n|--:" + tableRule + "\n" + judged.String() + others.String()
}

func (w row) markdown() string {
	text := func(f figure) string { return cmp.Or(f.NotRun, w.Unit.format(f.Value)) }
	var others []string
	var ratio string
	for _, f := range w.Others {
		other := f.Name + ": " + text(f)
		if f.Name == w.Rival {
			other, ratio = "**"+other+"**", digits(w.Ratio)+"×"
		}
		others = append(others, other)
	}
	return "| " + strings.Join([]string{w.Case, w.Work, text(w.Ours), strings.Join(others, "; "), ratio, w.Target, string(w.Verdict)}, " | ") + " |"
}

// aroundTables returns the parts of a page that are written by hand.
func aroundTables(path string) (before, after string) {
	before, rest, _ := strings.Cut(string(must(os.ReadFile(path))), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		failf("%s needs %s and then %s", path, beginMarker, endMarker)
	}
	return before, after
}

func (all *results) writePage(path string) {
	before, after := aroundTables(path)
	writeFile(path, before+beginMarker+"\n\n"+all.markdown()+"\n"+endMarker+after)
}
