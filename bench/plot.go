package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// writePlot draws each row that has a target on its ratio, on a logarithmic scale.
func (all *results) writePlot(path string) {
	const even, perDecade, rowHeight, top, width = 640, 110, 20, 44, 980
	x := func(advantage float64) float64 { return even + perDecade*math.Log10(advantage) }
	var marks strings.Builder
	y := top
	for _, w := range all.Rows {
		if w.Bound == 0 || w.Ratio == 0 {
			continue
		}
		colour, end := map[verdict]string{met: "#2f7d4f", notMet: "#c2571a"}[w.Verdict], x(w.advantage(w.Ratio))
		fmt.Fprintf(&marks, `<text x="8" y="%d">%s</text>`, y+4, html.EscapeString(fmt.Sprintf("%s: %s; %s", w.Case, w.Work, w.Rival)))
		fmt.Fprintf(&marks, `<path d="M%d %d H%.1f" stroke="%s" stroke-width="12"/>`, even, y, end, colour)
		fmt.Fprintf(&marks, `<path d="M%.1f %d v16" stroke="#111" stroke-width="2"/>`, x(w.advantage(w.Bound)), y-8)
		fmt.Fprintf(&marks, `<text x="%d" y="%d" text-anchor="end">%s×, %s</text>`+"\n", width-8, y+4, digits(w.advantage(w.Ratio)), w.Verdict)
		y += rowHeight
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="11"><rect width="100%%" height="100%%" fill="#fff"/>`+"\n", width, y)
	svg.WriteString(`<text x="8" y="22" font-size="14" font-weight="bold">Times better than the peer or the floor. The black mark is the target.</text>` + "\n")
	for _, times := range []float64{1, 10, 100} {
		fmt.Fprintf(&svg, `<path d="M%.0f 28 V%d" stroke="#bbb"/><text x="%.0f" y="22" text-anchor="middle">%v×</text>`+"\n", x(times), y, x(times), times)
	}
	writeFile(path, svg.String()+marks.String()+"</svg>\n")
}
