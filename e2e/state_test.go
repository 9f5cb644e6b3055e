package e2e

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/history"
	"github.com/scheduld/scheduld/internal/testkit"
)

func storedRuns(s *daemontest.Site, args ...string) (runs []history.Run) {
	s.T.Helper()
	s.RunJSON(&runs, append([]string{"history"}, args...)...)
	return runs
}

func openStateFile(s *daemontest.Site, name string) *sql.DB {
	db := testkit.Must(sql.Open("sqlite", "file:"+filepath.Join(s.StateDir(), name)+"?_pragma=busy_timeout(10000)"))
	db.SetMaxOpenConns(1)
	s.T.Cleanup(func() { db.Close() })
	return db
}

func TestHistoryHasEachRunAndTheEndOfItsOutput(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
job.good = { command = "true", quiet = true }
job.bad  = { command = "seq 10000; echo the end >&2; exit 3" }`)
	d.Run("run", "good")
	d.Expect(1, "run", "bad")
	logged := d.Await("job.finished", "job=bad")
	check := func() {
		runs := storedRuns(d.Site)
		if len(runs) != 2 || runs[1].Job != "good" || runs[1].Trigger != "manual" {
			t.Fatalf("got %+v", runs)
		}
		if bad := runs[0]; bad.Run != logged.Text("run") || !bad.Slot.Equal(logged.Time("slot")) || bad.DurationMS != logged["duration_ms"] || *bad.ExitCode != 3 {
			t.Errorf("stored %+v, logged %v", bad, logged)
		}
		if got := d.Run("history", "bad", runs[0].Run); !strings.Contains(got, "| the end\n") {
			t.Errorf("got %s", got)
		}
		if n, m := len(storedRuns(d.Site, "--failed", "--since", "1h")), len(storedRuns(d.Site, "--until", "1h")); n != 1 || m != 0 {
			t.Errorf("%d recent failures and %d old runs", n, m)
		}
	}
	check()
	d.Expect(2, "history", "bda")
	d.Stop()
	check()

	d.Serve()
	testkit.Eventually(t, "status to know the earlier run", func() bool { return d.Status("bad").Jobs[0].State == "failing" })
}

func TestARunCutOffByARestartIsInterruptedAndBlocksNothing(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		d := daemontest.Serve(t, `job.long = { every = "200ms", command = "sleep 50", stop_timeout = "100ms" }`)
		old := d.Await("job.started").Text("run")
		d.Await("job.skipped", "reason~"+old)
		if active := d.Status().Jobs[0].Running; len(storedRuns(d.Site)) > 0 || active[0].Run != old {
			t.Errorf("status shows %v, and skips name %s", active, old)
		}
		testkit.Eventually(t, "status to tell of the skips", func() bool { return strings.Contains(d.Run("status"), "slots are being skipped") })
		d.Signal(sig)
		d.Wait()

		d.Serve().Await("job.started")
		if runs := storedRuns(d.Site); len(runs) != 1 || runs[0].Run != old || runs[0].Status != "interrupted" {
			t.Errorf("after %v: %+v", sig, runs)
		}
	}
}

func TestAPauseSurvivesACrashAndALostHistory(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.tick = { every = "50ms", command = "true" }`)
	d.Run("pause", "tick")
	d.Kill()
	for _, path := range testkit.Must(filepath.Glob(history.Path(d.StateDir()) + "*")) {
		os.Remove(path)
	}
	d = d.Serve()
	if d.AwaitN(2, "job.skipped", "reason~paused by "); len(d.Events("job.started")) > 0 {
		t.Error("it ran")
	}
	d.Run("resume", "tick")
	d.Await("job.finished")
}

func TestCatchUpRunsAMissedSlotOnce(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, "")
	var at time.Time
	// The first daemon has to be gone before the slot, however slow the machine is.
	for lead := time.Second; !time.Now().Before(at); lead *= 2 {
		at = time.Now().Add(lead)
		s.Write(daemontest.ConfigName, fmt.Sprintf(`
job.caught = { at = %[1]s, command = "true", catch_up = true }
job.lost   = { at = %[1]s, command = "true" }
job.clock  = { every = "100ms", command = "true" }`, at.Format(time.RFC3339Nano)))
		if s.Serve().Stop(); time.Now().Before(at) {
			break
		}
		at = time.Time{}
		os.RemoveAll(s.StateDir())
	}
	testkit.Eventually(t, "the slot to pass", func() bool { return time.Now().After(at) })

	d := s.Serve()
	if slot := d.Await("job.started", "job=caught").Time("slot"); !slot.Equal(at) {
		t.Errorf("the slot is %v, want %v", slot, at)
	}
	d.Kill()
	again := s.Serve()
	again.AwaitN(2, "job.finished", "job=clock")
	if extra := append(again.Events("job.started", "job=caught"), d.Events("job.started", "job=lost")...); len(extra) > 0 {
		t.Errorf("got %v", extra)
	}
}

