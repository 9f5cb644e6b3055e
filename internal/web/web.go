// Package web serves the page, /metrics and /healthz. The page is a client of the control API.
package web

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/scheduld/scheduld/internal/config"
	"github.com/scheduld/scheduld/internal/control"
	"github.com/scheduld/scheduld/internal/event"
)

const (
	// maxConnections keeps visitors from using up the descriptors that children need.
	maxConnections = 256
	// stallLimit is how long a visitor may take to send a request, or to take its answer.
	stallLimit = 30 * time.Second
)

// Options are what the server stands on.
type Options struct {
	StateDir string
	Bus      *event.Bus
	Metrics  http.Handler
	// Healthy returns nil while timers fire.
	Healthy func(context.Context) error
}

// A Server follows the web table over reloads. Its methods must not be called concurrently.
type Server struct {
	opts     Options
	client   *control.Client
	lock     atomic.Pointer[lock]
	streams  atomic.Int32
	address  string
	http     *http.Server
	listener net.Listener
}

// New returns a server that does not listen yet.
func New(opts Options) *Server { return &Server{opts: opts, client: control.NewClient(opts.StateDir)} }

// tokenFile holds the token in the state folder, unless the configuration has one.
const tokenFile = "web-token"

// Apply starts, moves or stops the server. After an error it is as it was.
func (s *Server) Apply(c *config.Web) error {
	if c == nil {
		s.Close()
		return nil
	}
	token, hint := c.Token, ""
	if token == "" {
		var err error
		path := filepath.Join(s.opts.StateDir, tokenFile)
		if token, err = ownToken(path); err != nil {
			return fmt.Errorf("web.token: %w", err)
		}
		hint = "; its token is in " + path
	}
	if c.Listen == s.address {
		s.setToken(token)
		return nil
	}
	listener, err := s.listen(c.Listen)
	if err != nil {
		return fmt.Errorf("web.listen: %w", err)
	}
	s.setToken(token)
	s.serve(listener, c.Listen)
	s.opts.Bus.Announce(event.Info("web.listening", "http://%s/%s", listener.Addr(), hint))
	return nil
}

func (s *Server) listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if old := s.address; errors.Is(err, syscall.EADDRINUSE) && old != "" && portOf(old) == portOf(address) {
		// We ourselves may be in the way, on another address with that port.
		s.Close()
		if listener, err = net.Listen("tcp", address); err != nil {
			if again, err := net.Listen("tcp", old); err == nil {
				s.serve(again, old)
			}
		}
	}
	return listener, err
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func (s *Server) serve(listener net.Listener, address string) {
	s.Close()
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.opts.Metrics)
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.Handle("/", s.page())
	server := &http.Server{
		Handler: mux, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: stallLimit, WriteTimeout: stallLimit, IdleTimeout: time.Minute,
	}
	s.http, s.listener, s.address = server, listener, address
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }() // it ends only with Close
}

func (s *Server) healthz(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if err := s.opts.Healthy(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// Close stops listening, and ends every connection.
func (s *Server) Close() {
	if s.http != nil {
		_, _ = s.http.Close(), s.listener.Close() // Serve may not have taken the listener yet
		s.http, s.address = nil, ""
	}
}

// ownToken reads the token in a file, or makes one. On a full disk the page stays shut, and the rest is served.
func ownToken(path string) (string, error) {
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if token := strings.TrimSpace(string(stored)); token != "" {
		return token, nil
	}
	token := rand.Text()
	_ = os.WriteFile(path, []byte(token+"\n"), 0o600)
	return token, nil
}
