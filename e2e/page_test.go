package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/internal/web/browsertest"
)

// These tests take turns, since each has a browser of its own.

const pageConfig = `
[job.slow]
command = "sleep 1000"
[job.talk]
command = "cat words; test ! -e broken"
[process.server]
command    = "sleep 1000"
start_time = "1ms"
autostart  = false
`

func pageOpen(t *testing.T, config, query string) (*daemontest.Daemon, *browsertest.Browser, string) {
	t.Helper()
	b := browsertest.Start(t)
	d, v := webServe(t, config)
	d.Write("words", "hello\n")
	b.Open(v.url + "?token=" + webToken + "&" + query)
	return d, b, v.url
}

func pageButton(label string) string { return fmt.Sprintf("button[aria-label=%q]", label) }

func pageRow(kind, name string) string { return fmt.Sprintf(`[id="%s:%s"]`, kind, name) }

func pageExpect(t *testing.T, b *browsertest.Browser, expression, want string) {
	t.Helper()
	if got := b.Eval(expression); got != want {
		t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// pageExpectClean allows only requests under base, and in the console only answers with those codes.
func pageExpectClean(t *testing.T, b *browsertest.Browser, base string, codes ...int) {
	t.Helper()
	for _, message := range b.Console() {
		if !slices.ContainsFunc(codes, func(code int) bool { return strings.Contains(message, fmt.Sprint("responded with a status of ", code)) }) {
			t.Errorf("the console says: %s", message)
		}
	}
	requests := b.Requests()
	if len(requests) == 0 || slices.ContainsFunc(requests, func(url string) bool { return !strings.HasPrefix(url, base) }) {
		t.Errorf("the page at %s asked for %q", base, requests)
	}
}

func TestPageLogsInAndActsBehindAProxy(t *testing.T) {
	b := browsertest.Start(t)
	d, v := webServe(t, pageConfig)
	proxy := httptest.NewServer(http.StripPrefix("/ops/cron", httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(v.url)))))
	defer proxy.Close()
	base := proxy.URL + "/ops/cron/"

	b.Open(base)
	b.Await(`document.activeElement.id === "token"`)
	b.Press("wrong" + browsertest.Enter)
	b.AwaitText("main", "That is not the token.")
	b.Await(`document.activeElement.id === "token"`)
	b.Press(webToken + browsertest.Enter)
	b.AwaitText("#verdict", "Nothing is failing")
	pageExpect(t, b, "[location.href, document.cookie]", base+",")

	for _, step := range []struct{ button, says, row, state string }{
		{"Run slow", "Started run", pageRow("job", "slow"), "running"},
		{"Run slow", "slow was not started", pageRow("job", "slow"), "running"},
		{"Cancel slow", "Cancelled 1 run of slow.", pageRow("job", "slow"), "idle"},
		{"Pause talk", "Paused talk.", pageRow("job", "talk"), "paused"},
		{"Resume talk", "Resumed talk.", pageRow("job", "talk"), "idle"},
		{"Start server", "Started server.", pageRow("process", "server"), "running"},
		{"Restart server", "Restarted server.", pageRow("process", "server"), "running"},
	} {
		b.Click(pageButton(step.button))
		b.AwaitText("#toast", step.says)
		b.AwaitText(step.row+" .state", step.state)
	}
	d.AwaitOrder("job.finished, job=slow, status=cancelled", "job.paused", "job.resumed", "process.started", "process.exited")

	b.Click(pageRow("process", "server") + " a")
	b.AwaitText("#why", "server/0 is running as pid")
	b.Click(pageButton("Restart server/0"))
	b.AwaitText("#output", fmt.Sprint(d.AwaitN(3, "process.started")[2].Int("pid")))

	b.Click(`[action="logout"] button`)
	b.AwaitText("h1", "Log in")
	pageExpectClean(t, b, base, http.StatusUnauthorized, http.StatusConflict)
}

func TestPageWorksWithoutItsScript(t *testing.T) {
	d, b, base := pageOpen(t, pageConfig, "")
	d.Run("run", "talk")
	b.DevTools("Emulation.setScriptExecutionDisabled", browsertest.Object{"value": true})
	b.Open(base)
	b.Click(pageButton("Pause talk"))
	b.AwaitText("#notice", "Paused talk.")
	b.Click(`main a[href$="name=talk"]`)
	b.AwaitText("#why", "talk was paused by the web page")
	b.AwaitText("#output", "hello")
	pageExpectClean(t, b, base)
}

