package e2e

import (
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// systemdNotices plays the service manager. Its function skips to the next notice that matches, and returns the groups.
func systemdNotices(site *daemontest.Site) (await func(pattern string) []string) {
	socket := testkit.Must(net.ListenPacket("unixgram", site.Path("notify")))
	site.T.Cleanup(func() { socket.Close() })
	site.Env = append(site.Env, "NOTIFY_SOCKET="+site.Path("notify"))
	return func(pattern string) []string {
		site.T.Helper()
		_ = socket.SetReadDeadline(time.Now().Add(testkit.Patience))
		for buf := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(buf)
			if err != nil {
				site.T.Fatalf("no notice matched %s: %v", pattern, err)
			}
			if match := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(string(buf[:n])); match != nil {
				return match
			}
		}
	}
}

func TestSystemdHearsOfStartReloadsAndStop(t *testing.T) {
	t.Parallel()
	config := procService("db", "", `stop_timeout = "1h"`) + procService("app", "", `stop_timeout = "1h"`, "needs = ['db']")
	site := daemontest.NewSite(t, config)
	await := systemdNotices(site)
	d := site.Launch(site.Command("serve"))
	await(`^READY=1\nSTATUS=.*2 processes`)

	d.Reload(config + procClock)
	await(`^RELOADING=1\nMONOTONIC_USEC=\d+\n?$`)
	await(`^READY=1\nSTATUS=1 job.*generation 2`)

	d.Write(daemontest.ConfigName, "nonsense")
	d.Expect(2, "reload")
	await(`^RELOADING=1`)
	await(`^READY=1\nSTATUS=[^\n]*rejected[^\n]*$`)

	d.AwaitRunning("app", 1)
	d.Stop()
	asked := testkit.Must(strconv.ParseInt(await(`^STOPPING=1\n.*EXTEND_TIMEOUT_USEC=(\d+)`)[1], 10, 64))
	if asked < (2 * time.Hour).Microseconds() {
		t.Errorf("it asked for %d µs, to stop two processes in turn that have an hour each", asked)
	}
}

func TestSystemdWatchdogIsFedAndKeptFromChildren(t *testing.T) {
	t.Parallel()
	site := daemontest.NewSite(t, "[job.env]\ncommand = 'env'")
	await := systemdNotices(site)
	site.Env = append(site.Env, "WATCHDOG_USEC=300000", "JOURNAL_STREAM=1:1", "KEPT=1")
	d := site.Serve()
	for range 3 {
		await(`^WATCHDOG=1$`)
	}
	env := d.Run("run", "env")
	if regexp.MustCompile(`NOTIFY_SOCKET=|WATCHDOG_USEC=|JOURNAL_STREAM=`).MatchString(env) || !strings.Contains(env, "KEPT=1") {
		t.Error("a child has the variables of systemd, or lacks the others")
	}
}
