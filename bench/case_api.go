package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/scheduld/scheduld/ipc"
	"github.com/scheduld/scheduld/jobs"
	batches "github.com/scheduld/scheduld/jobs/batch"
	"github.com/scheduld/scheduld/jobs/pool"
	"github.com/scheduld/scheduld/scheduler"
	"github.com/scheduld/scheduld/supervisor"
)

var apiCases = []benchCase{
	{"api/supervisor", atSizes(startToExit, 1, 10, 100)},
	{"api/ipc", hubTasks},
	{"api/jobs", atSizes(runsInSet, 100, 1000, manyJobs)},
	{"api/pool", poolQueries},
	{"api/batch", atSizes(purgeByLibrary, 10_000, 100_000, 1_000_000)},
}

func startToExit(r *rig, atOnce int) {
	children, args := size(r, 200, 20), []string{must(exec.LookPath("echo")), "hello"}
	rate := func(run func() (printed int, err error)) sample {
		var printed atomic.Int64
		var group errgroup.Group
		group.SetLimit(atOnce)
		took := timed(func() {
			for range children {
				group.Go(func() error {
					n, err := run()
					printed.Add(int64(n))
					return err
				})
			}
			check(group.Wait())
		})
		verify("the bytes printed", int(printed.Load()), children*len("hello\n"))
		return sample{"rate": float64(children) / took}
	}
	all := r.race(3,
		contender{ours, func() sample {
			spawner := must(supervisor.NewSpawner(supervisor.Options{}))
			defer spawner.Close(supervisor.StopOptions{Timeout: time.Second})
			return rate(func() (printed int, _ error) {
				child, err := spawner.Start(supervisor.Command{Args: args}, func(_ supervisor.Stream, lines []byte) { printed += len(lines) })
				if err == nil {
					child.Wait()
					child.Flush()
				}
				return printed, err
			})
		}},
		contender{"os/exec", func() sample {
			return rate(func() (int, error) {
				printed, err := exec.Command(args[0], args[1:]...).Output()
				return len(printed), err
			})
		}},
	)
	r.report(fmt.Sprintf("Children from start to exit, with their output, %d at once", atOnce), perSecond, all.of("rate"), noTarget)
}

func hubTasks(r *rig) {
	tasks := size(r, 2000, 100)
	for _, data := range append([]payload{usualPayload}, otherPayloads...) {
		all := r.race(3,
			contender{ours, func() sample {
				hub := ipc.NewHub(func(ipc.Problem) {})
				defer hub.Close()
				hub.Expect("sink", []bool{true})
				peer, socket, err := hub.Attach(ipc.Address{Process: "sink"}, 0)
				check(err)
				defer peer.Close()
				r.startSink(socket)
				task := ipc.Task{To: "sink", From: "bench", Data: []byte(data.json)}
				return timeEach(tasks, func() { verify("the answer", string(must(hub.Task(r.ctx, task))), data.json) })
			}},
			contender{"a bare socket", func() sample {
				pair := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
				socket := os.NewFile(uintptr(pair[0]), "channel")
				defer socket.Close()
				r.startSink(os.NewFile(uintptr(pair[1]), "channel"))
				in := bufio.NewReaderSize(socket, 64<<10)
				must(in.ReadSlice('\n')) // it is ready
				task, reply := `{"op":"task","id":1,"data":`+data.json+"}\n", `{"op":"reply","id":1,"data":`+data.json+"}\n"
				return timeEach(tasks, func() {
					must(socket.WriteString(task))
					verify("the answer", must(in.ReadString('\n')), reply)
				})
			}},
		)
		r.report("`Hub.Task` of "+data.name+", median", seconds, all.of("median"), noTarget)
	}
}

// startSink hands the socket over to a raw worker.
func (r *rig) startSink(socket *os.File) {
	defer socket.Close()
	command := r.rawWorker().as("sink")
	cmd := exec.Command(command[0], command[1:]...)
	cmd.ExtraFiles = []*os.File{socket}
	r.start(cmd)
}

