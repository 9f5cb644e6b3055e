package pool

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/duration"
)

// A budget limits the connections of a pool, together with those of the pools
// that it replaced. It lends in the order of asking.
type budget struct {
	// reserve is held with the one connection beyond size that runs urgent work.
	reserve chan struct{}
	// control is held with the connection that stops a statement or examines a lost transaction.
	// It is separate from reserve, so that a statement on the reserved connection can be stopped.
	control chan struct{}

	mu       sync.Mutex
	pools    []*Pool
	size     int
	open     int
	loans    []*loan
	queue    list.List // of *loan
	waits    int64
	waitTime time.Duration
}

// A loan is the right to use one connection.
type loan struct {
	Holder
	granted chan struct{}
}

func newBudget() *budget {
	return &budget{reserve: make(chan struct{}, 1), control: make(chan struct{}, 1)}
}

// withControlSlot calls use, which may open one connection, while no other caller does.
func (b *budget) withControlSlot(ctx context.Context, use func() error) error {
	select {
	case b.control <- struct{}{}:
		defer func() { <-b.control }()
		return use()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// join adds the newest pool, whose size is from now on that of all.
func (b *budget) join(p *Pool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pools, b.size = append(b.pools, p), p.config.Size
	b.grant()
}

func (b *budget) leave(p *Pool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pools = slices.DeleteFunc(b.pools, func(other *Pool) bool { return other == p })
}

func (b *budget) members() []*Pool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.pools)
}

func (b *budget) borrow(ctx context.Context, who string, patience time.Duration) (*loan, error) {
	asked := time.Now()
	l := &loan{Who: who, Since: asked}
	b.mu.Lock()
	if len(b.loans) < b.size {
		b.loans = append(b.loans, l)
		b.mu.Unlock()
		return l, nil
	}
	l.granted = make(chan struct{})
	place := b.queue.PushBack(l)
	b.waits++
	b.mu.Unlock()

	select {
	case <-l.granted:
	case <-ctx.Done():
	case <-time.After(patience):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waitTime += time.Since(asked)
	if slices.Contains(b.loans, l) {
		return l, nil
	}
	b.queue.Remove(place)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, fmt.Errorf("%w after %s: held by %s; raise size or acquire_timeout",
		ErrExhausted, duration.Format(patience), describeHolders(b.holders(), time.Now()))
}

func (b *budget) repay(l *loan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loans = slices.DeleteFunc(b.loans, func(other *loan) bool { return other == l })
	b.grant()
}

func (b *budget) grant() {
	for len(b.loans) < b.size && b.queue.Len() > 0 {
		l := b.queue.Remove(b.queue.Front()).(*loan)
		l.Since, b.loans = time.Now(), append(b.loans, l)
		close(l.granted)
	}
}

// opening counts a new connection. Its caller has a loan, so if there is no room,
// some connection is idle or about to be closed.
func (b *budget) opening(ctx context.Context) error {
	for {
		b.mu.Lock()
		room := b.open < b.size
		if room {
			b.open++
		}
		b.mu.Unlock()
		if room {
			return nil
		}
		for _, p := range b.members() {
			p.closeIdle()
		}
		if !backoff.Sleep(ctx, time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (b *budget) closed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open--
}

// overdrawn is true for a while after the size has shrunk.
func (b *budget) overdrawn() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open > b.size
}

func (b *budget) holders() []Holder {
	holders := make([]Holder, len(b.loans))
	for i, l := range b.loans {
		holders[i] = l.Holder
	}
	return holders
}

// describeHolders takes the oldest first.
func describeHolders(holders []Holder, now time.Time) string {
	counts := map[string]int{}
	for _, h := range holders {
		counts[h.Who]++
	}
	var parts []string
	for _, h := range holders {
		if n := counts[h.Who]; n > 0 {
			parts = append(parts, fmt.Sprintf("%s (%d, for %s)", h.Who, n, duration.Rough(now.Sub(h.Since))))
			delete(counts, h.Who)
		}
	}
	return strings.Join(parts, ", ")
}
