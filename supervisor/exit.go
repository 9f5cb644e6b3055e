package supervisor

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// An Exit is how a process ended: by Signal, or else with Code.
type Exit struct {
	Code   int
	Signal syscall.Signal
}

func exitOf(status unix.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Signal: status.Signal()}
	}
	return Exit{Code: status.ExitStatus()}
}

// Success reports whether the process exited with code 0.
func (e Exit) Success() bool { return e == Exit{} }

func (e Exit) String() string {
	if e.Signal != 0 {
		return "killed by " + SignalName(e.Signal)
	}
	return "exit code " + strconv.Itoa(e.Code)
}

// SignalName returns a name such as "TERM", or the number of a signal that has none.
func SignalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return strings.TrimPrefix(name, "SIG")
	}
	return strconv.Itoa(int(sig))
}

// ParseSignal accepts "TERM", "sigterm" and "15" alike.
func ParseSignal(name string) (syscall.Signal, error) {
	const lastSignal = 64
	if n, err := strconv.Atoi(name); err == nil && n > 0 && n <= lastSignal {
		return syscall.Signal(n), nil
	}
	if sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")); sig != 0 {
		return sig, nil
	}
	return 0, fmt.Errorf("unknown signal %q: use a name such as TERM, INT, QUIT, HUP or USR1", name)
}