func TestAClockSetBackWhileDownRepeatsNoCronSlot(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.each = { cron = "* * * * * *", command = "true" }`)
	ran := d.Await("job.started").Time("slot")
	d.Kill()

	// Moving the stored slot ahead is the same as moving the clock back.
	var stored int64
	db := openStateFile(d.Site, "state.db")
	if err := db.QueryRow(`UPDATE marks SET at = at + 4e9 WHERE kind = 'slot' RETURNING at`).Scan(&stored); err != nil || stored < ran.UnixNano()+4e9 {
		t.Fatalf("the slot %v was not stored before it ran: %v", ran, err)
	}
	if next := d.Serve().Await("job.started").Time("slot"); next.UnixNano() <= stored {
		t.Errorf("%v fired again", next)
	}
}

const cronEachSecond = `
job.each = { cron = "* * * * * *", command = "true" }
process.up = { command = "sleep 300" }`

func TestDamagedFilesAreKeptAndWorkGoesOn(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, cronEachSecond)
	garbage := strings.Repeat("not a database ", 1000)
	s.Write("state/history.db", garbage)
	s.Write("state/state.db", garbage)
	d := s.Serve()
	d.AwaitN(2, "store.damaged")
	testkit.Eventually(t, "a stored run", func() bool { return len(storedRuns(s)) > 0 })
	kept := testkit.Must(filepath.Glob(s.StateDir() + "/*.damaged-*Z"))
	if len(kept) != 2 || string(testkit.Must(os.ReadFile(kept[0]))) != garbage {
		t.Errorf("kept %v", kept)
	}
}

func TestLockedFilesAreReportedAndLoseNothing(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, cronEachSecond)
	d.Await("job.finished")
	storedRuns(d.Site)
	files := []*sql.DB{openStateFile(d.Site, "history.db"), openStateFile(d.Site, "state.db")}
	for _, db := range files {
		testkit.Must(db.Exec("BEGIN IMMEDIATE"))
	}
	d.Await("store.slow", "error~state.db")
	d.Await("store.failed", "error~history.db")
	if d.Run("why", "each"); len(d.Events("job.finished")) < 4 {
		t.Error("runs were held up")
	}
	for _, db := range files {
		testkit.Must(db.Exec("ROLLBACK"))
	}
	d.Await("store.recovered", "message~history.db")
	d.Stop()
	if stored, logged := len(storedRuns(d.Site, "-n", "1000")), len(d.Events("job.finished")); stored != logged {
		t.Errorf("%d of %d runs are stored", stored, logged)
	}
}

func TestAFullDiskIsReportedAndStopsNothing(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, cronEachSecond+"\njob.held = { every = '100ms', command = 'true' }")
	if err := errors.Join(os.Mkdir(s.StateDir(), 0o700), syscall.Mount("tmpfs", s.StateDir(), "tmpfs", 0, "size=2m")); err != nil {
		t.Skipf("cannot mount a small file system: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(s.StateDir(), syscall.MNT_DETACH) })
	d := s.Serve()
	d.Run("pause", "held")
	d.Stop()
	filler := filepath.Join(s.StateDir(), "filler")
	if err := os.WriteFile(filler, make([]byte, 3<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}

	d = s.Serve()
	d.Await("store.failed", "error~state.db")
	d.Await("store.failed", "error~history.db")
	d.AwaitN(2, "job.finished", "job=each", "status=ok")
	d.Run("restart", "up")
	if len(d.Events("job.started", "job=held")) > 0 {
		t.Error("the pause was forgotten")
	}
	os.Remove(filler)
	d.AwaitN(2, "store.recovered")
	if first := d.Await("job.finished").Text("run"); len(storedRuns(s, "each", first)) != 1 {
		t.Error("the runs from the full disk are lost")
	}
}

func overwrite(path string) error {
	// A file's time is coarse, and may still be that of the daemon's last write.
	return errors.Join(os.WriteFile(path, []byte(strings.Repeat("not a database ", 10_000)), 0o600), os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
}

func TestDamageBehindASoundFirstPageIsFoundAtTheStart(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.a = { command = "true" }`)
	storedRuns(d.Site)
	d.Stop()
	const page = 4096
	stored := d.Read("state/history.db")
	d.Write("state/history.db", stored[:page]+strings.Repeat("x", len(stored)-page))
	d = d.Serve()
	d.Await("store.damaged", "error~history.db")
	d.Await("store.recovered", "message~history.db")
	if d.Run("run", "a"); len(storedRuns(d.Site)) != 1 {
		t.Error("the run is not stored")
	}
}

