package e2e

import (
	"fmt"
	"html"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/process"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestWebKeepsTextAsText(t *testing.T) {
	t.Parallel()
	const markup = `"><marquee onstart=x>`
	d, v := webServe(t, `
job.a.command = "cat nasty; exit 1"
process.p = { command = "cat nasty >&2; exit 1", restart = "never" }`)
	d.Write("nasty", markup+"\x1b[31mred\x1b[2J\r\u202e\xff.\n")
	d.Expect(1, "run", "a")
	d.Try("start", "p")
	d.Await("output", "process=p", "line~marquee")
	v.post(http.StatusOK, "pause", "name=a&reason="+url.QueryEscape(markup+"\x1b[2J"))

	const shown = markup + `red\x1b[2J\r\u202e\xff.`
	for _, body := range []string{
		v.get(http.StatusOK, "", markup).body,
		v.get(http.StatusOK, "?name=a", shown).body,
		v.get(http.StatusOK, "?name=p", shown).body,
		v.get(http.StatusOK, "?q="+url.QueryEscape(markup), markup).body,
		v.get(http.StatusNotFound, "?name="+url.QueryEscape(markup), "marquee").body,
		v.post(http.StatusNotFound, "run", "name="+url.QueryEscape(markup), "marquee").body,
		webVisit(d, 1).get(http.StatusUnauthorized, "?q="+url.QueryEscape(markup), "marquee").body,
		webReadUntil(t, v.follow("name=a"), "marquee"),
	} {
		if strings.Contains(body, "<marquee") || strings.ContainsAny(body, "\x1b\r\u202e") || strings.ToValidUTF8(body, "") != body {
			t.Errorf("raw text got through:\n%s", body)
		}
	}
}

func TestWebActionsTellTheirResults(t *testing.T) {
	t.Parallel()
	d, v := webServe(t, `
job.slow.command = "sleep 1000"
process.p = { command = "sleep 1000", start_time = "1ms", autostart = false }
process.broken = { command = "exit 3", restart = "never", autostart = false }`)

	v.post(http.StatusConflict, "cancel", "name=slow", "slow is not running")
	started := v.post(http.StatusOK, "run", "name=slow")
	if run := d.Await("job.started", "job=slow").Text("run"); !strings.Contains(started.body, run) {
		t.Errorf("want run %s in\n%s", run, started.body)
	}
	v.post(http.StatusConflict, "run", "name=slow", "slow was not started")
	v.post(http.StatusOK, "cancel", "name=slow", "Cancelled 1 run of slow.")
	d.Await("job.finished", "job=slow", "status=cancelled")

	v.post(http.StatusOK, "pause", "name=slow&reason=a+migration", "Paused slow.")
	if paused := d.Status("slow").Jobs[0].Paused; !strings.Contains(paused, "the web page") || !strings.HasSuffix(paused, "a migration") {
		t.Errorf("it is paused %q", paused)
	}
	v.post(http.StatusOK, "resume", "name=slow", "Resumed slow.")
	if paused := d.Status("slow").Jobs[0].Paused; paused != "" {
		t.Errorf("it is still paused %q", paused)
	}

	v.get(http.StatusOK, "?name=p", `formaction="start"`)
	v.post(http.StatusOK, "start", "name=p", "Started p.")
	before := d.AwaitRunning("p", 1)
	v.post(http.StatusOK, "restart", "name=p/0", "Restarted p/0.")
	if after := d.AwaitRunning("p", 1); slices.Equal(before, after) {
		t.Errorf("its pid is still %d", after)
	}
	v.post(http.StatusConflict, "start", "name=broken", "exit code 3")
	for _, action := range webActions {
		v.post(http.StatusNotFound, action, "name=")
		v.post(http.StatusNotFound, action, "name=nothing", `named "nothing"`)
	}
}

