package scheduler

import (
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A timerfdClock sleeps on a timerfd in Go's poller. Go's own timers wake half
// a millisecond late on an idle process, and do not see the clock being set.
type timerfdClock struct {
	now   func() int64
	flags int
	fd    int
	file  *os.File
	conn  syscall.RawConn
	done  chan struct{}
	rang  atomic.Int64 // when it last did
}

const (
	// minGap is the least time between two rings. A wake-up costs a hundred times
	// as much as a firing, so timers that are denser than this share one.
	minGap = int64(80 * time.Microsecond)
	// lead is how long before a distant alarm the clock rings once more. A core
	// that has slept long is slow to wake, and one that has just dozed off is not.
	lead = int64(200 * time.Microsecond)
)

func newWallClock() (Clock, error) {
	now := func() int64 { return time.Now().UnixNano() }
	return newTimerfdClock(unix.CLOCK_REALTIME, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, now)
}

func newMonotonicClock() (Clock, error) {
	// Go reads this clock without a system call but hides its origin. Reading
	// ours first makes it run a little ahead of the kernel's, so an alarm never
	// rings before its time by Now.
	start := time.Now()
	var origin unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &origin); err != nil {
		return nil, fmt.Errorf("read the monotonic clock: %w", err)
	}
	now := func() int64 { return origin.Nano() + int64(time.Since(start)) }
	return newTimerfdClock(unix.CLOCK_MONOTONIC, unix.TFD_TIMER_ABSTIME, now)
}

func newTimerfdClock(id, flags int, now func() int64) (Clock, error) {
	fd, err := unix.TimerfdCreate(id, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timerfd: %w", err)
	}
	file := os.NewFile(uintptr(fd), "timerfd")
	conn, err := file.SyscallConn()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &timerfdClock{now: now, flags: flags, fd: fd, file: file, conn: conn, done: make(chan struct{})}, nil
}

func (c *timerfdClock) Now() int64 { return c.now() }

func (c *timerfdClock) Start(ring func()) {
	go func() {
		defer close(c.done)
		// Arming resets the descriptor, so it is never read. Read fails only on Close.
		_ = c.conn.Read(func(uintptr) bool {
			c.rang.Store(c.now())
			ring()
			return false
		})
	}()
}

func (c *timerfdClock) Arm(at int64) {
	const atOnce = 1 // zero would disarm
	var spec unix.ItimerSpec
	if at != never {
		spec.Value = unix.NsecToTimespec(max(ringTime(at, c.now(), c.rang.Load()), atOnce))
	}
	// A raw call, because it cannot block and a plain one wakes the runtime's monitor thread.
	_, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(c.fd), uintptr(c.flags), uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	if errno == unix.ECANCELED {
		// The clock was set, and this call swallowed the notice.
		c.Arm(atOnce)
	}
}

// ringTime returns when to ring next for an alarm. After a ring that is early, the queue arms it again.
func ringTime(alarm, now, lastRang int64) int64 {
	const distant = 10 * lead
	switch {
	case alarm > now+distant:
		return alarm - lead
	case now < lastRang: // the clock was set back
		return alarm
	}
	return max(alarm, lastRang+minGap)
}

func (c *timerfdClock) Close() {
	_ = c.file.Close()
	<-c.done
}
