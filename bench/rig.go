package main

import (
	"context"
	"os"
	"path/filepath"
	"time"
)

// patience bounds every wait, so that a broken contender cannot hang the run.
const patience = 3 * time.Minute

// A rig is what cases work with. It undoes all that they set up.
type rig struct {
	ctx   context.Context
	quick bool
	// The paths of the programs that were built for this run.
	scheduld, actor string
	versions        map[string]string

	rows     []row
	running  []*process
	cleanups []func()
}

// runCase turns a case that fails or cannot run into a row that says so.
func (r *rig) runCase(c benchCase) ([]row, error) {
	r.rows = nil
	err := r.scoped(func() { c.run(r) })
	killOrphans()
	if isNotRun(err) {
		r.rows, err = append(r.rows, row{Ours: figure{NotRun: err.Error()}, Verdict: unknown}), nil
	} else if err != nil {
		r.rows = append(r.rows, row{Ours: figure{NotRun: "failed"}, Verdict: unknown})
	}
	for i := range r.rows {
		r.rows[i].Case = c.name
	}
	return r.rows, err
}

// scoped runs work, and then the cleanups that it added.
func (r *rig) scoped(work func()) error {
	defer r.cleanUpTo(len(r.cleanups))
	return attempt(work)
}

func (r *rig) cleanup(undo func()) { r.cleanups = append(r.cleanups, undo) }

func (r *rig) cleanUpTo(keep int) {
	for last := len(r.cleanups) - 1; last >= keep; last-- {
		undo := r.cleanups[last]
		r.cleanups = r.cleanups[:last]
		undo()
	}
}

// size picks between the value for a full run and that for -quick.
func size[T any](r *rig, full, quick T) T {
	if r.quick {
		return quick
	}
	return full
}

func (r *rig) tempDir() string { return r.tempDirIn("") }

func (r *rig) tempDirIn(parent string) string {
	dir := must(os.MkdirTemp(parent, "scheduld-bench"))
	r.cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (r *rig) tempFile(name, content string) string {
	path := filepath.Join(r.tempDir(), name)
	writeFile(path, content)
	return path
}

func writeFile(path, content string) { check(os.WriteFile(path, []byte(content), 0o600)) }

func (r *rig) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
		check(r.ctx.Err())
	}
}

// await looks seldom, to stay out of the way. Times come from those who do the work, not from here.
func (r *rig) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); r.sleep(50 * time.Millisecond) {
		for _, p := range r.running {
			p.checkAlive()
		}
		if time.Now().After(deadline) {
			failf("waited %v for %s", patience, what)
		}
	}
}

// timed returns how many seconds work took.
func timed(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}
