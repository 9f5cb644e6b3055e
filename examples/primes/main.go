// Primes counts the primes in a range, spread over a pool of workers.
package main

import (
	"context"
	"errors"
	"log"
	"sync"

	"github.com/scheduld/scheduld/ipc"
)

// A span is the numbers from From up to, but without, To.
type span struct{ From, To int }

func main() {
	worker, err := ipc.Connect()
	if err != nil {
		log.Fatal(err)
	}
	worker.OnTask(func(ctx context.Context, task ipc.Message) (any, error) {
		var s span
		if err := task.Decode(&s); err != nil {
			return nil, err
		}
		if worker.Process == "splitter" {
			return split(ctx, worker, s)
		}
		return countPrimes(s), nil
	})
	if err := worker.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// split makes more parts than there are workers. The daemon queues them, and gives each to whoever is free.
func split(ctx context.Context, worker *ipc.Worker, s span) (total int, err error) {
	const parts = 16
	var (
		tasks  sync.WaitGroup
		counts [parts]int
		errs   [parts]error
	)
	bound := func(i int) int { return s.From + (s.To-s.From)*i/parts }
	for i := range parts {
		tasks.Go(func() { errs[i] = worker.Task(ctx, "primes", span{bound(i), bound(i + 1)}, &counts[i]) })
	}
	tasks.Wait()
	for _, count := range counts {
		total += count
	}
	return total, errors.Join(errs[:]...)
}

func countPrimes(s span) (count int) {
	for n := max(s.From, 2); n < s.To; n++ {
		divisor := 2
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			count++
		}
	}
	return count
}
