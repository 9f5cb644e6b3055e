// Command actor plays the parts of the benchmark that need a process of their
// own: the timer libraries, the floors and the workers. The first argument names the part.
package main

import (
	"log"
	"os"
	"strconv"
	"time"
)

var parts = map[string]func(args []string){
	"timers":        timers,
	"exec-at-slots": execAtSlots,
	"exec-crowd":    execCrowd,
	"exec-again":    execAgain,
	"task-at-slots": taskAtSlots,
	"tally-stdin":   tallyStdin,
	"wake-ups":      wakeUps,
	"slog":          slogLines,
	"relay":         relay,
	"raw-worker":    rawWorker,
	"go-client":     goClient,
}

func main() {
	if len(os.Args) < 2 || parts[os.Args[1]] == nil {
		log.Fatal("this program is started by the benchmark")
	}
	parts[os.Args[1]](os.Args[2:])
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func number(arg string) int                 { return must(strconv.Atoi(arg)) }
func duration(arg string) time.Duration     { return must(time.ParseDuration(arg)) }
func milliseconds(arg string) time.Duration { return duration(arg + "ms") }
