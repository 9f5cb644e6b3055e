package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

const module = "github.com/scheduld/scheduld"

func TestAnotherModuleUsesTheSchedulerAndBatches(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, "")
	s.Write("go.mod", fmt.Sprintf("module other\ngo 1.27.0\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, testkit.Must(filepath.Abs(".."))))
	s.Write("go.sum", string(testkit.Must(os.ReadFile("../go.sum"))))
	s.Write("main.go", string(testkit.Must(os.ReadFile("testdata/library/main.go"))))
	run := exec.Command("go", "run", "-mod=mod", ".")
	run.Dir = s.Dir
	if out, err := run.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "3 rows\n") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestPackagesKeepToTheirRooms(t *testing.T) {
	t.Parallel()
	daemon := []string{"internal/config", "internal/master"}
	for room, barred := range map[string][]string{
		"scheduler":   {"supervisor", "ipc", "jobs/pool"},
		"supervisor":  {"scheduler", "ipc", "jobs/pool"},
		"ipc":         {"scheduler", "supervisor", "jobs/pool"},
		"jobs/pool":   {"scheduler", "supervisor", "ipc"},
		"jobs":        {"jobs/batch"},
		"jobs/batch":  {"jobs"},
		"jobs/action": nil,
		"systemd":     nil,
	} {
		deps := string(testkit.Must(exec.Command("go", "list", "-deps", module+"/"+room).Output()))
		for _, other := range append(barred, daemon...) {
			if strings.Contains(deps, module+"/"+other+"\n") {
				t.Errorf("%s imports %s", room, other)
			}
		}
	}
}
