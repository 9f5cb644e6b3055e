package e2e

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// container leaves a read-only root with nothing but the static binary, its configuration and what a runtime mounts.
const container = `
mount --make-rprivate /
mount --bind root root
mount -t proc proc root/proc
mount -t tmpfs -o size=16m shm root/dev/shm
mount --bind /dev/null root/dev/null
mount -o remount,bind,ro root
exec env -i "$(command -v chroot)" root /scheduld serve`

func TestAsPID1OfABareReadOnlyContainer(t *testing.T) {
	t.Parallel()
	namespaces := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS}
	if probe := (&exec.Cmd{Path: "/bin/true", SysProcAttr: namespaces}); probe.Run() != nil {
		t.Skip("this user cannot make a PID namespace")
	}
	s := daemontest.NewSite(t, "")
	for _, name := range []string{"proc/.keep", "dev/shm/.keep", "dev/null"} {
		s.Write("root/"+name, "")
	}
	s.Write("root/etc/scheduld/scheduld.toml", `
timezone = "Asia/Kolkata"
job.ask     = { cron = "* * * * * *", command = ["/scheduld", "status", "ask", "--json"] }
process.own = { command = ["/scheduld", "logs", "-f", "-n", "0", "own/9"], start_time = "0s" }`)
	build := exec.Command("go", "build", "-o", s.Path("root/scheduld"), "../cmd/scheduld")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	testkit.Must(build.Output())

	cmd := exec.Command("sh", "-ec", container)
	cmd.Dir, cmd.SysProcAttr = s.Dir, namespaces
	d := s.Launch(cmd)
	d.Await("daemon.ready", "pid=1")
	d.Await("config.warning", "error~the state folder is in memory")
	d.Await("output", "job=ask", "line~+05:30")
	d.Signal(syscall.SIGHUP)
	d.Await("reload.applied")
	d.Stop()
	d.Await("process.exited", "process=own", "reason=shutting down")
}
