package e2e

import (
	"os"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestExampleConfigurationRunsAsItIs(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, string(testkit.Must(os.ReadFile("../config.example.toml"))))
	s.Env = []string{"TMPDIR=" + s.Dir}
	d := s.Serve()
	for _, job := range d.Status().Jobs {
		d.Await("job.finished", "job="+job.Name, "status=ok")
	}
	d.Await("output", "process=greeter", `line~"name":"world"`)
	d.Await("job.finished", "job=purge", "rows=7000")
	d.Stop()
	if trouble := d.Events("", "level=error"); len(trouble) > 0 {
		t.Errorf("the log has errors: %v", trouble)
	}
}
