package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

// pager is an alert that is slow enough for two to overlap.
const pager = `
on_failure = "page"
job.page = { command = 'sleep 0.05; printf "%s\n" "$SCHEDULD_EVENT" >> pages' }
`

// awaitPages waits for n alerts, and returns all so far.
func awaitPages(s *daemontest.Site, n int) (pages []daemontest.Event) {
	s.T.Helper()
	testkit.Eventually(s.T, "alerts", func() bool { return strings.Count(s.Read("pages"), "\n") >= n })
	for line := range strings.Lines(s.Read("pages")) {
		var page daemontest.Event
		if err := json.Unmarshal([]byte(line), &page); err != nil {
			s.T.Fatalf("%q: %v", line, err)
		}
		pages = append(pages, page)
	}
	return pages
}

func expectPages(s *daemontest.Site, want ...string) []daemontest.Event {
	s.T.Helper()
	pages := awaitPages(s, len(want))
	var got []string
	for _, page := range pages {
		got = append(got, page.Text("alert")+" "+page.Text("event"))
	}
	if !slices.Equal(got, want) {
		s.T.Fatalf("got the alerts %q, want %q", got, want)
	}
	return pages
}

func TestOneAlertWhenTroubleStartsAndOneWhenItEnds(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, pager+`job.sync = { every = "20ms", command = "echo the cause; test -e fixed" }`)
	d.AwaitN(10, "job.finished", "status=failed")
	page := expectPages(d.Site, "failing job.finished")[0]
	if page.Text("job") != "sync" || page.Int("exit_code") != 1 || page.Text("output") != "the cause\n" || !strings.Contains(page.Text("text"), "is failing: failed in") {
		t.Errorf("got %v", page)
	}

	d.Stop()
	d = d.Serve()
	d.AwaitN(3, "job.finished", "status=failed")
	d.Write("fixed", "")
	d.AwaitN(10, "job.finished", "job=sync", "status=ok")
	expectPages(d.Site, "failing job.finished", "recovered job.finished")
}

func TestRemindersAndAlertsAtOneInstant(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `remind_after = "1s"`+pager+`
job.a = { after = "0s", command = "false" }
job.b = { after = "0s", command = "false" }
job.mute = { after = "0s", command = "false", on_failure = "" }`)
	var got []string
	for _, page := range awaitPages(d.Site, 4)[:4] {
		got = append(got, page.Text("job")+" "+page.Text("alert"))
	}
	if slices.Sort(got); !slices.Equal(got, []string{"a failing", "a reminder", "b failing", "b reminder"}) {
		t.Errorf("got %q", got)
	}
}

func TestAlertsThatFailSetOffNoLoop(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
on_failure = "mail"
job.mail  = { command = "false", on_failure = "chat" }
job.chat  = { command = "false" }
job.first = { after = "0s", command = "false" }
job.clock = { every = "50ms", command = "true" }`)
	d.AwaitN(2, "job.finished", "job=mail")
	d.AwaitN(len(d.Events("job.finished", "job=clock"))+10, "job.finished", "job=clock")
	if mails, chats := len(d.Events("job.started", "job=mail")), len(d.Events("job.started", "job=chat")); mails != 2 || chats != 1 {
		t.Errorf("%d mails and %d chats, want one alert for each job in trouble", mails, chats)
	}
}

func TestOnSuccessAndAnOverdueJob(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, pager+`
job.backup = { command = "true", expect_success_within = "2s", on_success = "ping" }
job.ping   = { command = 'echo "$SCHEDULD_EVENT"' }`)
	if page := expectPages(d.Site, "failing job.overdue")[0]; !strings.Contains(page.Text("error"), "no run has succeeded for") {
		t.Errorf("got %v", page)
	}
	d.Run("run", "backup")
	d.Await("output", "job=ping", `line~"alert":"succeeded"`, `line~"job":"backup"`)
	if page := awaitPages(d.Site, 3); page[1].Text("alert") != "recovered" || page[2].Text("event") != "job.overdue" {
		t.Errorf("got %v", page)
	}
}

func TestAlertsForACrashLoop(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, pager+`process.web = { command = "test -e fixed && exec sleep 300; echo no port >&2; exit 1", count = 2, backoff_max = "100ms" }`)
	d.AwaitN(12, "process.exited")
	if page := expectPages(d.Site, "failing process.exited")[0]; page.Text("process") != "web" || page.Int("failures") != 3 {
		t.Errorf("got %v", page)
	}
	d.Write("fixed", "")
	expectPages(d.Site, "failing process.exited", "recovered process.recovered")
}

func TestAlertsForARejectedReload(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, pager)
	os.Remove(d.Path(daemontest.ConfigName))
	d.Expect(2, "reload")
	d.Expect(2, "reload")
	d.Reload(pager)
	expectPages(d.Site, "failing reload.rejected", "recovered reload.applied")
}

func TestACriticalProcessIsToldOfBeforeTheDaemonExits(t *testing.T) {
	t.Parallel()
	s := daemontest.NewSite(t, pager+`process.db = { command = "false", critical = true, max_restarts = 0 }`)
	if code := s.Launch(s.Command("serve")).Wait(); code != 1 {
		t.Errorf("exit status %d", code)
	}
	expectPages(s, "failing process.exited")
}

func TestAlertsThatACrashCutOffAreSentByTheNextDaemon(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, `
on_failure = "page"
job.page = { command = 'test -e reachable || exec sleep 300; printf "%s\n" "$SCHEDULD_EVENT" >> pages' }
job.a    = { command = "false" }
job.b    = { command = "false" }`)
	d.Expect(1, "run", "a")
	d.Expect(1, "run", "b")
	d.Await("job.started", "job=page")
	d.Run("pause", "a") // it returns once the state is stored
	d.Kill()
	d.Write("reachable", "")
	d.Serve()
	if pages := expectPages(d.Site, "failing job.finished", "failing job.finished"); pages[0].Text("job") == pages[1].Text("job") {
		t.Errorf("got %v", pages)
	}
}

func TestAFileFoundDamagedAtTheStartRaisesAnAlert(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"state.db", "history.db"} {
		s := daemontest.NewSite(t, pager)
		s.Write("state/"+file, strings.Repeat("not a database ", 1000))
		s.Serve()
		if page := expectPages(s, "failing store.damaged", "recovered store.recovered")[0]; !strings.HasPrefix(page.Text("text"), file) {
			t.Errorf("got %v", page)
		}
	}
}
