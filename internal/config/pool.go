package config

import (
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/scheduld/scheduld/jobs/pool"
)

func (l *loader) pool(n node) pool.Config {
	keys := decodeTable[poolKeys](n)
	c := pool.Config{
		Name: n.name(), URL: l.expandSecret(n.at("url"), keys.URL), Password: l.expandSecret(n.at("password"), keys.Password),
		Size: keys.Size, AcquireTimeout: time.Duration(keys.AcquireTimeout),
	}
	if n.oneOf("source of the password", "password", "password_file") == "password_file" {
		path := n.at("password_file").resolve(keys.PasswordFile)
		file, err := l.read(path, maxEnvSize)
		c.Password = strings.TrimRight(string(file.text), "\n")
		if err != nil {
			n.at("password_file").lackf("cannot read %s: %v", path, err)
		}
	}
	if !n.has("url") {
		n.failf(`has no server: add url = "mysql://user@host/database", or the like`)
	} else if wrong, ok := errors.AsType[*pool.ConfigError](c.Validate()); ok {
		n.at(wrong.Key).failf("%s", wrong.Problem)
	}
	return c.InDir(filepath.Dir(n.doc.path))
}

// usePool returns the pool that n names, and false if nothing more can be said of it.
func (l *loader) usePool(n node, name string) (pool.Config, bool) {
	table, found := l.find(&l.pools, n, name)
	if !found {
		return pool.Config{}, false
	}
	c := l.config.Pool(name)
	return c, c.Kind() != "" && !table.at("url").faulted()
}

// needPool checks the pool of an action that speaks SQL, or else Redis.
func (l *loader) needPool(job node, action, name string) {
	if !job.has("pool") {
		job.at(action).failf(`needs a database: add pool = "NAME"`)
	} else if c, ok := l.usePool(job.at("pool"), name); ok && c.Kind().IsSQL() != (action == "sql") {
		job.at("pool").failf("%s is a %s pool, which takes no %s: name another", name, c.Kind(), action)
	}
}