func runsInSet(r *rig, n int) {
	var done atomic.Int64
	runs := size(r, manyJobs, 1000)
	measure := func(run func(i int)) sample {
		done.Store(0)
		took := timed(func() {
			for i := range runs {
				run(i % n)
			}
		})
		verify("the number of runs", int(done.Load()), runs)
		return sample{"run": took / float64(runs)}
	}
	all := r.race(3,
		contender{ours, func() sample {
			timers := must(scheduler.New(scheduler.Options{}))
			defer timers.Close()
			set := jobs.NewSet(jobs.Options{Scheduler: timers})
			defer set.Shutdown()
			defs := make([]*jobs.Definition, n)
			for i := range defs {
				defs[i] = &jobs.Definition{
					Name: fmt.Sprint("report-", i), Schedule: must(scheduler.ParseCron(distantCron(i), time.UTC)),
					Action: jobs.ActionFunc(func(context.Context, jobs.Run) (jobs.Result, error) {
						done.Add(1)
						return jobs.Result{}, nil
					}),
				}
			}
			set.Apply(defs)
			return measure(func(i int) { must(set.Run(defs[i].Name, jobs.Request{})).Wait() })
		}},
		contender{"a goroutine", func() sample {
			ended := make(chan int64)
			return measure(func(int) {
				go func() { ended <- done.Add(1) }()
				<-ended
			})
		}},
	)
	r.report("`Set.Run` to the run's end, among "+count(n)+" jobs", seconds, all.of("run"), noTarget)
}

func (r *rig) openPool(url string) *pool.Pool {
	p := must(pool.Open(pool.Config{Name: "source", URL: url}))
	r.cleanup(func() { p.Close() })
	return p
}

func poolQueries(r *rig) {
	compare := func(s server, direct func(rows int) contender, fetch func(rows int) int) {
		for _, rows := range resultSizes {
			all := r.race(3, r.fetcher(ours, rows, func() int { return fetch(rows) }), direct(rows))
			r.report(fmt.Sprintf("%s from %s, median", plural(rows, "row"), s.flavor), seconds, all.of("median"), noTarget)
		}
	}
	for _, database := range []product{mariaDB, postgres, sqlite} {
		check(r.scoped(func() {
			t := r.startServer(database).newTable(mostRows)
			p := r.openPool(t.url())
			compare(t.server, t.directQuery, func(rows int) int {
				var sum tally
				must(p.Query(r.ctx, pool.Statement{SQL: t.firstRowsQuery(), Args: []any{int64(rows)}}, func(row pool.Row) error {
					sum = sum.plus(tally{1, int(row.Values[0].Int()), len(row.Values[3].String())})
					return nil
				}))
				return sum.rows
			})
		}))
	}
	c := r.startCache()
	p := r.openPool(c.url())
	compare(c.server, c.directRange, func(rows int) int {
		return len(must(p.Redis(r.ctx, []any{"LRANGE", "list", int64(0), int64(rows - 1)}))[0].([]any))
	})
}

func purgeByLibrary(r *rig, rows int) {
	s := r.startServer(sqlite)
	all := r.race(1, s.purge(ours, rows, func(t table) func() {
		ledger := must(batches.OpenLedger(r.ctx, filepath.Join(r.tempDir(), "batches.db")))
		r.cleanup(func() { _ = ledger.Close() })
		b := batches.Batch{Name: "purge", Source: r.openPool(t.url()), Ledger: ledger,
			Tables: []batches.Table{{Name: "events", Where: matching}}, SQL: []string{deleteChunk}}
		return func() { must(b.Run(r.ctx, batches.Once)) }
	}), s.oneDelete(rows))
	r.report("`Batch.Run` purges "+s.shape.describe(rows)+" in SQLite", seconds, all.of("time"), noTarget)
}
