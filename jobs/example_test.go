package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/scheduler"
)

func Example() {
	timers, err := scheduler.New(scheduler.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer timers.Close()
	set := jobs.NewSet(jobs.Options{Scheduler: timers})
	defer set.Shutdown()

	yearly, _ := scheduler.ParseCron("@yearly", time.UTC)
	set.Apply([]*jobs.Definition{{
		Name: "report", Schedule: yearly,
		Timeout: time.Minute, Retries: 2, RetryDelay: time.Millisecond,
		Action: jobs.ActionFunc(func(_ context.Context, run jobs.Run) (jobs.Result, error) {
			fmt.Println("attempt", run.Attempt)
			if run.Attempt == 1 {
				return jobs.Result{}, errors.New("not yet")
			}
			return jobs.Result{}, nil
		}),
	}})

	run, _ := set.Run("report", jobs.Request{})
	fmt.Println(run.Wait().Status)
	// Output:
	// attempt 1
	// attempt 2
	// ok
}