func TestPageIsUsableByKeyboard(t *testing.T) {
	d, b, base := pageOpen(t, pageConfig, "")
	tabTo := func(selector string) {
		t.Helper()
		for range 40 {
			if b.Press(browsertest.Tab); b.Eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
				pageExpect(t, b, "getComputedStyle(document.activeElement).outlineStyle", "solid")
				return
			}
		}
		t.Fatalf("Tab does not reach %s", selector)
	}

	// The pause moves the row to the top, and turns the button into its opposite.
	tabTo(pageButton("Pause talk"))
	b.Press(browsertest.Enter)
	b.AwaitText(".jobs tbody tr", "paused")
	pageExpect(t, b, "document.activeElement.ariaLabel", "Resume talk")
	b.Press(" ")
	b.AwaitText("#toast", "Resumed talk.")
	b.Press(browsertest.Escape)
	pageExpect(t, b, `$("#toast").innerText`, "")

	tabTo("[name=q]")
	b.Press("tal" + browsertest.Enter)
	b.AwaitText("#processes", "No process matches.")
	tabTo(pageRow("job", "talk") + " a")
	b.Press(browsertest.Enter)
	b.AwaitText("h1", "talk")
	tabTo("[name=reason]")
	b.Press("a migration" + browsertest.Enter)
	b.AwaitText("#why", "a migration")
	d.ExpectNone("job.started")

	tabTo(pageButton("Run talk"))
	b.Press(browsertest.Enter)
	b.AwaitText("summary", "ok")
	tabTo("#output")
	tabTo("summary")
	b.Press(browsertest.Enter)
	b.AwaitText("details[open]", "hello")
	pageExpectClean(t, b, base)
}

func TestPageUpdatesWithoutDisturbingItsReader(t *testing.T) {
	d, b, base := pageOpen(t, pageConfig, "name=talk")
	b.DevTools("Emulation.setDeviceMetricsOverride", browsertest.Object{"width": 1280, "height": 300, "deviceScaleFactor": 1, "mobile": false})
	d.Write("words", strings.Repeat("filler\n", 50)+"<b>first</b>\n")
	d.Run("run", "talk")
	b.AwaitText("#output", "<b>first</b>")
	b.Await(`$("#output").scrollTop > 0`)

	b.Click("summary")
	b.Click("[name=reason]")
	b.Press("half a thou")
	b.Eval(`[scrollTo(0, 20), $("#output").scrollTo(0, 30)]`)
	d.Write("words", "second\n")
	d.Write("broken", "")
	d.Expect(1, "run", "talk")
	b.AwaitText("#title .state", "failing")
	b.AwaitText("#output", "second")
	b.AwaitText("summary", "failed")
	pageExpect(t, b, `[document.activeElement.value, scrollY, $("#output").scrollTop, $$("details").map((d) => d.open)]`, "half a thou,20,30,false,true")

	// This sentence names the last run, so the next one would rewrite it.
	selected := b.Eval(`(getSelection().selectAllChildren($("#why p")), getSelection())`)
	d.Expect(1, "run", "talk")
	b.Await(`$$("details").length === 3`)
	pageExpect(t, b, "getSelection()", selected)
	b.Eval("getSelection().removeAllRanges()")
	b.AwaitText("#why p", d.AwaitN(3, "job.finished")[2].Text("run"))
	pageExpectClean(t, b, base)
}

func TestPageShowsABatchAndItsPoolAtWork(t *testing.T) {
	d, b, base := pageOpen(t, `
[pool.shop]
url = "sqlite:shop.db"
[job.fill]
pool = "shop"
sql  = ["CREATE TABLE orders (id INTEGER PRIMARY KEY)", "INSERT INTO orders VALUES (1), (2), (3)"]
[job.walk]
command = 'id=$(tr -dc 0-9); until [ -e "go-$id" ]; do sleep 0.02; done'
batch   = { pool = "shop", tables = [{ name = "orders" }], chunk_size = 1, concurrency = 1 }
`, "")
	d.Write("shop.db", "")
	d.Run("run", "fill")
	b.AwaitText(pageRow("pool", "shop"), "0 of 10 in use · 1 open")
	b.Click(pageButton("Run walk"))
	d.Write("go-1", "")
	b.AwaitText(pageRow("batch", "walk"), "1 of 3 rows")
	pageExpect(t, b, `[$("#batches progress").value, $("#batches progress").max]`, "1,3")

	b.Click("#batches a")
	b.AwaitText("#batch", "1 chunk of 1 row in flight")
	d.Write("go-2", "")
	b.AwaitText("#batch", "2 of 3 rows")
	d.Write("go-3", "")
	b.AwaitText("#batch", "3 rows, done")
	b.AwaitText("#batch", "Last run")
	pageExpectClean(t, b, base)
}

