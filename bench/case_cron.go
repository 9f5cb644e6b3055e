package main

import (
	"fmt"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/scheduld/scheduld/scheduler"
)

var cronCases = []benchCase{{"cron", nextSlots}}

func nextSlots(r *rig) {
	calls := size(r, 20_000, 1000)
	step := 1823 * 24 * time.Hour / time.Duration(calls) // five years in all
	for _, expr := range []string{"CRON_TZ=UTC */5 * * * *", "CRON_TZ=Europe/Berlin 30 9 * * 1-5", "CRON_TZ=America/New_York 59 23 29 2 *"} {
		sums := map[string]int64{}
		walk := func(name string, schedule scheduler.Schedule) contender {
			return contender{name, func() sample {
				var sum int64
				from := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
				took := timed(func() {
					for i := range calls {
						sum += schedule.Next(from.Add(time.Duration(i) * step)).Unix()
					}
				})
				sums[name] = sum
				return sample{"next": took / float64(calls)}
			}}
		}
		all := r.race(3, walk(ours, must(scheduler.ParseCron(expr, time.UTC))), walk("robfig", must(cron.ParseStandard(expr))))
		verify("the sum of the slots", sums[ours], sums["robfig"])
		r.report(fmt.Sprintf("`Next` of `%s`", expr), seconds, all.of("next"), noTarget)
	}
}
