package action

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/scheduld/scheduld/internal/backoff"
	"github.com/scheduld/scheduld/internal/duration"
	"github.com/scheduld/scheduld/jobs"
)

// idempotentMethods are those of RFC 9110, section 9.2.2.
var idempotentMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete}

// An httpAttempt records how far a request and its redirects got.
type httpAttempt struct {
	// A transport that does not trace sets neither, and so counts as connected.
	hasDialed, hasConnected atomic.Bool
	// response is the one after the last redirect, or nil.
	response *http.Response
}

func (a *httpAttempt) addTrace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { a.hasDialed.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { a.hasConnected.Store(true) },
	})
}

// applyRetryRules marks err with whether and when the request may be sent again.
func (a *httpAttempt) applyRetryRules(method string, err error) error {
	delay, hasDelay := a.getRetryAfter()
	if delay > 0 {
		err = fmt.Errorf("%w, with a Retry-After of %s", err, duration.Format(delay))
	}
	if !slices.Contains(idempotentMethods, method) && a.mayBeProcessed(hasDelay) {
		err = jobs.Final(fmt.Errorf("%w; the server may have processed the request", err))
	}
	if hasDelay {
		return backoff.WithMinDelay(err, delay)
	}
	return err
}

// mayBeProcessed is false if no connection was made, or if the server declined the request.
// A gateway also responds with 503 when the application behind it timed out, so that status
// counts only together with Retry-After.
func (a *httpAttempt) mayBeProcessed(hasRetryAfter bool) bool {
	if a.response == nil {
		return a.hasConnected.Load() || !a.hasDialed.Load()
	}
	for request := a.response.Request; request != nil && request.Response != nil; request = request.Response.Request {
		if request.Response.StatusCode == http.StatusSeeOther {
			return true // only fetching the result failed
		}
	}
	status := a.response.StatusCode
	return status/100 != 4 && (status != http.StatusServiceUnavailable || !hasRetryAfter)
}

// getRetryAfter reads the header in both its forms: seconds, or a date on the server's clock.
func (a *httpAttempt) getRetryAfter() (delay time.Duration, ok bool) {
	if a.response == nil {
		return 0, false
	}
	value := a.response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, math.MaxInt32)) * time.Second, true
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	if now, err := http.ParseTime(a.response.Header.Get("Date")); err == nil {
		return date.Sub(now), true
	}
	return time.Until(date), true
}
