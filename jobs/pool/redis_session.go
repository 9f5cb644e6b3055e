package pool

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

func redisConnector(e endpoint) (connectFunc, error) {
	network, address := e.address("6379")
	files, err := e.tlsFiles()
	if err != nil {
		return nil, err
	}
	if err := checkRedisOptions(e.options); err != nil {
		return nil, err
	}
	public := url.URL{Scheme: e.Scheme, Host: e.Host, Path: e.Path, RawQuery: e.options.Encode()}
	parsed, err := redis.ParseURL(public.String())
	switch {
	case err != nil:
		return nil, errors.New("has an option with a bad value, or a path that is not the number of a database")
	case files != (tlsFiles{}) && parsed.TLSConfig == nil:
		return nil, errors.New("names files for TLS, and so must start with rediss://")
	}
	return func(ctx context.Context) (session, error) {
		secure, err := files.addTo(parsed.TLSConfig)
		if err != nil {
			return nil, err
		}
		dial := new(net.Dialer).DialContext
		if secure != nil {
			dial = (&tls.Dialer{Config: secure}).DialContext
		}
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, faultError{err, lost}
		}
		s := newRedisSession(socket, redis.Options{DB: parsed.DB, ClientName: parsed.ClientName, Username: e.User.Username(), Password: e.password})
		if err := s.ping(ctx); err != nil {
			_ = s.Close()
			return nil, err
		}
		return s, nil
	}, nil
}

// A redisSession is a client with one socket. A client with many can neither stop
// one blocking command, nor discard one connection.
type redisSession struct {
	*redis.Client
	socket net.Conn
	meter  *meter
}

// A meter limits what is read from a socket.
type meter struct {
	net.Conn
	limited bool
	left    int
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	if m.left -= n; m.limited && m.left < 0 {
		return 0, ErrTooLarge
	}
	return n, err
}

func newRedisSession(socket net.Conn, options redis.Options) *redisSession {
	metered := &meter{Conn: socket}
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return metered, nil }
	options.PoolSize, options.MaxRetries, options.ConnMaxIdleTime = 1, -1, -1
	options.ReadTimeout, options.WriteTimeout, options.ContextTimeoutEnabled = -1, -1, true
	options.Protocol, options.DisableIdentity = 2, true
	options.AuthEmptyPassword = true // or a user without a password would run as "default"
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &redisSession{redis.NewClient(&options), socket, metered}
}

func (s *redisSession) sound(context.Context) bool { return silent(s.socket) }

func (s *redisSession) ping(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = s.socket.Close() })()
	_, err := s.do(ctx, "PING")
	if redis.HasErrorPrefix(err, "NOPERM") && strings.Contains(strings.ToLower(err.Error()), "'ping'") {
		return nil // the server responded, to an authenticated user who lacks +ping
	}
	return err
}

func (s *redisSession) Close() error {
	defer s.socket.Close()
	return s.Client.Close()
}

func (s *redisSession) do(ctx context.Context, command ...any) (any, error) {
	reply, err := s.Do(ctx, command...).Result()
	if list, ok := reply.([]any); ok {
		for _, item := range list { // EXEC lists the errors of its commands
			if failure, failed := item.(error); failed {
				return nil, markPartialWrite(failure, "Redis runs the other commands between MULTI and EXEC")
			}
		}
	}
	_, told := errors.AsType[redis.Error](err)
	switch {
	case err == nil || errors.Is(err, redis.Nil):
		return reply, nil
	case !told:
		return nil, faultError{err, lost}
	case redis.IsReadOnlyError(err):
		return nil, faultError{err, readOnly}
	case redis.IsLoadingError(err):
		return nil, faultError{err, busy}
	}
	return nil, err
}
