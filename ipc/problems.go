package ipc

import (
	"sync"
	"time"
)

// A Problem is something that went wrong and that no reply could tell.
type Problem struct {
	// Worker is the instance that it concerns.
	Worker Address
	Err    *Error
	// Count is how often it happened; Err is the last of them.
	Count int
	// IsTotal is true if Err describes all Count occurrences, and states that number.
	IsTotal bool
}

// problems reports the first of a kind at once, and any more as one count a
// second, so that a worker cannot flood the log.
type problems struct {
	report func(Problem)

	mu      sync.Mutex
	repeats map[problemKind]*Problem
	timer   *time.Timer
}

type problemKind struct {
	worker Address
	code   string
}

const problemWindow = time.Second

func (p *problems) note(worker Address, err *Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	kind := problemKind{worker, err.Code}
	if repeat := p.repeats[kind]; repeat != nil {
		repeat.Err = err
		repeat.Count++
		return
	}
	if p.repeats == nil {
		p.repeats, p.timer = map[problemKind]*Problem{}, time.AfterFunc(problemWindow, p.flush)
	}
	p.repeats[kind] = &Problem{Worker: worker}
	p.report(Problem{Worker: worker, Err: err, Count: 1})
}

// reportTotal reports count occurrences at once, without aggregation.
func (p *problems) reportTotal(worker Address, count int, err *Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report(Problem{Worker: worker, Err: err, Count: count, IsTotal: true})
}

func (p *problems) flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, repeat := range p.repeats {
		if repeat.Count > 0 {
			p.report(*repeat)
		}
	}
	if p.repeats != nil {
		p.timer.Stop()
		p.repeats = nil
	}
}
