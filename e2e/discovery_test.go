package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
)

func TestCommandsReachTheDaemonByAnyPathOfItsFile(t *testing.T) {
	t.Parallel()
	const link, first, second = "current/scheduld.toml", "releases/1/scheduld.toml", "releases/2/scheduld.toml"
	for name, c := range map[string]struct{ served, other string }{
		"served through the link": {link, first},
		"served by its real path": {first, link},
	} {
		t.Run(name, func(t *testing.T) {
			s := daemontest.NewSite(t, "")
			s.Env = []string{"SCHEDULD_STATE_DIR=", "XDG_STATE_HOME=" + s.Path("xdg")}
			deploy := func(release string) {
				s.Write(release+"/scheduld.toml", `job.a = { command = "true" }`)
				_ = os.Remove(s.Path("current"))
				if err := os.Symlink(release, s.Path("current")); err != nil {
					t.Fatal(err)
				}
			}
			deploy("releases/1")
			d := s.Launch(s.Command("serve", "-c", c.served))
			d.Await("daemon.ready")
			paths := []string{c.other}
			if r := s.Expect(1, "serve", "-c", c.other); !strings.Contains(r.Stderr, "in use by another scheduld") {
				t.Errorf("stderr of a second daemon = %q", r.Stderr)
			}
			if c.served == link {
				deploy("releases/2")
				paths = append(paths, link, second)
			}
			for i, path := range paths {
				s.Run("run", "a", "-c", path)
				d.AwaitN(i+1, "job.finished", "job=a")
			}
			s.Expect(3, "status", "-c", daemontest.ConfigName)
		})
	}
}
