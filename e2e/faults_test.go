package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
)

var (
	faultRounds = flag.Int("fault-rounds", 1, "how often the fault run goes through all its faults")
	faultSeed   = flag.Uint64("fault-seed", 1, "decides their order and their victims")
)

// ordeal is the work of a fault run. Its children leave their evidence in files, as the log is among the victims.
const ordeal = `
job.tick  = { every = "50ms", command = "echo $SCHEDULD_SLOT >> slots" }
job.cron  = { cron = "* * * * * *", catch_up = true, command = "echo cron $SCHEDULD_SLOT >> slots" }
job.task  = { every = "20ms", task = "workers", data = {}, timeout = "20s" }
job.query = { every = "100ms", pool = "db", sql = "SELECT 1", timeout = "1s" }
process.tree   = { command = "sleep 1000 & echo $$ $! >> pids; wait", count = 3, start_time = "0s", backoff_max = "200ms" }
process.chatty = { command = "while seq 500; do sleep 0.02; done", start_time = "0s", backoff_max = "200ms" }
`

// A victim is a daemon that faults befall.
type victim struct {
	*daemontest.Site
	t       *testing.T
	random  *rand.Rand
	db      *dbtest.DB
	config  string
	version int

	daemon     *exec.Cmd
	stderr     bytes.Buffer
	log        *os.File
	logReading sync.Mutex
	answering  sync.RWMutex
	smallDisk  bool
}

var faults = map[string]func(*victim){
	"a child is killed": func(v *victim) {
		instances := v.Status().Processes
		if pid := instances[v.random.IntN(len(instances))].PID; pid != 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	},
	"the master is killed": (*victim).killAndStart,
	"a good reload":        func(v *victim) { v.version++; v.writeConfig(); v.Run("reload") },
	"a bad reload": func(v *victim) {
		before := v.Status().Daemon.Generation
		v.Write(daemontest.ConfigName, v.config[:v.random.IntN(len(v.config))]+"\n[[")
		if v.Expect(2, "reload"); v.Status().Daemon.Generation != before {
			v.t.Error("it was applied")
		}
		v.writeConfig()
	},
	"stdout stalls": func(v *victim) {
		v.logReading.Lock()
		defer v.logReading.Unlock()
		v.awaitRuns("task", 100)
		v.awaitRuns("tick", 3)
		v.Run("restart", "chatty")
	},
	"stdout is closed": func(v *victim) {
		v.log.Close()
		v.awaitWork()
		v.killAndStart()
	},
	"the disk is full": func(v *victim) {
		if v.smallDisk {
			_ = os.WriteFile(v.Path("state/filler"), make([]byte, 64<<20), 0o600)
			v.awaitRuns("cron", 2)
			os.Remove(v.Path("state/filler"))
			// Until then a crash may repeat a slot that could not be stored. resume says whether all is.
			testkit.Eventually(v.t, "the state to be written", func() bool { return v.Try("resume", "cron").Code == 0 })
		}
	},
	"no descriptor is free": func(v *victim) {
		var usual unix.Rlimit
		pid := v.daemon.Process.Pid
		failures := v.Status("tick").Jobs[0].Failures
		client := v.keepConnection()
		if err := errors.Join(unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &usual), unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil)); err != nil {
			v.t.Fatal(err)
		}
		_ = v.daemon.Process.Signal(syscall.SIGHUP)
		testkit.Eventually(v.t, "starts to fail", func() bool { return client("tick").Failures > failures+5 })
		if err := unix.Prlimit(pid, unix.RLIMIT_NOFILE, &usual, nil); err != nil {
			v.t.Fatal(err)
		}
	},
	"the database vanishes": func(v *victim) {
		v.db.Stop()
		v.awaitRuns("tick", 5)
		if err := v.db.Resume(); err != nil {
			v.t.Fatal(err)
		}
	},
	"the database hangs": func(v *victim) {
		v.answering.Lock()
		defer v.answering.Unlock()
		failures := v.Status("query").Jobs[0].Failures
		v.awaitRuns("tick", 5)
		testkit.Eventually(v.t, "a query to time out", func() bool { return v.Status("query").Jobs[0].Failures > failures })
	},
}

// Run a long one with: go test ./e2e -run SeededFaults -fault-rounds 35 -fault-seed 7 -timeout 1h
func TestPromisesHoldThroughSeededFaults(t *testing.T) {
	t.Parallel()
	v := newVictim(t)
	for range *faultRounds {
		names := slices.Sorted(maps.Keys(faults))
		v.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			t.Log(time.Now().Format(time.TimeOnly), name)
			v.Try("run", "bump", "--detach") // it may be running already
			faults[name](v)
			v.awaitWork()
		}
	}

	v.Run("throttle", "bump", "0")
	for ended := false; !ended; {
		before := bumped(v.db)
		testkit.Eventually(t, "the pass to move on", func() bool {
			ended = v.Try("run", "bump").Code == 0
			return ended || bumped(v.db) > before
		})
	}
	expectEachBumped(t, v.db, 1)
	testkit.Eventually(t, "zombies to be reaped", func() bool {
		return !slices.ContainsFunc(childrenOf(v.daemon.Process.Pid), func(p procfs.Proc) bool { return !testkit.Alive(p.PID) })
	})
	if err := errors.Join(v.daemon.Process.Signal(syscall.SIGTERM), v.daemon.Wait()); err != nil {
		t.Errorf("%v\n%s", err, &v.stderr)
	}
	v.expectTreesGone()
	ran := map[string]int{}
	for slot := range strings.Lines(v.Read("slots")) {
		if ran[slot]++; ran[slot] == 2 {
			t.Error("this slot ran twice:", slot)
		}
	}
}

