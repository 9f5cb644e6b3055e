package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestClientsRejectAHandlerWhoseBodyWouldNotRun(t *testing.T) {
	t.Parallel()
	clients := testkit.Must(filepath.Abs("../clients"))
	for name, c := range map[string]struct{ program, debianPackage, script string }{
		"python async":     {"python3", "python3", "import sys; sys.path.append('%s/python'); import scheduld\n@scheduld.connect().on_row\nasync def handle(row, task): pass"},
		"python generator": {"python3", "python3", "import sys; sys.path.append('%s/python'); import scheduld\n@scheduld.connect().on_message\ndef handle(message): yield"},
		"php generator":    {"php", "php-cli", "<?php require '%s/php/Scheduld.php'; Scheduld\\Worker::connect()->onRow(function () { yield; });"},
		"node generator":   {"node", "nodejs", "require('%s/node/scheduld.cjs').connect().onRow(async function* () {});"},
	} {
		t.Run(name, func(t *testing.T) {
			s := daemontest.NewSite(t, fmt.Sprintf(`process.w = { command = [%q, "script"], worker = true, restart = "never", env = { PYTHONDONTWRITEBYTECODE = "1" } }`,
				testkit.Program(t, c.program, c.debianPackage)))
			s.Write("script", fmt.Sprintf(c.script, clients))
			s.Serve().Await("output", "line~a handler must not be")
		})
	}
}
