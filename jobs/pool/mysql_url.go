package pool

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/go-sql-driver/mysql"
)

func mysqlConnector(e endpoint) (connectFunc, error) {
	network, address := e.address("3306")
	files, err := e.tlsFiles()
	if err != nil {
		return nil, err
	}
	if err := files.applyMySQLMode(e.options); err != nil {
		return nil, err
	}
	for _, name := range []string{"time_zone", "sql_mode"} {
		// In a URL, a + reads as a space.
		if value := e.options.Get(name); e.options.Has(name) && !strings.Contains(value, "(") {
			e.options.Set(name, "'"+strings.Replace(strings.Trim(value, `'"`), " ", "+", 1)+"'")
		}
	}
	user := cmp.Or(e.User.Username(), e.take("user"))
	if err := checkMySQLOptions(e.options); err != nil {
		return nil, err
	}
	if !e.options.Has("charset") && !e.options.Has("collation") {
		// SET NAMES selects the server's default collation. The driver's own is utf8mb4_general_ci.
		e.options.Set("charset", "utf8mb4")
	}
	// The driver does not decode a list of character sets.
	options := strings.ReplaceAll(e.options.Encode(), "%2C", ",")
	config, err := mysql.ParseDSN("tcp(" + strings.ReplaceAll(address, "/", "") + ")/?" + options)
	if err != nil {
		return nil, errors.New("has an option with a bad value; tls is true, false, verify-ca, skip-verify or preferred, and durations need a unit")
	}
	config.Net, config.Addr, config.DBName = network, address, strings.TrimPrefix(e.Path, "/")
	config.User, config.Passwd = user, e.password
	config.Logger = &mysql.NopLogger{}
	config.ParseTime, config.MultiStatements, config.RejectReadOnly, config.CheckConnLiveness = false, false, false, true
	config.MaxAllowedPacket, config.InterpolateParams = 0, strings.HasPrefix(cmp.Or(config.Collation, e.options.Get("charset"), "utf8"), "utf8")
	if files != (tlsFiles{}) && config.TLS == nil {
		return nil, errors.New("names files for TLS, but turns tls off")
	}
	config.AllowFallbackToPlaintext = config.AllowFallbackToPlaintext && files.ca == ""
	return func(ctx context.Context) (session, error) {
		s := &mysqlSession{config: config, files: files}
		if err := s.open(ctx); err != nil {
			return nil, err
		}
		return s, nil
	}, nil
}
