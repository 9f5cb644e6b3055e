package main

import (
	"cmp"
	"fmt"
	"slices"
)

// A row compares our figure with the others' for one piece of work.
type row struct {
	Case   string   `json:"case"`
	Work   string   `json:"work"`
	Unit   unit     `json:"unit"`
	Ours   figure   `json:"ours"`
	Others []figure `json:"others,omitempty"`
	// Ratio is our figure divided by that of Rival.
	Ratio   float64 `json:"ratio,omitempty"`
	Rival   string  `json:"rival,omitempty"`
	Target  string  `json:"target,omitempty"`
	Verdict verdict `json:"verdict,omitempty"`
	// The target is a Bound on the ratio, or a Limit on our figure.
	Bound float64  `json:"bound,omitempty"`
	Limit *float64 `json:"limit,omitempty"`
}

// advantage returns how many times better than the rival a ratio is.
func (w row) advantage(ratio float64) float64 {
	if w.Unit == perSecond {
		return ratio
	}
	return 1 / ratio
}

// distance is how many times worse we are than the target, or else than the rival.
func (w row) distance() float64 {
	switch {
	case w.Limit == nil:
		return 1 / w.advantage(w.Ratio/cmp.Or(w.Bound, 1))
	case w.Ours.Value == *w.Limit: // both may be 0
		return 1
	default:
		return 1 / w.advantage(w.Ours.Value / *w.Limit)
	}
}

type figure struct {
	Name   string    `json:"name"`
	Value  float64   `json:"value"`
	Rounds []float64 `json:"rounds,omitempty"`
	NotRun string    `json:"not_run,omitempty"`
}

type verdict string

const (
	met     verdict = "met"
	notMet  verdict = "not met"
	unknown verdict = "unknown"
)

// A target bounds the ratio, or our own figure, on the side that the row's unit calls worse.
type target struct {
	kind  targetKind
	bound float64
	// rival is whom the ratio is taken against. It defaults to the best of the others.
	rival string
}

type targetKind int

const (
	reportOnly targetKind = iota
	onRatio
	onFigure
)

var noTarget target

// same is the highest ratio that still passes for flat, linear or the same.
const same = 1.25

func ratio(bound float64) target { return target{kind: onRatio, bound: bound} }
func limit(bound float64) target { return target{kind: onFigure, bound: bound} }

func (t target) to(rival string) target {
	t.rival = rival
	return t
}

// onlyIf keeps a target to the size that it was set for.
func (t target) onlyIf(applies bool) target {
	if !applies {
		return noTarget.to(t.rival)
	}
	return t
}

// report adds a row. The first figure is ours.
func (r *rig) report(work string, u unit, figures []figure, t target) {
	r.rows = append(r.rows, judge(row{Work: work, Unit: u, Ours: figures[0], Others: figures[1:]}, t))
}

func judge(w row, t target) row {
	sign, compare := "≤", cmp.Compare[float64]
	if w.Unit == perSecond {
		sign, compare = "≥", func(a, b float64) int { return cmp.Compare(b, a) }
	}
	absent := func(f figure) bool { return f.NotRun != "" }
	rivals := slices.DeleteFunc(slices.Clone(w.Others), func(f figure) bool { return t.rival != "" && f.Name != t.rival })
	allRan := !slices.ContainsFunc(rivals, absent)
	if rivals = slices.DeleteFunc(rivals, absent); len(rivals) > 0 && !absent(w.Ours) {
		if best := slices.MinFunc(rivals, func(a, b figure) int { return compare(a.Value, b.Value) }); best.Value > 0 {
			w.Ratio, w.Rival = w.Ours.Value/best.Value, best.Name
		}
	}

	judged, known := w.Ours.Value, !absent(w.Ours)
	switch t.kind {
	case reportOnly:
		return w
	case onFigure:
		w.Target, w.Limit = sign+" "+w.Unit.format(t.bound), &t.bound
	case onRatio:
		w.Target = fmt.Sprintf("%s %s×", sign, digits(t.bound))
		w.Bound = t.bound
		judged, known = w.Ratio, allRan && w.Rival != ""
	}
	switch {
	case !known:
		w.Verdict = unknown
	case compare(judged, t.bound) <= 0:
		w.Verdict = met
	default:
		w.Verdict = notMet
	}
	return w
}
