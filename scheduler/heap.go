package scheduler

import "slices"

// An entry is stale once its timer is due at another time, or never. Leaving
// stale entries in place spares every move a write to its timer, which would
// be a cache miss.
type entry struct {
	when  int64
	timer *Timer
}

func (e entry) stale() bool { return e.when != e.timer.when }

// A heap keeps the earliest entry first. Four children share a cache line.
type heap []entry

const arity = 4

func (h *heap) push(e entry) {
	*h = append(*h, e)
	entries, i := *h, len(*h)-1
	for i > 0 {
		parent := (i - 1) / arity
		if entries[parent].when <= e.when {
			break
		}
		entries[i], i = entries[parent], parent
	}
	entries[i] = e
}

func (h *heap) pop() {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = entry{}
	if *h = (*h)[:last]; last > 0 {
		h.sink(0, e)
	}
}

// sink overwrites position i with e, and moves it down to its place.
func (h heap) sink(i int, e entry) {
	for first := i*arity + 1; first < len(h); first = i*arity + 1 {
		least, when := first, h[first].when
		for child := first + 1; child < min(first+arity, len(h)); child++ {
			if w := h[child].when; w < when {
				least, when = child, w
			}
		}
		if e.when <= when {
			break
		}
		h[i], i = h[least], least
	}
	h[i] = e
}

// rebuild drops the stale entries and restores the order.
func (h *heap) rebuild() {
	*h = slices.DeleteFunc(*h, entry.stale)
	for i, e := range slices.Backward(*h) {
		h.sink(i, e)
	}
}
