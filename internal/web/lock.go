package web

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	sessionLife = 30 * 24 * time.Hour
	// All visitors share one allowance of wrong tokens, since behind a proxy they have one address.
	maxGuesses, guessWindow = 100, 10 * time.Second
)

var (
	errNoEntry   = errors.New("no session, and not the token")
	errThrottled = errors.New("too many wrong tokens")
)

// A lock checks one token, and the sessions that were opened with it. A session
// is its signed end, so it needs no storage and outlasts a restart.
type lock struct {
	token, stateDir string
	// inForce ends when another token takes over.
	inForce context.Context
	retire  context.CancelFunc

	mu sync.Mutex
	// guesses counts the wrong tokens in the window that began at since.
	guesses int
	since   time.Time
}

func newLock(token, stateDir string) *lock {
	l := &lock{token: token, stateDir: stateDir}
	l.inForce, l.retire = context.WithCancel(context.Background())
	return l
}

func (l *lock) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(l.token))
	mac.Write([]byte(l.stateDir + "\x00" + text))
	return hex.EncodeToString(mac.Sum(nil))
}

// try refuses even the right token once the guesses are used up, or its answer would still tell right from wrong.
func (l *lock) try(token string, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.since) >= guessWindow {
		l.guesses, l.since = 0, now
	}
	if l.guesses >= maxGuesses {
		return errThrottled
	}
	// Comparing signatures keeps the time from telling the token's length.
	if hmac.Equal([]byte(l.sign(token)), []byte(l.sign(l.token))) {
		return nil
	}
	l.guesses++
	return errNoEntry
}

// cookieName differs between daemons, since a browser shares cookies among the ports of a host.
func (l *lock) cookieName() string { return "scheduld-" + l.sign("cookie")[:12] }

func (l *lock) session(end time.Time) string {
	seconds := strconv.FormatInt(end.Unix(), 10)
	return seconds + "." + l.sign("session "+seconds)
}

// admit looks at the session first, so that guesses never lock out its holder.
func (l *lock) admit(r *http.Request, now time.Time) error {
	for _, cookie := range r.CookiesNamed(l.cookieName()) {
		seconds, _, _ := strings.Cut(cookie.Value, ".")
		end, _ := strconv.ParseInt(seconds, 10, 64)
		if end > now.Unix() && hmac.Equal([]byte(cookie.Value), []byte(l.session(time.Unix(end, 0)))) {
			return nil
		}
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return l.try(token, now)
	}
	return errNoEntry
}

// cookie names no path: the browser then takes the page's folder, whatever a proxy calls it.
func (l *lock) cookie(r *http.Request, value string, life time.Duration) *http.Cookie {
	return &http.Cookie{
		Name: l.cookieName(), Value: value, MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.Header.Get("X-Forwarded-Proto") == "https",
	}
}
