package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/scheduld/scheduld/bench/internal/stamp"
)

// A stampFile is where programs append their stamps. Unlike a pipe, it wakes no reader.
type stampFile struct {
	rig  *rig
	path string
}

func (r *rig) newStampFile() stampFile { return stampFile{r, r.tempFile("stamps", "")} }

// stamper builds the tiny static program that only stamps.
func (r *rig) stamper(flags ...string) string {
	program := filepath.Join(r.tempDir(), "stamp")
	r.output(r.need("cc", "build-essential"), append(flags, "-static", "-O2", "-o", program, source("stamp.c"))...)
	return program
}

// into makes cmd and its descendants stamp here.
func (f stampFile) into(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(os.Environ(), stamp.FileVariable+"="+f.path)
	return cmd
}

func (f stampFile) start(cmd *exec.Cmd) *process { return f.rig.start(f.into(cmd)) }

func (f stampFile) await(n int) []stamp.Stamp {
	var lines [][]byte
	f.rig.await(fmt.Sprint(n, " stamps"), func() bool {
		lines = wholeLines(f.path)
		return len(lines) >= n
	})
	stamps := make([]stamp.Stamp, len(lines))
	for i, line := range lines {
		stamps[i] = must(stamp.Parse(line))
	}
	return stamps
}

// lateness starts cmd, and measures from slot to stamp for n slots, after a few that warm it up.
func (r *rig) lateness(cmd *exec.Cmd, period time.Duration, n int) sample {
	const warmUp = 3
	file := r.newStampFile()
	file.start(cmd)
	r.sleep(time.Duration(n) * period)
	var late []float64
	for _, s := range file.await(warmUp + n)[warmUp:] {
		late = append(late, s.At.Sub(must(time.Parse(time.RFC3339Nano, s.Slot))).Seconds())
	}
	return latencies(late)
}

// latenessDuring measures from slot to stamp, for the slots that pass while work runs.
func (f stampFile) latenessDuring(work func()) sample {
	began := time.Now()
	work()
	ended := time.Now()
	f.rig.sleep(100 * time.Millisecond)
	var late []float64
	for _, s := range f.await(1) {
		if slot := must(time.Parse(time.RFC3339Nano, s.Slot)); slot.After(began) && slot.Before(ended) {
			late = append(late, s.At.Sub(slot).Seconds())
		}
	}
	return latencies(late)
}
