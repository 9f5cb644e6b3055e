package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// A server is what a valid URL leads to.
type server struct {
	shown    string // scheme and host
	identity string // and the database, but no credentials or options
	connect  connectFunc
}

type connectFunc func(context.Context) (session, error)

// An endpoint is the parsed URL of a server on the network.
type endpoint struct {
	*url.URL
	options  url.Values
	password string
}

const maxURLSize = 16 << 10

func (c Config) parse() (server, error) {
	switch kind := c.Kind(); {
	case len(c.URL) > maxURLSize:
		return server{}, errors.New("is longer than 16 KiB")
	case kind == "":
		return server{}, errors.New("must start with mysql://, postgres://, sqlite:, redis:// or rediss://")
	case kind == SQLite:
		return sqliteServer(c)
	}
	e, err := c.endpoint()
	if err != nil {
		return server{}, err
	}
	place := cmp.Or(e.options.Get("socket"), e.options.Get("host"), e.Host)
	s := server{shown: e.Scheme + "://" + cmp.Or(e.Host, "localhost"), identity: string(c.Kind()) + "://" + place + e.Path}
	switch c.Kind() {
	case MySQL:
		s.connect, err = mysqlConnector(e)
	case Postgres:
		s.connect, err = postgresConnector(e)
	default:
		s.connect, err = redisConnector(e)
	}
	return s, err
}

// endpoint does not pass on the parser's errors, since they quote the URL.
func (c Config) endpoint() (endpoint, error) {
	address, hosts := c.URL, ""
	if c.Kind() == Postgres {
		address, hosts = cutPostgresHosts(c.URL)
	}
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" || strings.Contains(c.URL, "#") || maySplitPassword(u) {
		return endpoint{}, fmt.Errorf("is not of the form %s://user@host:port/database; "+
			"percent-encode special characters, or move the password to the password key", c.Kind())
	}
	u.Host = cmp.Or(hosts, u.Host)
	if c.Kind() == Postgres {
		u.RawQuery = escapePostgresQuery(u.RawQuery)
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return endpoint{}, errMalformedOptions
	}
	inURL, _ := u.User.Password()
	e := endpoint{URL: u, options: options}
	e.password = cmp.Or(c.Password, inURL, e.take("password"))
	return e, nil
}

// maySplitPassword reports whether a later @ may be the one that ends the password. A / or ?
// in that would then make part of it pass for the host, which errors show.
func maySplitPassword(u *url.URL) bool {
	_, hasPassword := u.User.Password()
	return strings.Contains(u.EscapedPath(), "@") || strings.Contains(u.RawQuery, "@") && (hasPassword || u.User == nil && u.Host != "")
}

// take removes an option that is ours, not the driver's.
func (e endpoint) take(option string) string {
	defer e.options.Del(option)
	return e.options.Get(option)
}

func (e endpoint) address(defaultPort string) (network, address string) {
	if socket := e.take("socket"); socket != "" {
		return "unix", socket
	}
	return "tcp", net.JoinHostPort(cmp.Or(e.Hostname(), "localhost"), cmp.Or(e.Port(), defaultPort))
}
