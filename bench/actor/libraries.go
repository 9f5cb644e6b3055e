package main

import (
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/robfig/cron/v3"

	"github.com/scheduld/scheduld/scheduler"
)

// Each of the libraries returns once all the timers are armed.
var libraries = map[string]func(timers []timer) (stop func()){
	"scheduld":       armScheduld,
	"time.AfterFunc": armAfterFunc,
	"robfig":         armRobfig,
	"gocron":         armGocron,
}

func armScheduld(timers []timer) func() {
	s := must(scheduler.New(scheduler.Options{}))
	for i := range timers {
		t := &timers[i]
		every := must(scheduler.Every(t.period, time.Duration(t.first.UnixNano())%t.period))
		s.Resume(every, t.first.Add(-time.Nanosecond), false, func(scheduler.Fire) { t.Run() })
	}
	return s.Close
}

func armAfterFunc(timers []timer) func() {
	armed := make([]*time.Timer, len(timers))
	for i := range timers {
		t := &timers[i]
		armed[i] = time.AfterFunc(time.Until(t.first), func() {
			t.Run()
			now := time.Now()
			armed[i].Reset(t.Next(now).Sub(now))
		})
	}
	return func() {
		for _, t := range armed {
			t.Stop()
		}
	}
}

func armRobfig(timers []timer) func() {
	c := cron.New()
	for i := range timers {
		c.Schedule(&timers[i], &timers[i])
	}
	c.Start()
	c.Entries() // its loop answers once it has sorted them
	return func() { c.Stop() }
}

func armGocron(timers []timer) func() {
	s := must(gocron.NewScheduler())
	for i := range timers {
		t := &timers[i]
		must(s.NewJob(gocron.DurationJob(t.period), gocron.NewTask(t.Run), gocron.WithStartAt(gocron.WithStartDateTime(t.first))))
	}
	s.Start()
	return func() { check(s.Shutdown()) }
}
