package main

import (
	"encoding/json"
	"os"
	"reflect"
	"time"
)

// askCount is the task that asks a sink how many messages it got.
const askCount = "count"

// A channel is a driver's way to the sinks. T is how it holds data.
type channel[T any] interface {
	send(data T)
	task(data T) (reply T)
	broadcast(data T) (acks int)
	count() (messages int)
}

// A report is what a driver measured.
type report struct {
	Seconds []float64 `json:"seconds"`
	Count   int       `json:"count"`
}

// time takes work that returns what to count.
func (r *report) time(times int, work func() int) {
	for range times {
		start := time.Now()
		r.Count += work()
		r.Seconds = append(r.Seconds, time.Since(start).Seconds())
	}
}

func (r *report) write(path string) {
	check(os.WriteFile(path, append(must(json.Marshal(r)), '\n'), 0o600))
}

// drive takes ROLE N REPORT, as programs/README.md describes.
func drive[T any](c channel[T], data T, args []string) {
	var r report
	c.task(data) // the sink is up
	switch role, n := args[0], number(args[1]); role {
	case "messages":
		r.time(1, func() int {
			for range n {
				c.send(data)
			}
			return c.count()
		})
	case "tasks":
		for range n {
			var reply T
			r.time(1, func() int {
				reply = c.task(data)
				return 0
			})
			if reflect.DeepEqual(reply, data) {
				r.Count++
			}
		}
	case "broadcasts":
		r.time(n, func() int { return c.broadcast(data) })
	}
	r.write(args[2])
}