func TestWebPutsTroubleFirstAndPaginates(t *testing.T) {
	t.Parallel()
	config := `
job.z-broken.command = "exit 1"
job.y-paused = { command = "true", every = "30m" }
job.x-soon = { command = "true", every = "30m" }
process.fine = { command = "sleep 1000", start_time = "1ms" }
process.gone = { command = "exit 1", restart = "on-failure", max_restarts = 1 }
`
	var plain []string
	for i := range 40 {
		plain = append(plain, fmt.Sprintf("job-%02d", i))
		config += fmt.Sprintf("job.%s.command = 'true'\n", plain[i])
	}
	d, v := webServe(t, config)
	d.Expect(1, "run", "z-broken")
	d.Run("pause", "y-paused")
	d.AwaitStates("gone", process.Failed)

	first := v.get(http.StatusOK, "", "2 failing", "1–30 of 43", "Recent runs: 1 failed", `href="./?jobs=2#jobs"`)
	webExpectRows(t, first, "trouble", "gone", "z-broken")
	webExpectRows(t, first, "job", append([]string{"z-broken", "y-paused"}, plain[:28]...)...)
	webExpectRows(t, first, "process", "gone", "fine")
	webExpectRows(t, first, "lane", "x-soon")
	for _, last := range []string{"?jobs=2", "?jobs=9223372036854775807"} {
		webExpectRows(t, v.get(http.StatusOK, last), "job", append(plain[28:], "x-soon")...)
	}
	webExpectRows(t, v.get(http.StatusOK, "?q=JOB-1&jobs=-1&span=x", "2 failing", "No process matches."), "job", plain[10:20]...)
	webExpectRows(t, v.get(http.StatusOK, "?state=paused"), "job", "y-paused")
}

func TestWebListsRunsPageByPage(t *testing.T) {
	t.Parallel()
	d, v := webServe(t, `job.a = { command = "echo said by $SCHEDULD_RUN; test ! -e broken", every = "20ms" }`)
	d.AwaitN(16, "job.finished", "status=ok")
	d.Write("broken", "")
	d.Await("job.finished", "status=failed")
	d.Run("pause", "a")
	testkit.Eventually(t, "the last run to end", func() bool { return len(d.Status("a").Jobs[0].Running) == 0 })
	var runs []struct{ Run, Status string }
	d.RunJSON(&runs, "history", "a", "-n", "1000")

	var all, failed []string
	for _, run := range runs {
		if all = append(all, run.Run); run.Status == "failed" {
			failed = append(failed, run.Run)
		}
	}
	walk := func(path string) (shown []string) {
		for older := regexp.MustCompile(`rel="next" href="\./([^#]+)`); ; {
			a := v.get(http.StatusOK, path)
			shown = append(shown, webRows(a, "run")...)
			link := older.FindStringSubmatch(a.body)
			if link == nil {
				return shown
			}
			path = html.UnescapeString(link[1])
		}
	}
	if shown := walk("?name=a"); !slices.Equal(shown, all) {
		t.Errorf("the pages show %q, want %q", shown, all)
	}
	if shown := walk("?name=a&runs=failed"); !slices.Equal(shown, failed) {
		t.Errorf("the pages show %q, want %q", shown, failed)
	}
	v.get(http.StatusOK, "?name=a", "<pre>said by "+all[1], "was paused by")
}

func TestWebBoundsStreams(t *testing.T) {
	t.Parallel()
	d, v := webServe(t, `
job.flood.command = "seq 5000"
job.quiet.command = "true"`)
	events := v.follow("name=flood")
	d.Run("run", "flood")
	webReadUntil(t, events, "left out.")

	const most = 64
	for range most - 1 {
		v.follow("name=quiet")
	}
	v.get(http.StatusServiceUnavailable, "output?name=quiet", "too many viewers")
	v.get(http.StatusOK, "")
	v.get(http.StatusOK, "healthz")
	d.Stop()
}

func TestWebFollowsReloads(t *testing.T) {
	t.Parallel()
	const job = "job.a.command = 'true'\n"
	d := daemontest.Serve(t, job)
	d.ExpectNone("web.listening")
	// Other tests keep to 127.0.0.1, and so cannot take the ports that this one frees.
	d.Reload(job + webTable("127.0.0.2:0", webToken))
	first := webVisit(d, 1).bearing(webToken)
	events := first.follow("name=a")

	taken := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	d.Write(daemontest.ConfigName, job+"job.b.command = 'true'\n"+webTable(taken.Addr().String(), "another"))
	if r := d.Try("reload"); r.Code == 0 || !strings.Contains(r.Stderr, "address already in use") {
		t.Errorf("a reload onto a port in use gave %+v", r)
	}
	webExpectRows(t, first.get(http.StatusOK, ""), "job", "a")

	d.Reload(job + webTable("127.0.0.3:0", webToken))
	second := webVisit(d, 2).bearing(webToken)
	second.get(http.StatusOK, "")
	webAwaitEnd(t, events)
	first.expectGone()
	d.Reload(job)
	second.expectGone()
}
