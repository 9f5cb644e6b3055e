package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// results are those of one run, or of several that were merged.
type results struct {
	Machines []string `json:"machines"`
	// Load is the highest load average at the start of a run.
	Load     float64           `json:"load"`
	Versions map[string]string `json:"versions"`
	Quick    bool              `json:"quick"`
	Rows     []row             `json:"rows"`
}

func (r *rig) newResults() results {
	proc := must(procfs.NewDefaultFS())
	machine := fmt.Sprintf("%s, %d cores, %s; %s; %s",
		cmp.Or(must(proc.CPUInfo())[0].ModelName, runtime.GOARCH), runtime.NumCPU(),
		memory.format(float64(*must(proc.Meminfo()).MemTotalBytes)),
		strings.TrimSpace(string(r.output("uname", "-sr"))), runtime.Version())
	return results{Machines: []string{machine}, Load: must(proc.LoadAvg()).Load1, Versions: r.versions, Quick: r.quick}
}

// merge replaces each case that newer has too. It leaves the rows in the order of the cases, and drops those of none.
func (all *results) merge(newer results) {
	var rows []row
	for _, c := range allCases() {
		latest := newer.rowsOf(c)
		if len(latest) == 0 {
			latest = all.rowsOf(c)
		}
		rows = append(rows, latest...)
	}
	versions := map[string]string{}
	maps.Copy(versions, all.Versions)
	maps.Copy(versions, newer.Versions)
	machines := slices.Compact(slices.Sorted(slices.Values(slices.Concat(all.Machines, newer.Machines))))
	*all = results{machines, max(all.Load, newer.Load), versions, all.Quick || newer.Quick, rows}
}

func (all *results) rowsOf(cases ...benchCase) []row {
	return slices.DeleteFunc(slices.Clone(all.Rows), func(w row) bool {
		return !slices.ContainsFunc(cases, func(c benchCase) bool { return c.name == w.Case })
	})
}

func (all *results) writeJSON(path string) {
	writeFile(path, string(must(json.MarshalIndent(all, "", "  ")))+"\n")
}