func TestPageRestsWhileHidden(t *testing.T) {
	d, b, _ := pageOpen(t, pageConfig, "name=talk")
	d.Run("run", "talk")
	b.AwaitText("#output", "job.finished")
	b.SetHidden(true)
	b.Requests()

	d.Write("words", "unseen\n")
	d.Run("run", "talk")
	// Timers fire in order, so the page's next update would have come before this one.
	b.Eval("await new Promise((resolve) => setTimeout(resolve, 3000))")
	if requests := b.Requests(); len(requests) > 0 {
		t.Errorf("while hidden it asked for %q", requests)
	}
	pageExpect(t, b, `$("main").textContent.includes("unseen")`, "false")

	b.SetHidden(false)
	b.AwaitText("#output", "unseen")
	pageExpect(t, b, `$$("#output .stdout span").map((line) => line.innerText)`, "hello,unseen")
}

func TestPageTellsOfAnAbsentDaemonAndOfAChangedToken(t *testing.T) {
	d, b, _ := pageOpen(t, pageConfig, "name=talk")
	address := webVisit(d, 1).host()
	d.Stop()
	b.AwaitText("#connection", "The daemon does not answer.")
	b.Click(pageButton("Run talk"))
	b.AwaitText("#toast", "No answer came")

	d.Write(daemontest.ConfigName, webTable(address, webToken)+pageConfig)
	d = d.Serve()
	b.Await(`$("#connection").innerText === ""`)
	d.Run("run", "talk")
	b.AwaitText("#output", "hello")

	d.Reload(webTable(address, "another") + pageConfig)
	b.AwaitText("h1", "Log in")
	b.Await(`document.activeElement.id === "token"`)
	b.Press("another" + browsertest.Enter)
	b.AwaitText("h1", "talk")
}

// pagePoorContrast lists the texts with less than the 4.5 to 1 of WCAG AA. Disabled buttons are exempt.
const pagePoorContrast = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
	const luminance = (colours) => {
		for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v <= 10 ? v / 3294 : (v / 269 + 0.0521) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
	return $$("body :not([aria-disabled], svg *)").filter((e) => {
		if (![...e.childNodes].some((n) => n.data?.trim())) return false;
		const ratio = luminance([getComputedStyle(e).color]) / luminance(behind(e));
		return Math.max(ratio, 1 / ratio) < 4.5;
	}).map((e) => e.outerHTML);
})()`

func TestPageFitsEveryScreenAndIsLegibleInBothSchemes(t *testing.T) {
	long := strings.Repeat("long", 15)
	d, b, base := pageOpen(t, pageConfig+fmt.Sprintf(`
[job.%[1]s]
cron    = "0,5,10,15,20,25,30,35,40,45,50,55 * * * *"
command = "echo %[1]s%[1]s%[1]s >&2; exit 1"
[process.p%[1]s]
command = "exit 1"
worker  = true
`, long), "")
	d.Expect(1, "run", long)
	d.Run("run", "talk")
	d.Run("pause", "talk", "--reason", long+long)

	backgrounds := map[string]bool{}
	for _, query := range []string{"", "?name=" + long, "?name=p" + long, "?name=talk"} {
		b.Open(base + query)
		b.Eval(`$("details")?.setAttribute("open", "")`)
		for _, width := range []int{360, 900, 1250} {
			b.DevTools("Emulation.setDeviceMetricsOverride", browsertest.Object{"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": width == 360})
			if used := b.Eval("document.documentElement.scrollWidth"); b.Eval(fmt.Sprint(used, "<=", width)) != "true" {
				t.Errorf("/%s takes %s of %d pixels", query, used, width)
			}
		}
		for _, scheme := range []string{"light", "dark"} {
			b.DevTools("Emulation.setEmulatedMedia", browsertest.Object{"features": []browsertest.Object{{"name": "prefers-color-scheme", "value": scheme}}})
			backgrounds[b.Eval("getComputedStyle(document.body).backgroundColor")] = true
			if poor := b.Eval(pagePoorContrast); poor != "" {
				t.Errorf("/%s has poor contrast in the %s: %s", query, scheme, poor)
			}
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("the backgrounds are %v, want a light and a dark one", backgrounds)
	}
	pageExpectClean(t, b, base)
}
