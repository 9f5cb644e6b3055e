package main

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// wakeUps takes GAP, and prints the seconds of CPU that it costs to do nothing but sleep that long.
func wakeUps(args []string) {
	const n = 20_000
	alarm, expirations := must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0)), make([]byte, 8)
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(duration(args[0])))}
	runtime.LockOSThread()
	cpu := func() time.Duration {
		var used unix.Timespec
		check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used))
		return time.Duration(used.Nano())
	}
	before := cpu()
	for range n {
		check(unix.TimerfdSettime(alarm, 0, &spec, nil))
		must(unix.Read(alarm, expirations))
	}
	fmt.Println((cpu() - before).Seconds() / n)
}
