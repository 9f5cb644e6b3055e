package scheduler_test

import (
	"fmt"
	"log"
	"time"

	"github.com/scheduld/scheduld/scheduler"
)

func Example() {
	s, err := scheduler.New(scheduler.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()

	slots := make(chan time.Time, 1)
	tick := s.Tick(50*time.Millisecond, func(f scheduler.Fire) {
		select {
		case slots <- f.Slot:
		default: // a callback must not block
		}
	})
	fmt.Println("aligned:", (<-slots).UnixMilli()%50 == 0)

	cleared := make(chan bool)
	s.After(10*time.Millisecond, func(scheduler.Fire) { cleared <- s.Clear(tick) })
	fmt.Println("cleared:", <-cleared)
	// Output:
	// aligned: true
	// cleared: true
}

func ExampleParseCron() {
	// 02:30 does not exist in Berlin on March 29, 2026.
	nightly, err := scheduler.ParseCron("CRON_TZ=Europe/Berlin 30 2 * * *", time.UTC)
	if err != nil {
		log.Fatal(err)
	}
	slot := time.Date(2026, time.March, 28, 0, 0, 0, 0, time.UTC)
	for range 3 {
		slot = nightly.Next(slot)
		fmt.Println(slot.Format(time.RFC3339))
	}
	// Output:
	// 2026-03-28T02:30:00+01:00
	// 2026-03-29T03:00:00+02:00
	// 2026-03-30T02:30:00+02:00
}
