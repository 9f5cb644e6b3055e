package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/scheduld/scheduld/internal/testkit"
)

func TestATreeWithAZombieIsNotEmpty(t *testing.T) {
	cmd := exec.Command("true")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	deserted := &cgroup{path: t.TempDir()}
	if err := errors.Join(os.WriteFile(deserted.path+"/cgroup.events", []byte("populated 0\n"), 0o600), cmd.Start()); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "a zombie", func() bool { return !testkit.Alive(cmd.Process.Pid) })
	if unadopted := (&tree{group: cmd.Process.Pid, cgroup: deserted}); !unadopted.checkEmpty() {
		t.Error("it waits for a zombie that nobody may reap")
	}
	tree := &tree{group: cmd.Process.Pid, cgroup: deserted, reaped: true}
	if tree.checkEmpty() {
		t.Error("it is empty while its pid still answers")
	}
	if err := cmd.Wait(); err != nil || !tree.checkEmpty() {
		t.Errorf("it is not empty once that is reaped: %v", err)
	}
}
