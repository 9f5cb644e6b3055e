package main

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/bench/internal/alarm"
)

// execAtSlots takes PERIOD PROGRAM. It is the least that can start a program on time.
func execAtSlots(args []string) {
	period, command, clock := duration(args[0]), args[1:], must(alarm.New())
	for {
		slot := time.Now().Truncate(period).Add(period)
		attr := slotAttr(slot)
		check(clock.Wait(slot))
		must(syscall.Wait4(must(syscall.ForkExec(command[0], command, attr)), nil, 0, nil))
	}
}

// execCrowd takes SLOT N PROGRAM. It starts the program that often, from every core, and reaps nothing.
func execCrowd(args []string) {
	slot, n, command := must(time.Parse(time.RFC3339Nano, args[0])), int64(number(args[1])), args[2:]
	attr := slotAttr(slot)
	check(must(alarm.New()).Wait(slot))
	startFromEveryCore(n, command, attr)
	time.Sleep(time.Hour) // as a daemon, it stays until it is stopped
}

// execAgain takes N PROGRAM. It is the least that can keep that many running.
func execAgain(args []string) {
	command, attr := args[1:], &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}}
	startFromEveryCore(int64(number(args[0])), command, attr)
	for {
		must(syscall.Wait4(-1, nil, 0, nil))
		must(syscall.ForkExec(command[0], command, attr))
	}
}

func startFromEveryCore(n int64, command []string, attr *syscall.ProcAttr) {
	var started atomic.Int64
	var starters sync.WaitGroup
	for range runtime.NumCPU() {
		starters.Go(func() {
			for started.Add(1) <= n {
				must(syscall.ForkExec(command[0], command, attr))
			}
		})
	}
	starters.Wait()
}

func slotAttr(slot time.Time) *syscall.ProcAttr {
	return &syscall.ProcAttr{Env: append(os.Environ(), "SCHEDULD_SLOT="+slot.Format(time.RFC3339Nano)), Files: []uintptr{0, 1, 2}}
}
