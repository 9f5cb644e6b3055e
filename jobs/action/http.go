package action

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/scheduld/scheduld/jobs"
)

// HTTP makes a request, and fails on any status outside 2xx. Its errors show only
// the URL's scheme and host, since a webhook's path is its secret. Once the server
// may have processed a request whose method is not idempotent, a failure is [jobs.Final].
type HTTP struct {
	URL string
	// Method defaults to POST if there is a body, and to GET if not.
	Method  string
	Headers map[string]string
	// Body defaults to the event of an alert, unless Method is GET or HEAD.
	Body []byte
	// Transport defaults to one that uses each connection once. With keep-alives,
	// net/http sends a request again by itself when a reused connection fails.
	Transport http.RoundTripper
}

// maxResponseSize ends a body that has no end of its own.
const maxResponseSize = 1 << 30

// Check reports why no request could be made. It does no I/O, and shows no secret.
func (h HTTP) Check() error {
	_, err := h.request(context.Background(), nil)
	return err
}

// Do implements [jobs.Action].
func (h HTTP) Do(ctx context.Context, run jobs.Run) (jobs.Result, error) {
	var attempt httpAttempt
	request, err := h.request(attempt.addTrace(ctx), run.Event)
	if err != nil {
		return jobs.Result{}, err
	}
	if err := h.sendRequest(request, &attempt); err != nil {
		return jobs.Result{}, attempt.applyRetryRules(request.Method, err)
	}
	return jobs.Result{}, nil
}

var singleUseTransport = &http.Transport{
	Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second, ForceAttemptHTTP2: true, DisableKeepAlives: true,
}

func (h HTTP) sendRequest(request *http.Request, attempt *httpAttempt) error {
	client := http.Client{Transport: h.Transport, CheckRedirect: checkRedirect}
	if client.Transport == nil {
		client.Transport = singleUseTransport
	}
	shown := request.Method + " " + origin(request.URL)
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
		if strings.Contains(err.Error(), "Location header") { // which it quotes
			err = errors.New("redirected to a malformed URL")
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", shown, err)
	}
	defer response.Body.Close()
	attempt.response = response
	// The body is not shown, as it may repeat the URL. Hanging up early could cut the server's work short.
	size, err := io.Copy(io.Discard, io.LimitReader(response.Body, maxResponseSize+1))
	if size > maxResponseSize {
		err = errors.New("its body passed 1 GiB")
	}
	status := strings.TrimSpace(fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	switch {
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s: status %s", shown, status)
	case err != nil:
		return fmt.Errorf("%s: status %s, but then: %w", shown, status, err)
	}
	return nil
}

func (h HTTP) request(ctx context.Context, event json.RawMessage) (*http.Request, error) {
	if u, err := url.Parse(h.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("url must be of the form https://host/path, with special characters percent-encoded")
	}
	method, body := strings.ToUpper(h.Method), h.Body
	if body == nil && method != http.MethodGet && method != http.MethodHead {
		body = event
	}
	if body != nil {
		method = cmp.Or(method, http.MethodPost)
	}
	request, err := http.NewRequestWithContext(ctx, method, h.URL, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("method must be a word such as GET or POST")
	}
	request.Header.Set("User-Agent", "scheduld")
	if json.Valid(body) {
		request.Header.Set("Content-Type", "application/json")
	}
	for name, value := range h.Headers {
		if name == "" || strings.ContainsAny(name, " \t\r\n:") || strings.ContainsAny(value, "\r\n\x00") {
			return nil, fmt.Errorf("headers: %q needs a name without spaces or colons, and a value on one line", name)
		}
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return request, nil
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// checkRedirect lets only a 303 change the method or drop the body. It keeps the headers,
// the body and the URL from any other origin, except the same host over TLS.
func checkRedirect(next *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	first, previous, status := via[0], via[len(via)-1], next.Response.StatusCode
	upgrade := first.URL.Scheme == "http" && next.URL.Scheme == "https" && first.URL.Host == next.URL.Host
	next.Header.Del("Referer")
	switch {
	case len(via) >= maxRedirects:
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	case status != http.StatusSeeOther && next.Method != previous.Method:
		return fmt.Errorf("redirected to %s with status %d, which would turn the %s into a %s: use the final url", origin(next.URL), status, previous.Method, next.Method)
	case status != http.StatusSeeOther && next.ContentLength < previous.ContentLength:
		return fmt.Errorf("redirected to %s with status %d, which would drop the body: use the final url", origin(next.URL), status)
	case origin(next.URL) == origin(first.URL) || upgrade:
		next.URL.User = cmp.Or(next.URL.User, first.URL.User)
	case next.ContentLength > 0:
		return fmt.Errorf("redirected to %s, which is not given the body: use the final url", origin(next.URL))
	default:
		next.Header = http.Header{"User-Agent": {"scheduld"}}
	}
	return nil
}
