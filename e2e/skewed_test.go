package e2e

import (
	"math"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/master"
	"github.com/scheduld/scheduld/internal/testkit"
)

// With this argument and a duration, the test binary is a daemon whose wall clock is off by that much.
const skewedArgument = "be-a-skewed-daemon"

func init() {
	if len(os.Args) != 3 || os.Args[1] != skewedArgument {
		return
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, master.Signals...)
	daemon := testkit.Must(master.Open(master.Options{
		Config: testkit.Must(config.Load(os.Getenv("SCHEDULD_CONFIG"))), StateDir: os.Getenv("SCHEDULD_STATE_DIR"),
		Wall: &skewedClock{skew: testkit.Must(time.ParseDuration(os.Args[2]))},
	}))
	if daemon.Run(signals) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

type skewedClock struct {
	skew    time.Duration
	alarm   *time.Timer
	ringing sync.Mutex
}

func (c *skewedClock) Now() int64   { return time.Now().Add(c.skew).UnixNano() }
func (c *skewedClock) Arm(at int64) { c.alarm.Reset(time.Duration(at - c.Now())) }
func (c *skewedClock) Close()       { c.alarm.Stop() }

func (c *skewedClock) Start(ring func()) {
	c.alarm = time.AfterFunc(math.MaxInt64, func() {
		c.ringing.Lock()
		defer c.ringing.Unlock()
		ring()
	})
}
