package e2e

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/dbtest"
	"github.com/scheduld/scheduld/internal/testkit"
)

var newFixture = flag.String("new-fixture", "", "store what this version writes as testdata/state/NAME; never replace one that was released")

// stored is the configuration of each fixture. Its pool has one address wherever the folder is.
const stored = `
remind_after = "36500d"
pool.db.url = "sqlite:/proc/self/cwd/data.db"
job.page   = { command = 'printf "%s\n" "$SCHEDULD_EVENT" >> pages' }
job.broken = { command = "echo the cause; test -e fixed", on_failure = "page" }
job.held   = { every = "100ms", command = "true" }
job.once   = { at = 2020-01-01T00:00:00Z, catch_up = true, command = "true" }
job.cut    = { command = "sleep 300" }
`

// leaveWorkUnfinished leaves a pause, a failure that has been told, a run and half a batch, and kills the daemon.
func leaveWorkUnfinished(s *daemontest.Site) {
	d := s.Serve()
	d.Run("pause", "held", "-m", "for the fixture")
	d.Expect(1, "run", "broken")
	d.Await("job.finished", "job=page")
	d.Run("run", "cut", "--detach")
	d.Run("run", "bump", "--detach")
	d.AwaitN(2, "batch.progress")
	d.Kill()
}

// expectWorkToGoOn is what any later version must make of that.
func expectWorkToGoOn(t *testing.T, s *daemontest.Site, db *dbtest.DB) {
	before := bumped(db)
	d := s.Serve()
	d.Await("job.skipped", "job=held", "reason~for the fixture")
	if failed := storedRuns(s, "broken"); len(failed) != 1 || failed[0].Output != "the cause\n" || *failed[0].ExitCode != 1 {
		t.Errorf("got %+v", failed)
	}
	testkit.Eventually(t, "the open run to be closed", func() bool { return len(storedRuns(s, "cut", "--status", "interrupted")) == 1 })
	s.Write("fixed", "")
	d.Run("run", "broken")
	expectPages(s, "recovered job.finished")

	d.Run("throttle", "bump", "0")
	d.Run("run", "bump")
	if expectEachBumped(t, db, 1); before == 0 || before == bumped(db) || len(d.Events("job.started", "job=once"))+len(d.Events("", "event~store.")) > 0 {
		t.Errorf("%d rows had been done; the log:\n%s", before, d.Log())
	}
}

func TestStateFoldersOfEarlierVersionsOpenWhole(t *testing.T) {
	t.Parallel()
	newSite := func(t *testing.T) *daemontest.Site {
		return daemontest.NewSite(t, stored+increment("max_rate = 100\nchunk_size = 10"))
	}
	if *newFixture != "" {
		s := newSite(t)
		counters(dbtest.Attach(t, "sqlite:"+s.Path("data.db")), 1000)
		leaveWorkUnfinished(s)
		for _, file := range []string{"data.db", "state/state.db", "state/history.db", "state/batches.db"} {
			target := filepath.Join("testdata/state", *newFixture, file)
			_ = os.MkdirAll(filepath.Dir(target), 0o755)
			dbtest.Attach(t, "sqlite:"+s.Path(file)).Exec("VACUUM INTO '" + testkit.Must(filepath.Abs(target)) + "'")
		}
	}
	for _, fixture := range testkit.Must(filepath.Glob("testdata/state/*")) {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			s := newSite(t)
			if err := os.CopyFS(s.Dir, os.DirFS(fixture)); err != nil {
				t.Fatal(err)
			}
			expectWorkToGoOn(t, s, dbtest.Attach(t, "sqlite:"+s.Path("data.db")))
		})
	}
}

func TestClusterTablesOfEarlierVersionsOpenWhole(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, []dbtest.Flavor{dbtest.MariaDB, dbtest.Postgres}, func(t *testing.T, db *dbtest.DB) {
		newSite := func(t *testing.T, db *dbtest.DB) *daemontest.Site {
			config := strings.Replace(stored, "sqlite:/proc/self/cwd/data.db", db.URL, 1)
			return daemontest.NewSite(t, `cluster = { pool = "db", node = "a" }`+config+increment("max_rate = 100\nchunk_size = 10"))
		}
		if *newFixture != "" {
			counters(db, 400)
			leaveWorkUnfinished(newSite(t, db))
			path := filepath.Join("testdata/cluster", *newFixture+"-"+string(db.Flavor)+".sql")
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, dump(db), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		for _, fixture := range testkit.Must(filepath.Glob("testdata/cluster/*-" + string(db.Flavor) + ".sql")) {
			t.Run(filepath.Base(fixture), func(t *testing.T) {
				db := db.Database(t)
				db.Exec(strings.Split(strings.TrimSuffix(string(testkit.Must(os.ReadFile(fixture))), ";\n"), ";\n")...)
				db.Exec("UPDATE scheduld_nodes SET expires = 0")
				expectWorkToGoOn(t, newSite(t, db), db)
			})
		}
	})
}

var notStatements = regexp.MustCompile(`(?m)^(--|/\*|\\|SET |SELECT pg_catalog|$).*\n`)

func dump(db *dbtest.DB) []byte {
	cmd := exec.Command("pg_dump", "--no-owner", "--no-acl", "--rows-per-insert=1000", db.URL)
	if db.Flavor == dbtest.MariaDB {
		cmd = exec.Command("mariadb-dump", "--no-defaults", "--compact", "--user=root", "--socket="+db.Socket(), db.Name)
	}
	return notStatements.ReplaceAll(testkit.Must(cmd.Output()), nil)
}
