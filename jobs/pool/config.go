package pool

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/scheduld/scheduld/jobs/pool/sqltext"
)

// A Kind is a sort of server.
type Kind string

// The values of [Kind]. MariaDB counts as MySQL.
const (
	MySQL    Kind = "mysql"
	Postgres Kind = "postgres"
	SQLite   Kind = "sqlite"
	Redis    Kind = "redis"
)

// IsSQL reports whether such a server takes SQL.
func (k Kind) IsSQL() bool { return k == MySQL || k == Postgres || k == SQLite }

// Syntax returns how such a server writes SQL.
func (k Kind) Syntax() sqltext.Syntax {
	switch k {
	case MySQL:
		return sqltext.MySQL
	case Postgres:
		return sqltext.Postgres
	default:
		return sqltext.SQLite
	}
}

// What the zero values of a [Config] stand for.
const (
	DefaultSize           = 10
	DefaultAcquireTimeout = 30 * time.Second
)

// A Config describes a pool. Equal configs describe the same pool.
type Config struct {
	Name string
	// URL starts with mysql://, postgres://, sqlite:, redis:// or rediss://.
	URL string
	// Password replaces that of the URL.
	Password string
	// Size is the most connections, besides short-lived ones for urgent work and for stopping statements.
	Size int
	// AcquireTimeout is the longest wait for a connection.
	AcquireTimeout time.Duration
}

// A ConfigError says what is wrong with a [Config]. It holds no secret.
type ConfigError struct {
	// Key is "url", "size" or "acquire_timeout".
	Key string
	// Problem includes the fix.
	Problem string
}

func (e *ConfigError) Error() string { return e.Key + ": " + e.Problem }

// Kind returns what the URL's scheme names, or "" if that is unknown.
func (c Config) Kind() Kind {
	switch scheme, _, _ := strings.Cut(c.URL, ":"); strings.ToLower(scheme) {
	case "mysql", "mariadb":
		return MySQL
	case "postgres", "postgresql":
		return Postgres
	case "sqlite":
		return SQLite
	case "redis", "rediss":
		return Redis
	}
	return ""
}

// Validate returns a [*ConfigError], or nil. It does no I/O.
func (c Config) Validate() error {
	_, err := c.server()
	return err
}

// WithDefaults returns c with its zero values filled in.
func (c Config) WithDefaults() Config {
	c.Size, c.AcquireTimeout = cmp.Or(c.Size, DefaultSize), cmp.Or(c.AcquireTimeout, DefaultAcquireTimeout)
	return c
}

// InDir returns c with the relative paths in its URL starting from dir: those of
// a SQLite file, a socket and the files for TLS.
func (c Config) InDir(dir string) Config {
	if c.Kind() == SQLite {
		if path := sqlitePath(c.URL); path != "" && path != inMemory && !filepath.IsAbs(path) {
			c.URL = "sqlite:" + filepath.Join(dir, path)
		}
		return c
	}
	base, query, hasOptions := strings.Cut(c.URL, "?")
	if !hasOptions {
		return c
	}
	options := strings.Split(query, "&")
	for i, option := range options {
		name, value, _ := strings.Cut(option, "=")
		path, err := url.QueryUnescape(value)
		switch name {
		case "socket", "tls_ca", "tls_cert", "tls_key", "sslrootcert", "sslcert", "sslkey":
			if err == nil && path != "" && path != "system" && !filepath.IsAbs(path) {
				options[i] = name + "=" + strings.ReplaceAll(url.QueryEscape(filepath.Join(dir, path)), "+", "%20")
			}
		}
	}
	c.URL = base + "?" + strings.Join(options, "&")
	return c
}

// String shows the name, scheme and host, so that printing a config is safe.
func (c Config) String() string {
	s, err := c.server()
	if err != nil {
		return "pool " + c.Name
	}
	return fmt.Sprintf("pool %s (%s)", c.Name, s.shown)
}

func (c Config) server() (server, error) {
	switch {
	case c.Size < 0:
		return server{}, &ConfigError{"size", "must be at least 1"}
	case c.AcquireTimeout < 0:
		return server{}, &ConfigError{"acquire_timeout", "must be positive"}
	}
	s, err := c.WithDefaults().parse()
	if err != nil {
		return server{}, &ConfigError{"url", err.Error()}
	}
	return s, nil
}
