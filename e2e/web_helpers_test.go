package e2e

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

const webToken = "a-token-for-tests"

func webTable(listen, token string) string {
	return fmt.Sprintf("web = { listen = %q, token = %q }\n", listen, token)
}

func webServe(t *testing.T, config string) (*daemontest.Daemon, webVisitor) {
	t.Helper()
	d := daemontest.Serve(t, webTable("127.0.0.1:0", webToken)+config)
	return d, webVisit(d, 1).bearing(webToken)
}

// A webVisitor sends the same headers with each request, and follows no redirect.
type webVisitor struct {
	t      testing.TB
	url    string
	header http.Header
}

// webVisit returns a stranger at the nth address that the daemon has listened on.
func webVisit(d *daemontest.Daemon, n int) webVisitor {
	d.T.Helper()
	listening := fmt.Sprint(d.AwaitN(n, "web.listening")[n-1])
	return webVisitor{d.T, regexp.MustCompile(`http://[^/]+/`).FindString(listening), http.Header{}}
}

func (v webVisitor) with(name, value string) webVisitor {
	v.header = v.header.Clone()
	v.header.Set(name, value)
	return v
}

func (v webVisitor) bearing(token string) webVisitor { return v.with("Authorization", "Bearer "+token) }

func (v webVisitor) host() string { return testkit.Must(url.Parse(v.url)).Host }

func (v webVisitor) open(method, path, form string) (*http.Response, error) {
	request := testkit.Must(http.NewRequestWithContext(v.t.Context(), method, v.url+path, strings.NewReader(form)))
	request.Header, request.Close = v.with("Content-Type", "application/x-www-form-urlencoded").header, true
	return http.DefaultTransport.RoundTrip(request)
}

type webAnswer struct {
	header  http.Header
	cookies []*http.Cookie
	body    string
}

// expect makes a request, whose answer must have that code and say each of those texts.
func (v webVisitor) expect(code int, method, path, form string, says ...string) webAnswer {
	v.t.Helper()
	response, err := v.open(method, path, form)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	body := string(testkit.Must(io.ReadAll(response.Body)))
	if response.StatusCode != code {
		v.t.Fatalf("%s /%s %s: got %s, want %d\n%s", method, path, form, response.Status, code, body)
	}
	for _, text := range says {
		if !strings.Contains(html.UnescapeString(body), text) {
			v.t.Errorf("%s /%s %s: want %q in\n%s", method, path, form, text, body)
		}
	}
	return webAnswer{response.Header, response.Cookies(), body}
}

func (v webVisitor) get(code int, path string, says ...string) webAnswer {
	v.t.Helper()
	return v.expect(code, http.MethodGet, path, "", says...)
}

func (v webVisitor) post(code int, path, form string, says ...string) webAnswer {
	v.t.Helper()
	return v.expect(code, http.MethodPost, path, form, says...)
}

func (v webVisitor) expectGone() {
	v.t.Helper()
	if conn, err := net.Dial("tcp", v.host()); err == nil {
		_ = conn.Close()
		v.t.Errorf("%s still takes connections", v.host())
	}
}

// loggedIn returns a visitor with a session's cookie and nothing else.
func (v webVisitor) loggedIn(token string) webVisitor {
	v.t.Helper()
	v.header = http.Header{}
	cookie := v.post(http.StatusSeeOther, "login", "token="+token).cookies[0]
	return v.with("Cookie", cookie.Name+"="+cookie.Value)
}

// follow yields the events of an output stream, and is closed when that ends.
func (v webVisitor) follow(query string) <-chan string {
	v.t.Helper()
	response, err := v.open(http.MethodGet, "output?"+query, "") //nolint:bodyclose // the reader below does
	if err != nil || response.StatusCode != http.StatusOK {
		v.t.Fatalf("cannot follow %s: %v, %v", query, response, err)
	}
	events := make(chan string, 1000)
	go func() {
		defer close(events)
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		for lines.Buffer(nil, 8<<20); lines.Scan(); {
			if lines.Text() != "" {
				events <- lines.Text()
			}
		}
	}()
	return events
}

// webReadUntil returns the events up to the one with that text.
func webReadUntil(t *testing.T, events <-chan string, text string) (all string) {
	t.Helper()
	for !strings.Contains(all, text) {
		event := testkit.Receive(t, events)
		if event == "" {
			t.Fatalf("the stream ended without %q:\n%s", text, all)
		}
		all += event
	}
	return all
}

func webAwaitEnd(t *testing.T, events <-chan string) {
	t.Helper()
	testkit.Eventually(t, "the stream to end", func() bool { return testkit.Receive(t, events) == "" })
}

// webRows returns the names of the rows of one kind, in order.
func webRows(a webAnswer, kind string) (names []string) {
	for _, match := range regexp.MustCompile(` id="`+kind+`:([^"]+)"`).FindAllStringSubmatch(a.body, -1) {
		names = append(names, match[1])
	}
	return names
}

func webExpectRows(t *testing.T, a webAnswer, kind string, want ...string) {
	t.Helper()
	if got := webRows(a, kind); !slices.Equal(got, want) {
		t.Errorf("the %s rows are %q, want %q", kind, got, want)
	}
}

var webActions = []string{"run", "pause", "resume", "cancel", "start", "restart"}
