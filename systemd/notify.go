// Package systemd tells the service manager of a daemon's readiness, reloads,
// status and health. scheduld.service, beside it, is the unit that expects these.
package systemd

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// A Notifier sends notices. Outside systemd, its methods do nothing.
type Notifier struct {
	socket   string
	watchdog time.Duration
}

// FromEnvironment returns the notifier that the service manager asked for.
func FromEnvironment() Notifier {
	watchdog, _ := daemon.SdWatchdogEnabled(false) // a malformed interval turns it off
	return Notifier{socket: os.Getenv("NOTIFY_SOCKET"), watchdog: watchdog}
}

// Ready ends the start, and every reload, whether that was applied or not.
func (n Notifier) Ready(status string) { n.send(daemon.SdNotifyReady, statusField(status)) }

// Reloading begins a reload.
func (n Notifier) Reloading() { n.send(daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec()) }

// Status sets the line that systemctl status shows.
func (n Notifier) Status(status string) { n.send(statusField(status)) }

// Stopping begins a shutdown that may take that long.
func (n Notifier) Stopping(needs time.Duration) {
	n.send(daemon.SdNotifyStopping, statusField("Stopping"), fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", needs.Microseconds()))
}

// Watchdog feeds the watchdog each time that check passes, until ctx ends.
func (n Notifier) Watchdog(ctx context.Context, check func(context.Context) error) {
	if n.watchdog == 0 {
		<-ctx.Done()
		return
	}
	interval := n.watchdog / 3
	for ticks := time.Tick(interval); ; {
		limited, cancel := context.WithTimeout(ctx, interval)
		if check(limited) == nil {
			n.send(daemon.SdNotifyWatchdog)
		}
		cancel()
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func statusField(status string) string {
	return fmt.Sprintf("STATUS=%.1000s", strings.ReplaceAll(status, "\n", "; "))
}

// send differs from daemon.SdNotify in giving up on a manager that does not read.
func (n Notifier) send(fields ...string) {
	if n.socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", n.socket)
	if err != nil {
		return // there is nobody to tell
	}
	defer conn.Close()
	_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte(strings.Join(fields, "\n")))
}

// ChildEnv returns env without the variables that systemd meant for the main process alone.
func ChildEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(mainOnly, name)
	})
}

var mainOnly = []string{"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}