func TestFilesLostUnderARunningDaemonAreReportedAndBegunAnew(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]struct {
		suffixes []string
		do       func(path string) error
	}{
		"all deleted":      {[]string{"", "-wal", "-shm"}, os.Remove},
		"database deleted": {[]string{""}, os.Remove},
		"log deleted":      {[]string{"-wal"}, os.Remove},
		"overwritten":      {[]string{"", "-wal"}, overwrite},
		"all emptied":      {[]string{"-shm", "-wal", ""}, func(path string) error { return os.Truncate(path, 0) }},
	} {
		t.Run(name, func(t *testing.T) {
			d := daemontest.Serve(t, "job.held = { command = 'true' }\njob.once = { command = 'true' }")
			d.Run("pause", "held")
			d.Run("run", "once")
			storedRuns(d.Site)
			for _, file := range []string{"state.db", "history.db"} {
				for _, suffix := range harm.suffixes {
					if err := harm.do(filepath.Join(d.StateDir(), file+suffix)); err != nil {
						t.Fatal(err)
					}
				}
			}
			d.Run("run", "once")
			d.Try("pause", "once") // it may say that this is not stored yet
			d.Await("store.recovered", "message~state.db")
			d.Await("store.recovered", "message~history.db")
			storedRuns(d.Site) // it returns once they are written
			d.Kill()

			last := d.AwaitN(2, "job.started")[1].Text("run")
			d = d.Serve()
			if jobs := d.Status().Jobs; jobs[0].Paused == "" || jobs[1].Paused == "" {
				t.Errorf("a pause is lost: %+v", jobs)
			}
			if runs := storedRuns(d.Site); len(runs) == 0 || runs[0].Run != last {
				t.Errorf("the run %s is not in %+v", last, runs)
			}
		})
	}
}

func TestALockedHistoryStillShowsEveryRunAndCountsThoseItLoses(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.a = { command = "echo one" }`+"\n"+`job.b = { command = "echo two; false" }`)
	d.Run("run", "a")
	storedRuns(d.Site)
	testkit.Must(openStateFile(d.Site, "history.db").Exec("BEGIN IMMEDIATE"))
	d.Expect(1, "run", "b")
	d.Await("store.slow", "error~history.db")
	if runs := storedRuns(d.Site); len(runs) != 2 || runs[0].Output != "two\n" || runs[1].Output != "one\n" {
		t.Errorf("got %+v", runs)
	}
	if a, ok, failed := storedRuns(d.Site, "a"), storedRuns(d.Site, "--status", "ok"), storedRuns(d.Site, "--failed"); len(a) != 1 || len(ok) != 1 || len(failed) != 1 {
		t.Errorf("got %+v, %+v and %+v", a, ok, failed)
	}
	d.Stop()
	d.Await("history.dropped", "error~lacks 1 run,")
}

func TestStatusAndWhyTellOfAnOverdueJobAndARejectedReload(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `job.backup = { command = "true", expect_success_within = "100ms" }`)
	d.Await("job.overdue")
	d.Write(daemontest.ConfigName, "job.backup = { comand = 'true' }")
	d.Expect(2, "reload")
	if got := d.Run("status"); !strings.Contains(got, "FAILING: reload, backup\n") || !strings.Contains(got, "comand") || !strings.Contains(got, "overdue") {
		t.Errorf("got\n%s", got)
	}
	if got := d.Run("why", "backup"); !strings.Contains(got, "It is overdue") || !strings.Contains(got, "A reload was rejected") {
		t.Errorf("got\n%s", got)
	}
	d.Reload(`job.backup = { command = "true", expect_success_within = "1h" }`)
	if got := d.Run("status"); !strings.Contains(got, "nothing is failing") {
		t.Errorf("got\n%s", got)
	}
}
