package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/scheduld/scheduld/internal/event"
)

// The health of a [File]. Each change is announced once.
const (
	sound int32 = iota
	slow
	broken
)

func (f *File) report(err error) {
	switch {
	case err != nil && f.health.Swap(broken) != broken:
		f.announce(event.Failure(event.StoreFailed, fmt.Errorf("%w; work goes on, and this is tried again", err)))
	case err == nil && f.health.Swap(sound) != sound:
		f.announce(event.Info(event.StoreRecovered, "%s can be written again", f.Path))
	}
}

func (f *File) announce(notice event.Notice) {
	const kept = 4
	notice.File = filepath.Base(f.Path)
	f.newsMu.Lock()
	f.news = append(f.news[max(0, len(f.news)+1-kept):], event.Event{Time: time.Now(), Detail: notice})
	f.newsMu.Unlock()
	f.Bus.Announce(notice)
}

func (f *File) latestNews() []event.Event {
	f.newsMu.Lock()
	defer f.newsMu.Unlock()
	return slices.Clone(f.news)
}

// ReportSlow says that a write is overdue.
func (f *File) ReportSlow() {
	if f.health.CompareAndSwap(sound, slow) {
		f.Bus.Announce(event.Warning("store.slow", fmt.Errorf("%s is locked, or its disk is slow; work goes on without it", f.Path)))
	}
}

// Failing reports whether the last write failed, or is overdue.
func (f *File) Failing() bool { return f.health.Load() != sound }