func newVictim(t *testing.T) *victim {
	v := &victim{Site: daemontest.NewSite(t, ""), t: t, random: rand.New(rand.NewPCG(*faultSeed, 0)), db: dbtest.New(t, dbtest.Postgres).Database(t)}
	counters(v.db, 20_000**faultRounds)
	proxy := dbtest.NewProxy(t, v.db.Server)
	proxy.CutAt("SELECT", func() dbtest.Cut {
		v.answering.RLock()
		defer v.answering.RUnlock()
		return dbtest.Pass
	})
	v.config = fmt.Sprintf("pool.db.url = %q", proxy.URL(v.db.Name)) + ordeal + increment("chunk_size = 100\nmax_rate = 300\n")
	v.writeConfig()
	if v.smallDisk = errors.Join(os.Mkdir(v.StateDir(), 0o700), syscall.Mount("tmpfs", v.StateDir(), "tmpfs", 0, "size=32m")) == nil; v.smallDisk {
		t.Cleanup(func() { _ = syscall.Unmount(v.StateDir(), syscall.MNT_DETACH) })
	}
	v.start()
	v.awaitWork()
	return v
}

func (v *victim) writeConfig() {
	v.Write(daemontest.ConfigName, v.config+puppetTable("workers", "count = 2", `backoff_max = "200ms"`, fmt.Sprintf("env.VERSION = %d", v.version)))
}

func (v *victim) start() {
	log, writeEnd, err := os.Pipe()
	if err != nil {
		v.t.Fatal(err)
	}
	defer writeEnd.Close()
	v.daemon, v.log = v.Command("serve"), log
	v.daemon.Stdout, v.daemon.Stderr = writeEnd, &v.stderr
	if err := v.daemon.Start(); err != nil {
		v.t.Fatal(err)
	}
	go func() {
		defer log.Close()
		for buf, err := make([]byte, 64<<10), error(nil); err == nil; {
			v.logReading.Lock()
			_, err = log.Read(buf)
			v.logReading.Unlock()
		}
	}()
	testkit.Eventually(v.t, "the daemon to answer", func() bool { return v.Try("status").Code == 0 })
}

func (v *victim) killAndStart() {
	_ = v.daemon.Process.Kill()
	if _ = v.daemon.Wait(); strings.Contains(v.stderr.String(), "goroutine ") {
		v.t.Fatalf("it had crashed or raced:\n%s", &v.stderr)
	}
	v.expectTreesGone()
	v.start()
}

func (v *victim) expectTreesGone() {
	for pid := range strings.FieldsSeq(v.Read("pids")) {
		testkit.Eventually(v.t, "pid "+pid+" to end", func() bool { return !testkit.Alive(atoi(pid)) })
	}
	v.Write("pids", "")
}

// keepConnection returns a way to ask for a job's status that needs no new descriptor in the daemon.
func (v *victim) keepConnection() func(job string) control.JobStatus {
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(v.StateDir(), control.SocketName))
	}}}
	v.t.Cleanup(client.CloseIdleConnections)
	ask := func(job string) control.JobStatus {
		response, err := client.Post("http://scheduld"+string(control.Status), "", strings.NewReader(`{"names":["`+job+`"]}`))
		if err != nil {
			v.t.Fatal(err)
		}
		defer response.Body.Close()
		var status control.StatusReply
		_ = json.Unmarshal(testkit.Must(io.ReadAll(response.Body)), &status)
		return status.Jobs[0]
	}
	ask("tick")
	return ask
}

func (v *victim) awaitRuns(job string, n int) {
	v.t.Helper()
	successes := func() int { status := v.Status(job).Jobs[0]; return status.Runs - status.Failures }
	n += successes()
	testkit.Eventually(v.t, job+" to succeed", func() bool { return successes() >= n })
}

// awaitWork waits until everything works again, with one copy of each tree.
func (v *victim) awaitWork() {
	v.t.Helper()
	for _, job := range []string{"tick", "task", "query"} {
		v.awaitRuns(job, 2)
	}
	testkit.Eventually(v.t, "every process to run once", func() bool {
		alive := slices.DeleteFunc(strings.Fields(v.Read("pids")), func(pid string) bool { return !testkit.Alive(atoi(pid)) })
		return len(alive) == 2*3 && !slices.ContainsFunc(v.Status().Processes, func(i control.InstanceStatus) bool { return i.State != process.Running })
	})
}
