package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/scheduld/scheduld/internal/daemontest"
	"github.com/scheduld/scheduld/internal/testkit"
)

func TestWebNeedsTheTokenForEverythingButMetricsAndHealth(t *testing.T) {
	t.Parallel()
	d, owner := webServe(t, `job.payroll.command = "true"`)
	stranger := webVisit(d, 1)
	name, value, _ := strings.Cut(stranger.loggedIn(webToken).header.Get("Cookie"), "=")
	for _, v := range []webVisitor{
		stranger, stranger.bearing(""), stranger.bearing(webToken + "x"), stranger.bearing(webToken[:5]),
		stranger.with("Cookie", name+"="+webToken), stranger.with("Cookie", name+"=9"+value),
	} {
		for _, path := range []string{"", "?name=payroll", "?name=nothing", "output?name=payroll", "?token=wrong", "?token="} {
			if a := v.get(http.StatusUnauthorized, path, `type="password"`); strings.Contains(a.body, "generation") || len(a.cookies) > 0 {
				t.Errorf("/%s gave a stranger %v and\n%s", path, a.cookies, a.body)
			}
		}
		for _, action := range webActions {
			v.post(http.StatusUnauthorized, action, "name=payroll")
		}
	}
	stranger.post(http.StatusUnauthorized, "login", "token=wrong", "That is not the token.")
	stranger.get(http.StatusOK, "healthz", "ok")
	stranger.get(http.StatusOK, "metrics", "scheduld_")
	owner.get(http.StatusOK, "", "payroll")
	d.Stop()
	d.ExpectNone("", "job=payroll")
	if strings.Contains(d.Log(), webToken) {
		t.Error("the log holds the token")
	}
}

func TestWebTradesTheTokenForACookie(t *testing.T) {
	t.Parallel()
	d, _ := webServe(t, `job.payroll.command = "true"`)
	stranger := webVisit(d, 1)
	for _, a := range []webAnswer{
		stranger.get(http.StatusSeeOther, "?name=payroll&token="+webToken),
		stranger.post(http.StatusSeeOther, "login?name=payroll", "token="+webToken),
	} {
		if location := a.header.Get("Location"); location != "./?name=payroll" {
			t.Errorf("logging in leads to %q", location)
		}
		cookie := a.cookies[0]
		if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Secure || strings.Contains(cookie.Raw, webToken) {
			t.Errorf("the cookie is %q", cookie.Raw)
		}
		stranger.with("Cookie", cookie.Name+"="+cookie.Value).get(http.StatusOK, "", "payroll")
	}
	if cookie := stranger.with("X-Forwarded-Proto", "https").get(http.StatusSeeOther, "?token="+webToken).cookies[0]; !cookie.Secure {
		t.Errorf("behind TLS the cookie is %q", cookie.Raw)
	}
}

func TestWebSessionsBelongToOneDaemonAndOutlastItsRestart(t *testing.T) {
	t.Parallel()
	first, atFirst := webServe(t, `job.a.command = "true"`)
	_, atSecond := webServe(t, `job.a.command = "true"`)
	ours, theirs := atFirst.loggedIn(webToken).header.Get("Cookie"), atSecond.loggedIn(webToken).header.Get("Cookie")
	ourName, ourValue, _ := strings.Cut(ours, "=")
	theirName, _, _ := strings.Cut(theirs, "=")
	if ourName == theirName {
		t.Errorf("both daemons name their cookie %s", ourName)
	}
	atSecond.loggedIn(webToken).with("Cookie", theirName+"="+ourValue).get(http.StatusUnauthorized, "")
	first.Stop()
	webVisit(first.Serve(), 1).with("Cookie", ours).get(http.StatusOK, "")
}

func TestWebMakesAPrivateTokenAndKeepsIt(t *testing.T) {
	t.Parallel()
	d := daemontest.Serve(t, "web.listen = '127.0.0.1:0'\njob.a.command = 'true'")
	token := strings.TrimSpace(d.Read("state/web-token"))
	if mode := testkit.Must(os.Stat(d.Path("state/web-token"))).Mode(); mode != 0o600 || len(token) < 20 {
		t.Errorf("the token is %q, with mode %v", token, mode)
	}
	d.Stop()
	webVisit(d.Serve(), 1).bearing(token).get(http.StatusOK, "")
}

func TestWebChangedTokenEndsSessionsAndStreams(t *testing.T) {
	t.Parallel()
	const job = `job.a.command = "echo still here"`
	d, bearer := webServe(t, job)
	session := bearer.loggedIn(webToken)
	events := session.follow("name=a")
	d.Run("reload")
	d.Run("run", "a")
	webReadUntil(t, events, "still here")

	d.Reload(webTable("127.0.0.1:0", "another") + job)
	webAwaitEnd(t, events)
	session.get(http.StatusUnauthorized, "")
	bearer.get(http.StatusUnauthorized, "")
	bearer.loggedIn("another").get(http.StatusOK, "")
}

func TestWebRefusesOtherSitesAndOtherEndpoints(t *testing.T) {
	t.Parallel()
	d, bearer := webServe(t, `job.a.command = "true"`)
	session := bearer.loggedIn(webToken)
	for _, action := range append([]string{"login", "logout"}, webActions...) {
		for _, foreign := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}, {"Origin", "null"}} {
			session.with(foreign[0], foreign[1]).post(http.StatusForbidden, action, "name=a&token="+webToken)
		}
		session.get(http.StatusMethodNotAllowed, action+"?name=a")
	}
	for _, endpoint := range []string{"reload", "stop", "scale", "signal", "send", "task", "broadcast", "status", "stop-run"} {
		session.post(http.StatusNotFound, endpoint, "name=a")
	}
	session.with("Origin", "http://"+session.host()).post(http.StatusOK, "resume", "name=a")

	for _, a := range []webAnswer{session.get(http.StatusOK, ""), webVisit(d, 1).get(http.StatusUnauthorized, "")} {
		policy := a.header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") ||
			a.header.Get("Cache-Control") != "no-store" || a.header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("the headers are %v", a.header)
		}
	}
	d.Stop()
	d.ExpectNone("", "job=a")
}

func TestWebThrottlesGuessesAndLetsSessionsIn(t *testing.T) {
	t.Parallel()
	d, bearer := webServe(t, `job.a.command = "true"`)
	session, guesser := bearer.loggedIn(webToken), webVisit(d, 1).bearing("guess")
	for _, request := range [][2]string{{http.MethodGet, ""}, {http.MethodGet, "?token=guess"}, {http.MethodPost, "login"}} {
		testkit.Eventually(t, "guesses to be refused", func() bool {
			for range 200 {
				response, err := guesser.open(request[0], request[1], "token=guess")
				if err != nil {
					t.Fatal(err)
				}
				if _ = response.Body.Close(); response.StatusCode == http.StatusTooManyRequests {
					return true
				}
			}
			return false
		})
	}
	session.post(http.StatusOK, "run", "name=a")
	guesser.get(http.StatusOK, "healthz")
}
