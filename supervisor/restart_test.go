package supervisor_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scheduld/scheduld/supervisor"
)

func TestRestartPolicy(t *testing.T) {
	const ms = time.Millisecond
	exit := func(code int, uptime time.Duration) supervisor.Ending {
		return supervisor.Ending{Exit: supervisor.Exit{Code: code}, Uptime: uptime}
	}
	always := supervisor.DefaultRestartPolicy()
	onFailure, never, limited := always, always, always
	onFailure.When, onFailure.OKExitCodes = supervisor.RestartOnFailure, []int{0, 2}
	never.When = supervisor.RestartNever
	limited.MaxRestarts = 2

	for name, c := range map[string]struct {
		policy   supervisor.RestartPolicy
		before   int
		ending   supervisor.Ending
		next     supervisor.Next
		delay    time.Duration
		failures int
		reason   string
	}{
		"the first restart is immediate": {always, 0, exit(1, 0), supervisor.StartAgain, 0, 1, "failed"},
		"the second waits":               {always, 1, exit(1, 0), supervisor.StartAgain, 100 * ms, 2, "crash loop"},
		"a slow crash is a loop too":     {always, 3, exit(1, 3*time.Second), supervisor.StartAgain, 400 * ms, 4, "4 failures"},
		"it never gives up":              {always, 5000, exit(1, 0), supervisor.StartAgain, 30 * time.Second, 5001, "crash loop"},
		"a minute of health forgives":    {always, 9, exit(1, time.Minute), supervisor.StartAgain, 0, 1, "failed"},
		"a clean exit is no failure":     {always, 3, exit(0, time.Second), supervisor.StartAgain, 0, 3, "cleanly"},
		"unless it comes at once":        {always, 1, exit(0, 999*ms), supervisor.StartAgain, 100 * ms, 2, "within 1s"},
		"a fault overrules a clean exit": {onFailure, 2, supervisor.Ending{Uptime: 5 * time.Second, Fault: "too big"}, supervisor.StartAgain, 200 * ms, 3, "too big"},
		"a signal is a failure":          {onFailure, 0, supervisor.Ending{Exit: supervisor.Exit{Signal: syscall.SIGTERM}}, supervisor.StartAgain, 0, 1, "failed"},
		"a listed code finishes":         {onFailure, 4, exit(2, 0), supervisor.Finished, 0, 0, "finished"},
		"a one-shot finishes":            {never, 0, exit(0, 0), supervisor.Finished, 0, 0, "finished"},
		"a one-shot fails":               {never, 0, exit(1, 0), supervisor.GiveUp, 0, 1, "never"},
		"below the limit":                {limited, 1, exit(1, 0), supervisor.StartAgain, 100 * ms, 2, "crash loop"},
		"at the limit":                   {limited, 2, exit(1, 0), supervisor.GiveUp, 0, 3, "max_restarts = 2"},
	} {
		v := c.policy.Decide(c.before, c.ending)
		if v.Next != c.next || v.Delay != c.delay || v.Failures != c.failures || !strings.Contains(v.Reason, c.reason) {
			t.Errorf("%s: got %+v", name, v)
		}
	}
}
