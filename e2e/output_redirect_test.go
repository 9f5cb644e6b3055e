package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
)

func TestOutputRedirectStderrPreservesLineOrder(t *testing.T) {
	t.Parallel()
	const pairCount = 500
	keys := fmt.Sprintf("redirect_stderr = true\ncommand = 'for i in $(seq %d); do echo out $i; echo err $i >&2; done'\n", pairCount)
	d := daemontest.Serve(t, "[job.j]\n"+keys+"[process.p]\nrestart = 'never'\nlog_file = 'p.log'\n"+keys)
	var expected strings.Builder
	for i := range pairCount {
		fmt.Fprintf(&expected, "out %d\nerr %[1]d\n", i+1)
	}
	if stdout := d.Run("run", "j"); stdout != expected.String() {
		t.Errorf("stdout of run is %.200q", stdout)
	}
	d.ExpectNone("output", "stream=stderr")
	d.AwaitStates("p", "finished")
	if content := d.Read("p.log"); content != expected.String() {
		t.Errorf("log_file contains %.200q", content)
	}
}
