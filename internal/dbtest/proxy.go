package dbtest

import (
	"bytes"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A Cut is what a [Proxy] does with what a client sends.
type Cut int

// The values of [Cut].
const (
	Pass Cut = iota
	// Before hangs up on both sides instead of passing it on.
	Before
	// After passes it on, and hangs up on both sides in place of the reply.
	After
	// Late hangs up on the client, and then passes it on.
	Late
	// Freeze keeps the connection open, and passes nothing more in either direction.
	Freeze
)

// A Proxy stands on loopback between clients and a server, and cuts connections.
type Proxy struct {
	listener net.Listener
	target   atomic.Pointer[Server]
	rule     atomic.Pointer[func(sent []byte) Cut]
	cuts     atomic.Int64
}

// NewProxy starts a proxy for s, which lasts as long as the test.
func NewProxy(t testing.TB, s *Server) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener}
	p.target.Store(s)
	var relays sync.WaitGroup
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relays.Go(func() { p.relay(t, client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	return p
}

// URL reaches a database through the proxy.
func (p *Proxy) URL(database string) string {
	s := p.target.Load()
	return strings.Replace(s.URL(database), s.Addr(), p.listener.Addr().String(), 1)
}

// Redirect sends new connections to another server.
func (p *Proxy) Redirect(s *Server) { p.target.Store(s) }

// CutAt asks choose what to do whenever a client sends that text. It may be asked from several goroutines.
func (p *Proxy) CutAt(text string, choose func() Cut) {
	p.rule.Store(new(func(sent []byte) Cut {
		if !bytes.Contains(sent, []byte(text)) {
			return Pass
		}
		return choose()
	}))
}

// CutOnce cuts the next connection on which that text is sent.
func (p *Proxy) CutOnce(text string, cut Cut) {
	var used atomic.Bool
	p.CutAt(text, func() Cut {
		if used.Swap(true) {
			return Pass
		}
		return cut
	})
}

// Cuts counts the connections that were cut.
func (p *Proxy) Cuts() int { return int(p.cuts.Load()) }

func (p *Proxy) relay(t testing.TB, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target.Load().Addr())
	if err != nil {
		return
	}
	var mute atomic.Bool
	var replies sync.WaitGroup
	defer replies.Wait()
	defer server.Close()
	replies.Go(func() {
		defer client.Close()
		buffer := make([]byte, 64<<10)
		for n, err := server.Read(buffer); err == nil && !mute.Load(); n, err = server.Read(buffer) {
			_, _ = client.Write(buffer[:n]) // the next read of the client fails too
		}
	})
	buffer := make([]byte, 64<<10)
	for n, err := client.Read(buffer); err == nil; n, err = client.Read(buffer) {
		cut := Pass
		if rule := p.rule.Load(); rule != nil && t.Context().Err() == nil {
			cut = (*rule)(buffer[:n])
		}
		if cut == Freeze {
			<-t.Context().Done()
			return
		}
		if cut != Pass {
			p.cuts.Add(1)
			mute.Store(true)
		}
		if cut == Late {
			_ = client.Close()
		}
		if cut == Before {
			return
		}
		if _, err := server.Write(buffer[:n]); err != nil || cut != Pass {
			replies.Wait()
			return
		}
	}
}
