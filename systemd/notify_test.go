package systemd

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/testkit"
)

func listen(t *testing.T) (next func() string) {
	path := filepath.Join(testkit.ShortTempDir(t), "notify")
	conn := testkit.Must(net.ListenPacket("unixgram", path))
	t.Cleanup(func() { conn.Close() })
	t.Setenv("NOTIFY_SOCKET", path)
	return func() string {
		buf := make([]byte, 4096)
		_ = conn.SetReadDeadline(time.Now().Add(testkit.Patience))
		n, _, err := conn.ReadFrom(buf)
		if err != nil {
			t.Fatal(err)
		}
		return string(buf[:n])
	}
}

func TestNotices(t *testing.T) {
	next := listen(t)
	n := FromEnvironment()
	n.Reloading()
	n.Ready("rejected:\nMAINPID=1")
	n.Stopping(90 * time.Second)
	for _, want := range []string{
		`RELOADING=1\nMONOTONIC_USEC=\d+\n?`,
		`READY=1\nSTATUS=rejected:; MAINPID=1`,
		`STOPPING=1\nSTATUS=Stopping\nEXTEND_TIMEOUT_USEC=90000000`,
	} {
		if got := next(); !regexp.MustCompile("^" + want + "$").MatchString(got) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWatchdogIsFedOnlyWhileHealthy(t *testing.T) {
	next := listen(t)
	t.Setenv("WATCHDOG_USEC", "3000")
	n := FromEnvironment()
	ctx, cancel := context.WithCancel(t.Context())
	checks := 0
	n.Watchdog(ctx, func(context.Context) error {
		if checks++; checks == 10 {
			cancel()
		}
		if checks <= 2 {
			return nil
		}
		return errors.New("timers do not fire")
	})
	n.Status("end")
	if got, want := []string{next(), next(), next()}, []string{"WATCHDOG=1", "WATCHDOG=1", "STATUS=end"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestChildEnv(t *testing.T) {
	got := ChildEnv([]string{"NOTIFY_SOCKET=/x", "PATH=/bin", "WATCHDOG_USEC=1", "JOURNAL_STREAM=1:2"})
	if !slices.Equal(got, []string{"PATH=/bin"}) {
		t.Errorf("got %q", got)
	}
}

func TestUnitsVerify(t *testing.T) {
	analyze := testkit.Program(t, "systemd-analyze", "systemd")
	for _, name := range testkit.Must(filepath.Glob("*.service")) {
		// verify wants the program to exist.
		unit := strings.ReplaceAll(string(testkit.Must(os.ReadFile(name))), "/usr/bin/scheduld", "/bin/true")
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(unit), 0o644); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command(analyze, "verify", "--man=no", path).CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}
