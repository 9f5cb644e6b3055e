package e2e

import (
	"net"
	"os/user"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func docsCrontab(t *testing.T, blocks []string) {
	me := testkit.Must(user.Current())
	s := daemontest.NewSite(t, "")
	docsStandIn(s, "bin/crontab", "cat jobs")
	s.Write("jobs", blocks[1])
	docsRun(s, blocks[0], "is valid: 1 job")
	if got, want := s.Read(daemontest.ConfigName), docsAdapt(t, blocks[2], "/home/deploy", me.HomeDir, "deploy", me.Username); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func docsSupervisord(t *testing.T, blocks []string) {
	s := daemontest.NewSite(t, "")
	s.Env = []string{"DB_PASSWORD=secret"}
	docsStandIn(s, "bin/php", `echo "$* $DB_PASSWORD"`)
	s.Write("supervisord.conf", docsAdapt(t, blocks[1], "/srv/app", s.Dir))
	docsRun(s, docsAdapt(t, blocks[0], "/etc/supervisor/", ""), "is valid")
	if got, want := s.Read(daemontest.ConfigName), docsAdapt(t, blocks[2], "/srv/app", s.Dir); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	s.Serve().Await("output", "line=artisan queue:work --name=w03 secret")
}

const docsRecipeUser = `"www-data"`

func docsLaravel(t *testing.T, blocks []string) {
	s := daemontest.NewSite(t, "")
	s.Write(daemontest.ConfigName, docsAdapt(t, blocks[0], "/srv/app", s.Dir, docsRecipeUser, `"`+testkit.Must(user.Current()).Uid+`"`))
	docsStandIn(s, "bin/php", `echo "$2 in $(basename "$(pwd -P)")"; [ "$2" != queue:work ] || exec sleep 1000`)
	docsRun(s, "mkdir -p releases/1 releases/2; ln -s releases/1 current", "")
	d := s.Serve()
	d.AwaitN(4, "output", "line=queue:work in 1")

	s.Env = append(s.Env, "release="+s.Path("releases/2"))
	docsRun(s, docsAdapt(t, blocks[1], "/srv/app", s.Dir), "migrate")
	d.AwaitN(4, "output", "line=queue:work in 2")
	docsRun(s, "scheduld run schedule", "schedule:run in 2")
}

func docsDjango(t *testing.T, blocks []string) {
	socket := testkit.Must(net.Listen("tcp", "127.0.0.1:0")) // for the probe, in place of gunicorn's
	defer socket.Close()
	s := daemontest.NewSite(t, "")
	s.Write(daemontest.ConfigName, docsAdapt(t, blocks[0],
		"/srv/site", s.Dir, docsRecipeUser, `"`+testkit.Must(user.Current()).Uid+`"`, "127.0.0.1:8000", socket.Addr().String()))
	s.Write(".env", "PYTHONUNBUFFERED=1")
	docsStandIn(s, ".venv/bin/python", `echo "$2" >>steps`)
	docsStandIn(s, ".venv/bin/celery", `echo celery >>steps; exec sleep 1000`)
	docsStandIn(s, ".venv/bin/gunicorn", `trap 'echo HUP' HUP; echo listening; while sleep 0.1; do :; done`)
	d := s.Serve()
	d.Await("output", "line=listening")
	testkit.Eventually(t, "celery", func() bool { return strings.Contains(s.Read("steps"), "celery") })

	docsRun(s, blocks[1], "")
	d.Await("output", "process=web", "line=HUP")
	testkit.Eventually(t, "a migration before each start of celery", func() bool {
		return slices.Equal(strings.Fields(s.Read("steps")), []string{"migrate", "celery", "migrate", "celery"})
	})
}
