package web

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"
)

// setToken ends the sessions and the requests of any other token.
func (s *Server) setToken(token string) {
	old := s.lock.Load()
	if old != nil && old.token == token {
		return
	}
	s.lock.Store(newLock(token, s.opts.StateDir))
	if old != nil {
		old.retire()
	}
}

// private serves those who have the token, for as long as it is in force.
func (s *Server) private(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		lock := s.lock.Load()
		if err := lock.admit(r, time.Now()); err != nil {
			askForToken(w, r, err, "")
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(lock.inForce, cancel)()
		serve(w, r.WithContext(ctx))
	}
}

// logIn trades a token for a session, and leads to the view that the query names.
func (s *Server) logIn(w http.ResponseWriter, r *http.Request) {
	lock := s.lock.Load()
	if err := lock.try(r.FormValue("token"), time.Now()); err != nil {
		askForToken(w, r, err, "That is not the token.")
		return
	}
	http.SetCookie(w, lock.cookie(r, lock.session(time.Now().Add(sessionLife)), sessionLife))
	redirect(w, queryOf(r).Link())
}

func (s *Server) logOut(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, s.lock.Load().cookie(r, "", -time.Second))
	redirect(w, "./")
}

type loginView struct {
	frame
	Refusal string
}

func askForToken(w http.ResponseWriter, r *http.Request, cause error, refusal string) {
	code := http.StatusUnauthorized
	w.Header().Set("WWW-Authenticate", `Bearer realm="scheduld"`)
	if errors.Is(cause, errThrottled) {
		code, refusal = http.StatusTooManyRequests, "Too many wrong tokens have been tried. Try again in a moment."
		w.Header().Set("Retry-After", strconv.Itoa(int(guessWindow.Seconds())))
	}
	render(w, code, loginTemplate, loginView{frame{Title: "Log in", Query: queryOf(r)}, refusal})
}

// redirect keeps the location relative, which [http.Redirect] does not.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}
