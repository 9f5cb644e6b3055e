package action_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/testkit"
	"github.com/scheduld/scheduld/jobs"
	"github.com/scheduld/scheduld/jobs/action"
)

// newStatusServer responds with the status in the path. Its query sets the headers.
func newStatusServer(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), r.URL.Query())
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func hasFinalError(err error) bool {
	return err != nil && (isFinal(err) || hasFinalError(errors.Unwrap(err)))
}

func TestHTTPFailureIsFinalIfRequestMayBeProcessed(t *testing.T) {
	url, closed := newStatusServer(t), httptest.NewServer(nil)
	closed.Close()
	for target, mayBeProcessed := range map[string]bool{
		url + "/abort": true, url + "/500": true, url + "/502": true, url + "/503": true, url + "/504?Retry-After=1": true,
		url + "/200?Content-Length=9": true, url + "/303?Location=/404": true, url + "/303?Location=" + closed.URL: true,
		closed.URL: false, url + "/404": false, url + "/429": false, url + "/503?Retry-After=0": false, url + "/307?Location=/429": false,
	} {
		for method, isIdempotent := range map[string]bool{"POST": false, "patch": false, "PURGE": false, "GET": true, "PUT": true, "DELETE": true} {
			_, err := action.HTTP{URL: target, Method: method}.Do(t.Context(), jobs.Run{})
			if err == nil || hasFinalError(err) != (mayBeProcessed && !isIdempotent) {
				t.Errorf("%s %s: got %v", method, target, err)
			}
		}
	}
}

func TestHTTPRedirectKeepsMethodAndBody(t *testing.T) {
	received := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first, rest, _ := strings.Cut(r.URL.Path[1:], "/")
		if status, err := strconv.Atoi(first); err == nil {
			http.Redirect(w, r, "/"+rest, status)
			return
		}
		received <- r.Method + " " + string(testkit.Must(io.ReadAll(r.Body)))
	}))
	defer server.Close()
	for _, c := range []struct{ method, body, path, expected string }{
		{"POST", "", "/301", ""}, {"POST", "a", "/302", ""}, {"DELETE", "", "/301", ""}, {"PUT", "", "/307/302", ""}, {"GET", "a", "/301", ""},
		{"GET", "", "/301/302", "GET "}, {"HEAD", "", "/302", "HEAD "}, {"POST", "a", "/307/308", "POST a"}, {"POST", "a", "/303/301", "GET "},
	} {
		_, err := action.HTTP{URL: server.URL + c.path, Method: c.method, Body: []byte(c.body)}.Do(t.Context(), jobs.Run{})
		got := ""
		if len(received) > 0 {
			got = <-received
		}
		if got != c.expected || strings.Contains(fmt.Sprint(err), "use the final url") != (c.expected == "") {
			t.Errorf("%+v: the server got %q; %v", c, got, err)
		}
	}
}

func TestHTTPSendsRequestOnce(t *testing.T) {
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requestCount.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	_, firstErr := action.HTTP{URL: server.URL}.Do(t.Context(), jobs.Run{})
	_, secondErr := action.HTTP{URL: server.URL}.Do(t.Context(), jobs.Run{})
	if firstErr != nil || secondErr == nil || requestCount.Load() != 2 {
		t.Errorf("got %v and %v, after %d requests", firstErr, secondErr, requestCount.Load())
	}
}

func TestHTTPRetryAfterSetsDelay(t *testing.T) {
	url := newStatusServer(t)
	const noRetry = -1
	for path, expected := range map[string]time.Duration{
		"/429?Retry-After=120": 2 * time.Minute, "/503?Retry-After=0": time.Second, "/429?Retry-After=soon": time.Second,
		"/503?Date=Mon,+01+Jan+2001+00:00:00+GMT&Retry-After=Mon,+01+Jan+2001+00:05:00+GMT": 5 * time.Minute,
		"/429?Retry-After=3601": noRetry, "/429?Retry-After=99999999999999999999999": noRetry,
	} {
		got := time.Duration(noRetry)
		err := backoff.Retry{Times: 1, Delay: time.Second}.Do(t.Context(), func(int) error {
			_, err := action.HTTP{URL: url + path}.Do(t.Context(), jobs.Run{})
			return err
		}, func(_ error, wait time.Duration) bool {
			got = wait
			return false
		})
		if got != expected {
			t.Errorf("%s: the delay is %s, after %v", path, got, err)
		}
	}
}

func TestHTTPRedirectKeepsCredentialsWithinItsOrigin(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/" {
			http.Redirect(w, r, "http://"+r.Host+"/final", http.StatusFound)
		}
	}))
	defer server.Close()
	if _, err := (action.HTTP{URL: "http://user:secret@" + server.Listener.Addr().String()}).Do(t.Context(), jobs.Run{}); err != nil {
		t.Error(err)
	}
}
