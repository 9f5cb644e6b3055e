package web

import (
	"embed"
	"errors"
	"fmt"
	"net/http"
)

//go:embed static
var static embed.FS

var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin", // with "no-referrer", our own forms would send "Origin: null"
	"X-Content-Type-Options":       "nosniff",
	"X-Frame-Options":              "DENY",
}

// page keeps all its paths in one folder, so that relative URLs hold under any prefix.
func (s *Server) page() http.Handler {
	mux := http.NewServeMux()
	for _, name := range []string{"page.css", "page.js", "icon.svg"} {
		mux.HandleFunc("GET /"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, static, "static/"+name) })
	}
	mux.HandleFunc("GET /{$}", s.home)
	mux.HandleFunc("GET /output", s.private(s.streamOutput))
	mux.HandleFunc("POST /login", s.logIn)
	mux.HandleFunc("POST /logout", s.private(s.logOut))
	for name, act := range actions {
		mux.HandleFunc("POST /"+name, s.private(s.perform(act)))
	}

	guarded := http.NewCrossOriginProtection().Handler(withinLimits(mux))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range safetyHeaders {
			w.Header().Set(name, value)
		}
		guarded.ServeHTTP(w, r)
	})
}

// withinLimits reads the form, since FormValue would take one that is too large for an empty one.
func withinLimits(next http.Handler) http.Handler {
	const maxQuery, maxForm = 8 << 10, 16 << 10
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.URL.RawQuery) > maxQuery {
			refuse(w, http.StatusRequestURITooLong, fmt.Sprintf("The address is over %d KiB.", maxQuery>>10))
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](r.ParseForm()); tooLarge {
			refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("The form is over %d KiB.", maxForm>>10))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) home(w http.ResponseWriter, r *http.Request) {
	switch q := r.URL.Query(); {
	case q.Has("token"):
		s.logIn(w, r)
	case q.Get("name") != "":
		s.private(s.showDetail)(w, r)
	default:
		s.private(s.showOverview)(w, r)
	}
}
