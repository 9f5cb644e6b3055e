package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/scheduld/scheduld/bench/internal/alarm"
)

// taskAtSlots takes PERIOD WORKER. It is the least that can hand a live worker a task on time.
func taskAtSlots(args []string) {
	period, clock := duration(args[0]), must(alarm.New())
	ends := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	channel, worker := os.NewFile(uintptr(ends[0]), "channel"), exec.Command(args[1], args[2:]...)
	worker.Env = append(os.Environ(), "SCHEDULD_PROCESS=worker", "SCHEDULD_INSTANCE=0")
	worker.ExtraFiles, worker.Stderr = []*os.File{os.NewFile(uintptr(ends[1]), "channel")}, os.Stderr
	check(worker.Start())
	// Its first line says that it is ready, and each later one is a reply.
	for id, lines := 1, bufio.NewScanner(channel); lines.Scan(); id++ {
		slot := time.Now().Truncate(period).Add(period)
		task := fmt.Appendf(nil, `{"op":"task","id":%d,"from":"tick","slot":%q}`+"\n", id, slot.Format(time.RFC3339Nano))
		check(clock.Wait(slot))
		must(channel.Write(task))
	}
}
